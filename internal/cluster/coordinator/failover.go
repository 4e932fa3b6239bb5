package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/cluster/steering"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// StoredState is what the store holds when a leader term begins.
type StoredState struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
	Agents    map[string]*state.Agent
	Pools     map[string]*state.PoolStatus
	// Totals are as last saved, for the runs that have a record and have not ended.
	Totals map[string]*metrics.Totals
	// Sequence is the position of the last sample in the store's stream of samples.
	Sequence uint64
	// PreviousLease is the leader lease that this term replaced, or nil.
	PreviousLease *state.LeaderLease
}

// hadNoAgents reports whether the workspace had been without any agent for too long, at a time on the store's clock. A
// live agent would have replaced the leader lease when it expired.
func (s StoredState) hadNoAgents(storeNow time.Time) bool {
	if s.PreviousLease == nil {
		return true
	}
	limit := state.LostAfter
	if !s.PreviousLease.Resigned {
		limit = max(limit, 2*s.PreviousLease.Timeout)
	}
	return storeNow.Sub(s.PreviousLease.Seen) > limit
}

// SchedulesLost reports whether the schedules were left without an agent before this agent joined, at since.
func (s StoredState) SchedulesLost(storeNow, since time.Time) bool {
	return s.schedulesLapsed(since) || s.hadNoAgents(storeNow) && storeNow.Sub(s.newestScheduleTime()) > state.LostAfter
}

func (s StoredState) newestScheduleTime() (last time.Time) {
	for _, schedule := range s.Workspace.Schedules {
		last = maxTime(last, schedule.Spec.CreatedAt)
	}
	return last
}

