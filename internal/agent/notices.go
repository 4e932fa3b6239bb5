package agent

import (
	"context"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	notice "github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const (
	// linger is how long an agent that has given up its data folder stays for its last notices.
	linger = 5 * time.Second

	// announceCheck is a tick and not a timer, as a timer stands still while the machine sleeps.
	announceCheck = 250 * time.Millisecond
)

// notices follows the store, and tells each simulation's webhooks of its runs.
type notices struct {
	*agent
	program func(ctx context.Context, config string) (*program.Program, error)
	// holds reports whether the term is still running. After it, the successor tells.
	holds   func() bool
	state   *state.Records
	updates <-chan state.Update
	halt    notice.HaltInstructions
	// told is by run, and announced by simulation.
	told      map[string]*told
	announced map[string]announcement
	// armed are the schedules as last reviewed.
	armed map[string]state.Schedule
}

// told is what has been said of one run.
type told struct {
	// simulation is from the sources with the digest config. It is nil if they cannot be loaded.
	simulation                *program.Simulation
	config                    string
	announced, started, ended bool
	breaches                  notice.BreachFilter
}

type announcement struct {
	firing time.Time
	config string
}

// newNotices follows on from the lease before this term's, which may be nil.
func (l *leader) newNotices(ctx context.Context, before *state.LeaderLease) (n *notices, err error) {
	n = &notices{agent: l.agent, program: l.program, holds: l.holds, told: map[string]*told{}, announced: map[string]announcement{}}
	if n.state, n.updates, err = l.store.WatchWithoutHeartbeats(ctx); err != nil {
		return nil, err
	}
	for id, r := range n.state.Runs {
		if r.Phase.Ended() {
			n.told[id] = &told{ended: true}
		}
	}
	n.halt = notice.HaltInstructions{Command: "simload halt", DataDir: os.Getenv("SIMLOAD_DATA_DIR")}
	if b := l.options.Backend; l.store.Shared() {
		n.halt = notice.HaltInstructions{Command: "simload halt --backend " + strings.Join(b.Addresses(), ",") + " --workspace " + b.Workspace}
		n.succeed(before)
		return n, nil
	}
	// A notice is worth sending without either.
	n.halt.Host, _ = os.Hostname()
	n.halt.Directory, _ = os.Getwd()
	return n, nil
}

// succeed counts as told whatever an earlier leader could see. A notice that it
// died with is lost, which is better than paging people twice.
func (n *notices) succeed(before *state.LeaderLease) {
	for id, r := range n.state.Runs {
		if r.Phase.Ended() {
			continue
		}
		t := &told{started: !r.StartedAt.IsZero(), ended: r.SearchStep != nil, breaches: notice.BreachFilter{}}
		t.breaches.Notices(r)
		n.told[id] = t
	}
	for name, s := range n.state.Workspace.Schedules {
		if before != nil && s.Announce > 0 && s.Next.Sub(before.Seen) <= s.Announce && s.Spec.CreatedAt.Before(before.Seen) {
			n.announced[name] = announcement{s.Next, s.Spec.Config}
		}
	}
}

