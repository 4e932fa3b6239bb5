package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// expiredRetention is how long an expired agent's id is kept, to refuse a heartbeat
// that was on its way.
const expiredRetention = 10 * time.Minute

type knownAgent struct {
	*state.Agent
	// heardAt is never before the heartbeat was written.
	heardAt time.Time
}

// ObserveAgent takes in a heartbeat. One that is Gone must come after its agent's samples.
func (c *Coordinator) ObserveAgent(now time.Time, a *state.Agent) {
	if _, expired := c.expired[a.ID]; expired {
		c.newlyExpired = append(c.newlyExpired, a.ID) // it has a record again
		return
	}
	if old := c.agents[a.ID]; old != nil && !a.Seen.IsZero() && a.Seen.Equal(old.Seen) {
		return
	}
	c.agents[a.ID] = &knownAgent{a, now}
}

// SetCaughtUp takes in that every write and sample from before a time has been
// heard. On a shared store, silence counts only up to then.
func (c *Coordinator) SetCaughtUp(agents time.Time) { c.caughtUp = maxTime(c.caughtUp, agents) }

// TakeExpired returns the agents that have expired since it was last called, so that
// their items are forfeited and, once the decisions are stored, their records removed.
func (c *Coordinator) TakeExpired() []string {
	ids := c.newlyExpired
	c.newlyExpired = nil
	slices.Sort(ids)
	return slices.Compact(ids)
}

// heartbeatTimeout is the workspace's heartbeat timeout.
func (c *Coordinator) heartbeatTimeout() time.Duration {
	return c.workspace.Timeout(c.options.SharedStore)
}

// silentFor is how long it is certain that nothing has followed a sign of life.
func (c *Coordinator) silentFor(now, heard time.Time) time.Duration {
	if c.options.SharedStore {
		now = c.caughtUp
	}
	return now.Sub(heard)
}

// allowedSilence is how long a sign of life may be late. A shared store may be out
// for most of a heartbeat, though nothing is wrong with those who write to it.
func (c *Coordinator) allowedSilence(usual time.Duration) time.Duration {
	if c.options.SharedStore {
		return max(usual, c.heartbeatTimeout())
	}
	return usual
}

func (c *Coordinator) expireAgents(now time.Time) {
	if !c.options.SharedStore {
		return
	}
	maps.DeleteFunc(c.expired, func(_ string, at time.Time) bool { return now.Sub(at) > expiredRetention })
	for id, a := range c.agents {
		if a.Expired(c.silentFor(now, a.heardAt)) {
			delete(c.agents, id)
			c.expired[id], c.newlyExpired = now, append(c.newlyExpired, id)
		}
	}
}

// liveAgents returns, in order, the agents that may still be sending.
func (c *Coordinator) liveAgents(now time.Time) (ids []string) {
	for id, a := range c.agents {
		if !c.options.SharedStore || c.silentFor(now, a.heardAt) <= a.Timeout {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// candidatesFor says who a run can be dealt to. If that is nobody, unable is the reason
// of an agent that cannot run its plan.
func (c *Coordinator) candidatesFor(now time.Time, r *run) (agents candidates, cannotRun string) {
	agents.isReady = func(id string) bool { return c.agents[id] != nil && slices.Contains(c.agents[id].Ready, r.ID) }
	for _, id := range c.liveAgents(now) {
		switch a := c.agents[id]; {
		case a.Leaving || a.Refused != "":
		case !r.HasAssignment(id) && !c.overlaps(a.Agent):
		case a.CannotRun[r.ID] != "":
			cannotRun = a.CannotRun[r.ID]
		default:
			agents.eligible = append(agents.eligible, id)
		}
	}
	// Only an agent with a heartbeat is given a hand, so one without has expired.
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		if c.agents[id] == nil {
			agents.expired = append(agents.expired, id)
		}
	}
	if len(agents.eligible) > 0 {
		cannotRun = ""
	}
	return agents, cannotRun
}
