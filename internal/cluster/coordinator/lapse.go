package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// lapseReason is why a run ends that was left with no agent that had the right to send.
const lapseReason = "every agent had died or lost the store"

// lapsedAfter reports whether there was a time with no agent that had the right to send, between some
// earlier agents and one that began at since. It also returns when that time began.
//
// It is enough to ask as each term begins, since a coordinator gives a run only to agents that it overlaps.
// The records may fall short of an agent's right, and never overstate it.
func (s StoredState) lapsedAfter(earlier []string, since time.Time) (at time.Time, lapsed bool) {
	for _, id := range earlier {
		a := s.Agents[id]
		if a == nil {
			continue
		}
		if a.SendUntil.IsZero() {
			return time.Time{}, false // the record does not say, so only model.LostAfter applies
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

// formerLeaders lists the agent of the term before, and the one that was last in charge. They
// differ if that term ended before it had checked for a lapse, and each is then checked by itself.
func (s StoredState) formerLeaders() []string {
	if s.PreviousLease == nil {
		return nil
	}
	return []string{s.PreviousLease.Agent, s.PreviousLease.LastLeader()}
}

// runLapsed reports whether a run was left without an agent before the one that began at since.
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

// schedulesLapsed is runLapsed for the schedules. Those that were armed later are still waiting for their first agent.
func (s StoredState) schedulesLapsed(since time.Time) bool {
	return slices.ContainsFunc(s.formerLeaders(), func(id string) bool {
		at, lapsed := s.lapsedAfter([]string{id}, since)
		return lapsed && s.lastArmed().Before(at)
	})
}

// overlaps reports whether an agent is known to have begun while the coordinator's own agent had the right to send.
// A term may outlast that right by a moment, and must not pass a run on across the lapse.
func (c *Coordinator) overlaps(a *state.Agent) bool {
	if c.options.Agent == "" || !a.Since.After(c.options.Since) {
		return true
	}
	own := c.agents[c.options.Agent]
	return own != nil && a.Since.Before(own.SendUntil)
}
