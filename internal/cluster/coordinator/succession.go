package coordinator

import (
	"maps"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/cluster/steering"
	"github.com/simload/simload/internal/cluster/verdict"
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

// wasDeserted reports whether the workspace had been without any agent for too
// long at a time on the store's clock. Live agents replace a lease as it runs out.
func (s StoredState) wasDeserted(storeNow time.Time) bool {
	if s.PreviousLease == nil {
		return true
	}
	limit := state.LostAfter
	if !s.PreviousLease.Resigned {
		limit = max(limit, 2*s.PreviousLease.Timeout)
	}
	return storeNow.Sub(s.PreviousLease.Seen) > limit
}

// SchedulesLost reports whether the schedules were left without an agent before the one that began at since.
func (s StoredState) SchedulesLost(storeNow, since time.Time) bool {
	return s.schedulesLapsed(since) || s.wasDeserted(storeNow) && storeNow.Sub(s.lastArmed()) > state.LostAfter
}

func (s StoredState) lastArmed() (last time.Time) {
	for _, s := range s.Workspace.Schedules {
		last = maxTime(last, s.Spec.CreatedAt)
	}
	return last
}

// Unattended reports whether no agent can be sending or coordinating, and there has
// been no sign of one, nor a new order to wait for one, for a time.
func (s StoredState) Unattended(storeNow time.Time, d time.Duration) bool {
	if l := s.PreviousLease; l != nil && !l.Resigned && storeNow.Sub(l.Seen) < l.Timeout {
		return false
	}
	last := s.lastArmed()
	for _, a := range s.Agents {
		if last = maxTime(last, a.Seen); !a.Expired(storeNow.Sub(a.Seen)) {
			return false
		}
	}
	for _, o := range s.Workspace.Specs {
		if r := s.Runs[o.Run]; r == nil {
			last = maxTime(last, o.CreatedAt)
		} else if !r.Phase.Ended() {
			last = maxTime(last, r.Seen)
		}
	}
	return d == 0 || storeNow.Sub(last) >= d
}

// Resume returns a coordinator that carries on where the last one stopped, and
// takes the estate for its own. The store's clock read storeNow no later than
// now. Before the first Decide, the caller sets each run's simulation and
// thresholds, and adds the samples that follow the returned sequence.
func Resume(o Options, now, storeNow time.Time, s StoredState) (c *Coordinator, after uint64) {
	c, after = New(o, nil), s.Sequence
	c.decidedAt, c.sequence = now, s.Sequence
	maps.Copy(c.pools, s.Pools)
	for id, a := range s.Agents {
		c.agents[id] = &knownAgent{a, now.Add(-max(storeNow.Sub(a.Seen), 0))}
	}
	for i := range s.Workspace.Specs {
		spec := &s.Workspace.Specs[i]
		record := s.Runs[spec.Run]
		if record != nil && record.Phase.Ended() {
			c.ended[spec.Run] = true
			continue
		}
		r := c.newRun(now, spec)
		if record != nil {
			r.restore(record, s.Totals[spec.Run], max(storeNow.Sub(record.Seen), 0))
			after = min(after, max(r.totals.CompleteThrough(), r.Checkpoint.StartSequence))
			if s.runLapsed(record, o.Since) {
				stop := state.LostStop(lapseReason)
				r.stop(&stop)
			}
		}
		if !r.StartedAt.IsZero() {
			r.lastAgentAt = now.Add(-max(storeNow.Sub(s.lastAgentSeen(record)), 0))
		} else if s.wasDeserted(storeNow) {
			r.lastAgentAt = now.Add(-max(storeNow.Sub(spec.CreatedAt), 0))
		}
		r.inherited = true
		c.runs[spec.Run] = r
	}
	c.SetWorkspace(now, s.Workspace)
	return c, after
}

// lastAgentSeen is when a run was last known to have an agent, on the store's clock.
func (s StoredState) lastAgentSeen(r *state.Run) time.Time {
	last := r.Seen
	for id := range r.Assignments {
		if a := s.Agents[id]; a != nil && !a.Gone {
			last = maxTime(last, a.Seen)
		}
	}
	return last
}

// restore takes up a record that was written a while ago.
func (r *run) restore(record *state.Run, totals *metrics.Totals, ago time.Duration) {
	r.Run, r.held = record, record.Checkpoint.Held
	if r.Phase == state.Holding {
		r.held += ago
	}
	if totals != nil {
		r.totals, r.savedAt = *totals, totals.Elapsed
		maps.Copy(r.progress, totals.Progress)
	}
	if r.totals.Sequence > r.Checkpoint.Sequence { // totals are saved first
		var sum metrics.Attempts
		sum.Add(&r.totals.Metrics)
		r.Elapsed, r.Live.Count, r.Live.Failed, r.Live.Unanswered = r.totals.Elapsed, sum.Count, sum.Failed, sum.Unanswered
	}
	// Some of each second that had begun is in the totals alone.
	r.guardrails = guardrail.NewMonitor(r.Run, secondsBegun(r.totals.Elapsed))
	r.liveSeconds.next = secondsBegun(r.Elapsed)
	r.steerer = steering.Restore(r.Run)
}

func secondsBegun(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// replaySample takes in a sample that the inherited record has had, and the totals have not.
func (r *run) replaySample(sequence uint64, s metrics.Sample) {
	fresh := sequence > r.totals.Sequence
	if r.totals.Add(sequence, s); !fresh {
		return
	}
	r.progress[s.Agent] = s.Progress
	if s.Second >= r.guardrails.Through() {
		s.Probes = nil
		r.sampleSilence[s.Agent] = 0
		r.guardrails.Add(s)
	}
}

// checkAbandoned reports whether a run has been without an agent for too long. An
// agent that has only just come does not make up for the time before this term.
func (c *Coordinator) checkAbandoned(now time.Time, r *run, agents candidates) bool {
	if !c.options.SharedStore {
		return false
	}
	if r.inherited {
		r.inherited = false
		// A write that was held up may make a record look fresh, so the figures must be too.
		stale := !r.StartedAt.IsZero() && now.Sub(r.StartedAt)-r.totals.Elapsed > state.LostAfter
		if stale || now.Sub(r.lastAgentAt) > state.LostAfter {
			return true
		}
	}
	if len(agents.eligible) > 0 {
		r.lastAgentAt = now
	}
	sending := false
	for _, id := range r.activeAgents() {
		if a := c.agents[id]; a != nil {
			r.lastAgentAt, sending = maxTime(r.lastAgentAt, a.heardAt), true
		}
	}
	return !sending && c.silentFor(now, r.lastAgentAt) >= state.LostAfter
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
	verdict.Judge(r, thresholds, totals)
}