// run returns when ctx ends. Its work outlasts that, so that the end of the last run is told.
func (n *notices) run(ctx context.Context) error {
	working := context.WithoutCancel(ctx)
	tick := time.NewTicker(announceCheck)
	defer tick.Stop()
	for {
		n.review(working)
		n.announce(working, time.Now())
		select {
		case <-ctx.Done():
			n.catchUp(working)
			return nil
		case <-tick.C:
		case u := <-n.updates:
			if err := n.state.Apply(u); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

// catchUp tells of what the watch had yet to bring when the agent began to end.
func (n *notices) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if state, err := n.store.Read(ctx); err == nil {
		n.state = state
		n.review(ctx)
	}
}

// review says what is new of each schedule and run, and forgets the runs that are over and no longer ordered.
func (n *notices) review(ctx context.Context) {
	n.tellDisarmed(ctx)
	ordered := map[string]bool{}
	for _, o := range n.state.Workspace.Specs {
		if ordered[o.Run] = true; n.told[o.Run] == nil {
			a := n.announced[o.Simulation]
			n.told[o.Run] = &told{
				announced: a.config == o.Config && !o.CreatedAt.Before(a.firing), breaches: notice.BreachFilter{},
				ended: o.SearchStep != nil, // nothing is said of a search's trials
			}
		}
	}
	var going []*state.Run
	for id, t := range n.told {
		if r := n.state.Runs[id]; r != nil && !t.ended {
			going = append(going, r)
		} else if !ordered[id] {
			delete(n.told, id)
			delete(n.state.Runs, id)
		}
	}
	slices.SortFunc(going, func(a, b *state.Run) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for _, r := range going {
		n.tell(ctx, r, n.told[r.ID])
	}
}

func (n *notices) tell(ctx context.Context, r *state.Run, t *told) {
	if t.config != r.Config {
		if s := n.simulation(ctx, r.Config, r.Simulation); s != nil {
			t.simulation = s
		}
		t.config = r.Config
	}
	if t.ended = r.Phase.Ended(); t.simulation == nil {
		return
	}
	if !t.started && !r.StartedAt.IsZero() {
		t.started = true
		n.send(t.simulation, notice.StartNotice(t.simulation, r, t.announced, n.halt))
	}
	for _, breach := range t.breaches.Notices(r) {
		n.send(t.simulation, breach)
	}
	if t.ended && len(t.simulation.Notify) > 0 {
		n.send(t.simulation, n.ending(ctx, r))
	}
}

func (n *notices) ending(ctx context.Context, r *state.Run) notice.Notice {
	totals, err := n.store.Totals(ctx, r.ID)
	if err != nil {
		n.log.Printf("run %s: its last notice goes without figures: %v", r.ID, err)
		totals = new(metrics.Totals)
	}
	return notice.EndNotice(report.New(r, &totals.Metrics), err == nil, time.Now())
}

// tellDisarmed leaves out the schedules that a command disarmed, as someone knows of those.
func (n *notices) tellDisarmed(ctx context.Context) {
	for name, reason := range n.state.Workspace.Disarmed {
		if s, was := n.armed[name]; was {
			if simulation := n.simulation(ctx, s.Spec.Config, name); simulation != nil {
				n.send(simulation, notice.DisarmNotice(name, reason, time.Now()))
			}
		}
	}
	n.armed = n.state.Workspace.Schedules
}

func (n *notices) announce(ctx context.Context, now time.Time) {
	armed := n.state.Workspace.Schedules
	maps.DeleteFunc(n.announced, func(name string, _ announcement) bool { return armed[name].Next.IsZero() })
	for name, s := range armed {
		if ahead := s.Next.Sub(now); ahead <= 0 || ahead > s.Announce || n.announced[name].firing.Equal(s.Next) {
			continue
		}
		n.announced[name] = announcement{s.Next, s.Spec.Config}
		start := s.Next.UTC()
		if zone, err := tz.Load(s.Timezone); err == nil {
			start = start.In(zone)
		}
		if simulation := n.simulation(ctx, s.Spec.Config, name); simulation != nil {
			n.send(simulation, notice.AnnounceNotice(simulation, start, n.halt))
		}
	}
}

// simulation returns nil, and logs why, if the sources cannot be loaded.
func (n *notices) simulation(ctx context.Context, config, name string) *program.Simulation {
	program, err := n.program(ctx, config)
	if err != nil {
		n.log.Printf("simulation %s: its notify blocks cannot be read: %v", name, err)
		return nil
	}
	return program.Simulation(name)
}

func (n *notices) send(s *program.Simulation, what notice.Notice) {
	if !n.holds() {
		return
	}
	if what.Event != notice.Ended && what.Event != notice.Disarmed {
		what.Dashboard = n.api.DashboardLink(n.api.linkToken(n.state.Workspace))
	}
	for _, block := range s.Notify {
		if address, ok := addressOf(block, s, n.log); ok {
			n.sender.Send(notice.Webhook{Kind: block.Kind, URL: address, Mention: block.Mention, Links: block.Links}, what)
		}
	}
}

// addressOf logs only the place of a url that cannot be evaluated, as the error could quote it.
func addressOf(block *program.Notify, s *program.Simulation, logger *log.Logger) (address string, ok bool) {
	v, err := block.URL.Eval(&expr.Env{Params: s.Params, Getenv: os.LookupEnv, NowNanos: time.Now().UnixNano()})
	if err == nil {
		address, err = v.AsString()
	}
	if err != nil {
		logger.Printf("simulation %s: notify %q: the url at %s cannot be evaluated; is its env() set?",
			s.Name, block.Kind, block.URL.Range())
	}
	return strings.TrimSpace(address), err == nil
}
