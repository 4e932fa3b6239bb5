package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const (
	// announceInterval is the time between two checks for scheduled runs to announce in advance. It is a fixed interval
	// because a timer stands still while the machine sleeps.
	announceInterval = 250 * time.Millisecond
	// lastNoticesTimeout is how long a leader may spend on its last notices after its term has ended.
	lastNoticesTimeout = 2 * time.Second
)

// notices decides what to tell each simulation's webhooks about its runs and its schedule.
type notices struct {
	// The scope outlasts the term's, until finish is done.
	scope
	term *term
	// runs is keyed by run id, and announcements by simulation name.
	runs          map[string]*runNotices
	announcements map[string]announcement
	// schedules is the workspace's schedules at the last review.
	schedules map[string]state.Schedule
	timer     *timer
	// queue holds the notices to send, in order. The first is being sent.
	queue []pendingNotice
	// onEmpty, if set, is called when the queue has become empty.
	onEmpty func()
}

// runNotices records which notices of one run have been queued.
type runNotices struct {
	announced, started, ended bool
	breaches                  notify.BreachFilter
	// simulation was compiled from the sources with the digest config. It is nil until a compilation succeeds.
	simulation *program.Simulation
	config     string
}

// announcement is the start time of a scheduled run that has been announced, with the digest of the schedule's sources.
type announcement struct {
	firing time.Time
	config string
}

// pendingNotice is a notice that can be made once its simulation is compiled.
type pendingNotice struct {
	config, simulation string
	// run is nil for a notice about a schedule.
	run *runNotices
	// Either build is set, or the notice is about the end of a run and needs that run's totals.
	build    func(*program.Simulation) notify.Notice
	endedRun *state.Run
}

// newNotices assumes that earlier leaders sent the notices for all that they could see. If a leader died before sending
// one, that notice is lost, which is better than paging people twice.
func newNotices(t *term) *notices {
	n := &notices{
		scope: t.node.processScope.child(), term: t, runs: map[string]*runNotices{}, announcements: map[string]announcement{},
	}
	n.timer = t.newTimer(n.announce)
	for id, run := range t.records.Runs {
		if run.Phase.Ended() {
			n.runs[id] = &runNotices{ended: true}
		} else if t.sharedStore() {
			n.runs[id] = &runNotices{
				started: !run.StartedAt.IsZero(), ended: run.SearchStep != nil, breaches: notify.BreachFilter{},
			}
			n.runs[id].breaches.Notices(run)
		}
	}
	if t.previousLease == nil || !t.sharedStore() {
		return n
	}
	lastSeen := t.previousLease.Seen
	for name, s := range t.records.Workspace.Schedules {
		if s.Announce > 0 && s.Next.Sub(lastSeen) <= s.Announce && s.Spec.CreatedAt.Before(lastSeen) {
			n.announcements[name] = announcement{s.Next, s.Spec.Config}
		}
	}
	return n
}

// finish sends the notices for writes that the watch had not delivered when the term ended, since a successor assumes
// that they were sent. Then it calls done. n may be nil.
func (n *notices) finish(done func()) {
	if n == nil {
		done()
		return
	}
	stop := func() {
		n.end()
		done()
	}
	if !n.term.holdsLease() {
		stop()
		return
	}
	n.after(lastNoticesTimeout, stop)
	readAll := read("last notices", func(ctx context.Context, io IO) (*state.Records, error) { return io.Read(ctx) })
	request(n.scope, readAll.withTimeout(lastNoticesTimeout/2), func(records *state.Records, err error) {
		if err == nil {
			n.review(records)
		}
		n.onEmpty = stop
		if len(n.queue) == 0 {
			stop()
		}
	})
}

