package coordinator

import (
	"maps"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// StoredState is what a store holds when a term begins.
type StoredState struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
	Agents    map[string]*state.Agent
	Pools     map[string]*state.PoolStatus
	// Totals are as last saved, for the runs that have a record and have not ended.
	Totals map[string]*metrics.Totals
	// Sequence is the place of the history's last sample.
	Sequence uint64
	// PreviousLease is the lease that this term replaced, or nil.
	PreviousLease *state.LeaderLease
}

// deserted reports whether the workspace had been without any agent for too
// long at a time on the store's clock. Live agents replace a lease as it runs out.
func (e StoredState) deserted(storeNow time.Time) bool {
	if e.PreviousLease == nil {
		return true
	}
	limit := state.LostAfter
	if !e.PreviousLease.Resigned {
		limit = max(limit, 2*e.PreviousLease.Timeout)
	}
	return storeNow.Sub(e.PreviousLease.Seen) > limit
}

// SchedulesLost reports whether the schedules were left without an agent before the one that began at since.
func (e StoredState) SchedulesLost(storeNow, since time.Time) bool {
	return e.schedulesLapsed(since) || e.deserted(storeNow) && storeNow.Sub(e.lastArmed()) > state.LostAfter
}

func (e StoredState) lastArmed() (last time.Time) {
	for _, s := range e.Workspace.Schedules {
		last = later(last, s.Spec.CreatedAt)
	}
	return last
}

// Unattended reports whether no agent can be sending or coordinating, and there has
// been no sign of one, nor a new order to wait for one, for a time.
func (e StoredState) Unattended(storeNow time.Time, d time.Duration) bool {
	if l := e.PreviousLease; l != nil && !l.Resigned && storeNow.Sub(l.Seen) < l.Timeout {
		return false
	}
	last := e.lastArmed()
	for _, a := range e.Agents {
		if last = later(last, a.Seen); !a.Expired(storeNow.Sub(a.Seen)) {
			return false
		}
	}
	for _, o := range e.Workspace.Specs {
		if r := e.Runs[o.Run]; r == nil {
			last = later(last, o.CreatedAt)
		} else if !r.Phase.Ended() {
			last = later(last, r.Seen)
		}
	}
	return d == 0 || storeNow.Sub(last) >= d
}

// Resume returns a coordinator that carries on where the last one stopped, and
// takes the estate for its own. The store's clock read storeNow no later than
// now. Before the first Decide, the caller sets each run's simulation and
// thresholds, and adds the samples that follow the returned sequence.
func Resume(o Options, now, storeNow time.Time, e StoredState) (c *Coordinator, after uint64) {
	c, after = New(o, nil), e.Sequence
	c.decided, c.sequence = now, e.Sequence
	maps.Copy(c.pools, e.Pools)
	for id, a := range e.Agents {
		c.agents[id] = &member{a, now.Add(-max(storeNow.Sub(a.Seen), 0))}
	}
	for i := range e.Workspace.Specs {
		order := &e.Workspace.Specs[i]
		record := e.Runs[order.Run]
		if record != nil && record.Phase.Ended() {
			c.ended[order.Run] = true
			continue
		}
		r := c.newRun(now, order)
		if record != nil {
			r.inherit(record, e.Totals[order.Run], max(storeNow.Sub(record.Seen), 0))
			after = min(after, max(r.totals.CompleteThrough(), r.Checkpoint.StartSequence))
			if e.runLapsed(record, o.Since) {
				stop := state.LostStop(lapseReason)
				r.stop(&stop)
			}
		}
		if !r.StartedAt.IsZero() {
			r.attended = now.Add(-max(storeNow.Sub(e.lastSign(record)), 0))
		} else if e.deserted(storeNow) {
			r.attended = now.Add(-max(storeNow.Sub(order.CreatedAt), 0))
		}
		r.inherited = true
		c.runs[order.Run] = r
	}
	c.SetWorkspace(now, e.Workspace)
	return c, after
}

// lastSign is when a run was last known to have an agent, on the store's clock.
func (e StoredState) lastSign(r *state.Run) time.Time {
	last := r.Seen
	for id := range r.Assignments {
		if a := e.Agents[id]; a != nil && !a.Gone {
			last = later(last, a.Seen)
		}
	}
	return last
}