// Unattended reports whether no agent can be sending or leading, and d has passed since the last heartbeat, the last
// write of an unfinished run, and the last new run or schedule.
func (s StoredState) Unattended(storeNow time.Time, d time.Duration) bool {
	if l := s.PreviousLease; l != nil && !l.Resigned && storeNow.Sub(l.Seen) < l.Timeout {
		return false
	}
	last := s.newestScheduleTime()
	for _, a := range s.Agents {
		last = maxTime(last, a.Seen)
		if !a.Expired(storeNow.Sub(a.Seen)) {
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

// Resume returns a coordinator that continues where the previous one stopped. It takes ownership of s. The store's
// clock read storeNow no later than now. Before the first Decide, the caller must set each run's simulation and
// thresholds, and add the samples that follow the returned sequence.
func Resume(o Options, now, storeNow time.Time, s StoredState) (c *Coordinator, after uint64) {
	c, after = newCoordinator(o), s.Sequence
	c.decidedAt, c.sequence = now, s.Sequence
	maps.Copy(c.pools, s.Pools)
	for id, a := range s.Agents {
		c.agents[id] = &knownAgent{a, toLocal(now, storeNow, a.Seen)}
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
			r.lastAgentAt = toLocal(now, storeNow, s.lastAgentSeen(record))
		} else if s.hadNoAgents(storeNow) {
			r.lastAgentAt = toLocal(now, storeNow, spec.CreatedAt)
		}
		r.fromEarlierTerm = true
		c.runs[spec.Run] = r
	}
	c.SetWorkspace(now, s.Workspace)
	return c, c.resumeQueues(s.Runs, after)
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

// restore continues from a record whose age is ago.
func (r *run) restore(record *state.Run, totals *metrics.Totals, ago time.Duration) {
	r.Run, r.heldFor = record, record.Checkpoint.Held
	if r.Phase == state.Holding {
		r.heldFor += ago
	}
	if totals != nil {
		r.totals, r.totalsSavedAt = *totals, totals.Elapsed
		maps.Copy(r.progress, totals.Progress)
	}
	if r.totals.Sequence > r.Checkpoint.Sequence { // totals are saved first
		var sum metrics.Attempts
		sum.Add(&r.totals.Metrics)
		r.Elapsed = r.totals.Elapsed
		r.Live.Count, r.Live.Failed, r.Live.Unanswered = sum.Count, sum.Failed, sum.Unanswered
	}
	// A second that had begun is skipped, since a part of it is only in the totals.
	r.guardrails = guardrail.NewMonitor(r.Run, secondsBegun(r.totals.Elapsed))
	r.liveSeconds.next = secondsBegun(r.Elapsed)
	r.steerer = steering.Restore(r.Run)
}

// secondsBegun rounds a duration up to whole seconds.
func secondsBegun(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// replaySample counts a sample that the restored record already reflects, but the restored totals may not.
func (r *run) replaySample(sequence uint64, s metrics.Sample) {
	isNew := sequence > r.totals.Sequence
	r.totals.Add(sequence, s)
	if !isNew {
		return
	}
	r.progress[s.Agent] = s.Progress
	if s.Second >= r.guardrails.FilledUntil() {
		s.Probes = nil
		r.sampleSilence[s.Agent] = 0
		r.guardrails.Add(s)
	}
}

// checkAbandoned reports whether a run has been without an agent for too long. For a run from an earlier term, the time
// before this term counts even if an agent has joined since.
func (c *Coordinator) checkAbandoned(now time.Time, r *run, agents candidates) bool {
	if !c.options.SharedStore {
		return false
	}
	if r.fromEarlierTerm {
		r.fromEarlierTerm = false
		// A delayed write can make a record look recent, so the samples must be recent too.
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

// Abandon ends a run that has no agent: as halted if it was asked to halt, and otherwise as lost.
func Abandon(
	now time.Time, spec *state.RunSpec, r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals,
) {
	MarkLost(now, r, thresholds, totals)
	switch {
	case spec.Stop != nil && spec.Stop.Lost:
		r.Stop = spec.Stop
	case spec.Stop != nil && spec.Stop.Halt:
		r.Phase, r.Stop = state.Halted, spec.Stop
	case r.StartedAt.IsZero():
		const reason = "no agent took it; start one with `simload agent`, and see `simload status`"
		r.Stop = &state.Stop{Reason: reason, Early: true}
	}
	verdict.Judge(r, thresholds, totals)
}

// lapseReason is the reason to end a run after a lapse: a time in which every agent's send deadline had passed.
const lapseReason = "every agent had died or lost the store"

// lapsedAfter reports whether the send deadlines of the earlier agents, and of any that joined in time to take over,
// had all passed when an agent joined at since. It also returns the last of those deadlines.
//
// It is enough to check at the start of each term, since a coordinator assigns a run only to agents that joined before
// its own send deadline. A record may understate an agent's send deadline, and never overstates it.
func (s StoredState) lapsedAfter(earlier []string, since time.Time) (at time.Time, lapsed bool) {
	for _, id := range earlier {
		a := s.Agents[id]
		if a == nil {
			continue
		}
		if a.SendUntil.IsZero() {
			return time.Time{}, false // the record does not say, so only state.LostAfter applies
		}
		at = maxTime(at, a.SendUntil)
	}
	if at.IsZero() {
		return at, false
	}
	bySince := func(a, b *state.Agent) int { return a.Since.Compare(b.Since) }
	for _, a := range slices.SortedFunc(maps.Values(s.Agents), bySince) {
		if a.Refused == "" && a.Since.Before(at) {
			at = maxTime(at, a.SendUntil)
		}
	}
	return at, !since.Before(at)
}

// formerLeaders returns the leader of the previous term, and the last leader that checked for a lapse. They differ if
// the previous term ended before its check, and each is then checked separately.
func (s StoredState) formerLeaders() []string {
	if s.PreviousLease == nil {
		return nil
	}
	return []string{s.PreviousLease.Agent, s.PreviousLease.LastLeader()}
}

// runLapsed reports whether a run had a lapse before this agent joined, at since.
func (s StoredState) runLapsed(r *state.Run, since time.Time) bool {
	lapsedAfter := func(agents ...string) bool {
		_, lapsed := s.lapsedAfter(agents, since)
		return lapsed
	}
	if len(r.Assignments) > 0 {
		return lapsedAfter(slices.Collect(maps.Keys(r.Assignments))...)
	}
	return slices.ContainsFunc(s.formerLeaders(), func(id string) bool { return lapsedAfter(id) })
}

// schedulesLapsed is runLapsed for the schedules. A schedule applied after the lapse awaits its first agent.
func (s StoredState) schedulesLapsed(since time.Time) bool {
	return slices.ContainsFunc(s.formerLeaders(), func(id string) bool {
		at, lapsed := s.lapsedAfter([]string{id}, since)
		return lapsed && s.newestScheduleTime().Before(at)
	})
}

// joinedBeforeOwnDeadline reports whether an agent is known to have joined before the leader's send deadline. A term
// may outlast that deadline by a moment, and must not hand a run to an agent that joined after it.
func (c *Coordinator) joinedBeforeOwnDeadline(a *state.Agent) bool {
	if c.options.Agent == "" || !a.Since.After(c.options.Since) {
		return true
	}
	self := c.agents[c.options.Agent]
	return self != nil && a.Since.Before(self.SendUntil)
}

// Election tells one agent when to campaign for the leader lease. The store's compare-and-set picks the winner. The
// zero value has seen no lease. It never compares readings of two clocks.
type Election struct {
	lease *state.LeaderLease
	// heardAt is when the lease was first observed in its current version.
	heardAt time.Time
	// caughtUp is the time up to which every write has been observed.
	caughtUp time.Time
}

// ObserveLease records the leader lease as it was read or watched. nil changes nothing. Seeing the same write again,
// as from a watch that has reconnected, does not count as a renewal.
func (e *Election) ObserveLease(now time.Time, l *state.LeaderLease) {
	if l == nil {
		return
	}
	if old := e.lease; old != nil {
		same := l.Epoch == old.Epoch && l.Resigned == old.Resigned && l.Seen.Equal(old.Seen)
		if same || l.Epoch < old.Epoch {
			return
		}
	}
	e.lease, e.heardAt = l, now
}

// ObserveInitialLease records the leader lease that an agent finds on joining, when the store's clock read storeNow. A
// lease that expired before then need not be watched for another timeout.
func (e *Election) ObserveInitialLease(now, storeNow time.Time, l *state.LeaderLease) {
	if l != nil {
		e.ObserveLease(toLocal(now, storeNow, l.Seen), l)
	}
}

// SetCaughtUp says that every write from before t has been observed.
func (e *Election) SetCaughtUp(t time.Time) { e.caughtUp = maxTime(e.caughtUp, t) }

// Lease returns the leader lease to compare-and-set against, or nil if there has been none.
func (e *Election) Lease() *state.LeaderLease { return e.lease }

// ShouldCampaign reports whether nobody holds the lease, or its holder is known not to have renewed it in time. A
// watch that is behind proves nothing.
func (e *Election) ShouldCampaign() bool {
	return e.lease == nil || e.lease.Resigned || e.caughtUp.Sub(e.heardAt) >= e.lease.Timeout
}

// toLocal converts a past time on the store's clock to the local clock, given a reading of each.
func toLocal(now, storeNow, t time.Time) time.Time { return now.Add(-max(storeNow.Sub(t), 0)) }

func maxTime(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