// review queues the notices for what is new in the records, and forgets the runs that have ended and have no spec.
func (n *notices) review(records *state.Records) {
	w := records.Workspace
	n.reviewSchedules(w)
	for _, spec := range w.Specs {
		if n.runs[spec.Run] == nil {
			a := n.announcements[spec.Simulation]
			n.runs[spec.Run] = &runNotices{
				announced: a.config == spec.Config && !spec.CreatedAt.Before(a.firing), breaches: notify.BreachFilter{},
				ended: spec.SearchStep != nil, // the steps of a search get no notices
			}
		}
	}
	var unfinished []*state.Run
	for id, queued := range n.runs {
		if run := records.Runs[id]; run != nil && !queued.ended {
			unfinished = append(unfinished, run)
		} else if !slices.ContainsFunc(w.Specs, func(spec state.RunSpec) bool { return spec.Run == id }) {
			delete(n.runs, id)
		}
	}
	slices.SortFunc(unfinished, func(a, b *state.Run) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	for _, run := range unfinished {
		n.reviewRun(run, n.runs[run.ID])
	}
}

func (n *notices) reviewRun(run *state.Run, queued *runNotices) {
	pending := pendingNotice{config: run.Config, simulation: run.Simulation, run: queued}
	if !queued.started && !run.StartedAt.IsZero() {
		queued.started = true
		n.add(pending, func(s *program.Simulation) notify.Notice {
			return notify.StartNotice(s, run, queued.announced, n.node.options.HaltInstructions)
		})
	}
	for _, breach := range queued.breaches.Notices(run) {
		n.add(pending, func(*program.Simulation) notify.Notice { return breach })
	}
	if run.Phase.Ended() {
		queued.ended, pending.endedRun = true, run
		n.add(pending, nil)
	}
}

// reviewSchedules queues a notice for each schedule that simload itself has disarmed. A schedule that a command
// disarmed gets none, since the user knows.
func (n *notices) reviewSchedules(w *state.Workspace) {
	if len(n.schedules)+len(w.Schedules) == 0 {
		return
	}
	now := n.now()
	for _, name := range slices.Sorted(maps.Keys(n.schedules)) {
		if reason, disarmed := w.Disarmed[name]; disarmed {
			pending := pendingNotice{config: n.schedules[name].Spec.Config, simulation: name}
			n.add(pending, func(*program.Simulation) notify.Notice { return notify.DisarmNotice(name, reason, now) })
		}
	}
	n.schedules = w.Schedules
	n.announce()
}

func (n *notices) announce() {
	maps.DeleteFunc(n.announcements, func(name string, _ announcement) bool { return n.schedules[name].Next.IsZero() })
	for _, name := range slices.Sorted(maps.Keys(n.schedules)) {
		s := n.schedules[name]
		n.timer.set(announceInterval)
		if ahead := s.Next.Sub(n.now()); ahead <= 0 || ahead > s.Announce || n.announcements[name].firing.Equal(s.Next) {
			continue
		}
		n.announcements[name] = announcement{s.Next, s.Spec.Config}
		start := s.Next.UTC()
		if zone, err := tz.Load(s.Timezone); err == nil {
			start = start.In(zone)
		}
		n.add(pendingNotice{config: s.Spec.Config, simulation: name}, func(s *program.Simulation) notify.Notice {
			return notify.AnnounceNotice(s, start, n.node.options.HaltInstructions)
		})
	}
}

func (n *notices) add(p pendingNotice, build func(*program.Simulation) notify.Notice) {
	p.build = build
	n.queue = append(n.queue, p)
	if len(n.queue) == 1 {
		n.compileNext()
	}
}

// compileNext compiles the first notice's simulation. If that fails, the run's previous simulation is used.
func (n *notices) compileNext() {
	p := n.queue[0]
	run := cmp.Or(p.run, new(runNotices))
	if run.config == p.config {
		n.sendNext(run.simulation)
		return
	}
	n.term.compile(n.scope, p.config, func(prog *program.Program, err error) {
		run.config = p.config
		if err != nil {
			n.logf("simulation %s: its notify blocks cannot be read: %v", p.simulation, err)
		} else {
			run.simulation = cmp.Or(prog.Simulation(p.simulation), run.simulation)
		}
		n.sendNext(run.simulation)
	})
}

func (n *notices) sendNext(s *program.Simulation) {
	p := n.queue[0]
	switch {
	case s == nil || len(s.Notify) == 0:
		n.dequeue()
	case p.build != nil:
		n.send(s, p.build(s))
	default:
		request(n.scope, totalsOp(p.endedRun.ID), func(totals *metrics.Totals, err error) {
			if err != nil {
				n.logf("run %s: its last notice is sent without figures: %v", p.endedRun.ID, err)
				totals = new(metrics.Totals)
			}
			n.send(s, notify.EndNotice(report.New(p.endedRun, &totals.Metrics), err == nil, n.now()))
		})
	}
}

// send drops the notice if the leader lease has expired, since the successor sends it then.
func (n *notices) send(s *program.Simulation, notice notify.Notice) {
	e := Notify{Simulation: s, Notice: notice}
	if notice.Event != notify.Ended && notice.Event != notify.Disarmed {
		e.Workspace = n.term.records.Workspace
	}
	if n.term.holdsLease() {
		n.emit(e)
	}
	n.dequeue()
}

func (n *notices) dequeue() {
	n.queue = slices.Delete(n.queue, 0, 1)
	if len(n.queue) > 0 {
		n.compileNext()
	} else if n.onEmpty != nil {
		n.onEmpty()
	}
}