// inherit takes up a record that was written a while ago.
func (r *run) inherit(record *state.Run, totals *metrics.Totals, ago time.Duration) {
	r.Run, r.held = record, record.Checkpoint.Held
	if r.Phase == state.Holding {
		r.held += ago
	}
	if totals != nil {
		r.totals, r.saved = *totals, totals.Elapsed
		maps.Copy(r.progress, totals.Progress)
	}
	if r.totals.Sequence > r.Checkpoint.Sequence { // totals are saved first
		var sum metrics.Attempts
		sum.Add(&r.totals.Metrics)
		r.Elapsed, r.Live.Count, r.Live.Failed, r.Live.Unanswered = r.totals.Elapsed, sum.Count, sum.Failed, sum.Unanswered
	}
	// Some of each second that had begun is in the totals alone.
	r.watch.through, r.ticker.next = secondsBegun(r.totals.Elapsed), secondsBegun(r.Elapsed)
	r.inheritRails()
	r.inheritLessons()
}

func secondsBegun(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// inheritRails leaves the breaches that are open for setGuardrails to match.
func (r *run) inheritRails() {
	for _, b := range r.Breaches {
		if b.Until == 0 {
			g := &program.Guardrail{Name: b.Guardrail, Source: b.Condition, OnBreach: b.OnBreach}
			r.watch.rails = append(r.watch.rails, &rail{Guardrail: g, breach: &b, inherited: true})
		}
	}
	r.watch.strikes = r.Checkpoint.Misses
}

func (r *run) inheritLessons() {
	s := r.Checkpoint
	if len(s.Controllers) == 0 {
		return
	}
	r.steering = steering{
		controllers: map[string]*controller{}, generations: map[string]int{}, inherited: s.Revision,
		next: s.Second, beats: map[int64]map[string]beat{},
	}
	for name, lesson := range s.Controllers {
		aim := r.Targets[name]
		r.steering.generations[name] = lesson.Generation
		r.steering.controllers[name] = &controller{
			goal: goal{outcome: aim.Outcome}, aim: aim, clients: r.TargetClients[name],
			clock: lesson.Clock, yield: lesson.Yield, proven: lesson.Proven, ceiling: lesson.Ceiling,
		}
	}
}

// recall takes in a sample that the inherited record has had, and the totals have not.
func (r *run) recall(sequence uint64, s metrics.Sample) {
	fresh := sequence > r.totals.Sequence
	if r.totals.Add(sequence, s); !fresh {
		return
	}
	r.progress[s.Agent] = s.Progress
	if s.Probes = nil; s.Second >= r.watch.through {
		r.watch.add(s)
	}
}

// abandoned reports whether a run has been without an agent for too long. An
// agent that has only just come does not make up for the time before this term.
func (c *Coordinator) abandoned(now time.Time, r *run, t table) bool {
	if !c.options.SharedStore {
		return false
	}
	if r.inherited {
		r.inherited = false
		// A write that was held up may make a record look fresh, so the figures must be too.
		stale := !r.StartedAt.IsZero() && now.Sub(r.StartedAt)-r.totals.Elapsed > state.LostAfter
		if stale || now.Sub(r.attended) > state.LostAfter {
			return true
		}
	}
	if len(t.able) > 0 {
		r.attended = now
	}
	sending := false
	for _, id := range r.dealt() {
		if a := c.agents[id]; a != nil {
			r.attended, sending = later(r.attended, a.heard), true
		}
	}
	return !sending && c.silence(now, r.attended) >= state.LostAfter
}

// Abandon ends a run that has no agent: as halted if it was asked to halt, and
// otherwise as lost.
func Abandon(now time.Time, o *state.RunSpec, r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) {
	MarkLost(now, r, thresholds, totals)
	switch {
	case o.Stop != nil && o.Stop.Lost:
		r.Stop = o.Stop
	case o.Stop != nil && o.Stop.Halt:
		r.Phase, r.Stop = state.Halted, o.Stop
	case r.StartedAt.IsZero():
		r.Stop = &state.Stop{Reason: "no agent took it; start one with `simload agent`, and see `simload status`", Early: true}
	}
	Judge(r, thresholds, totals)
}
