package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// expiredRetention is how long an expired agent's id is kept, so that a delayed heartbeat does not revive it.
const expiredRetention = 10 * time.Minute

// knownAgent is an agent's latest heartbeat.
type knownAgent struct {
	*state.Agent
	// heardAt is when the heartbeat was received, which is never before it was written.
	heardAt time.Time
}

// ObserveAgent records a heartbeat. An agent's last heartbeat, with Gone set, must come after the agent's samples.
func (c *Coordinator) ObserveAgent(now time.Time, a *state.Agent) {
	if _, expired := c.expired[a.ID]; expired {
		c.newlyExpired = append(c.newlyExpired, a.ID) // its record must be removed again
		return
	}
	if old := c.agents[a.ID]; old == nil {
		c.sortedAgents = nil
	} else if !a.Seen.IsZero() && a.Seen.Equal(old.Seen) {
		return
	}
	c.agents[a.ID] = &knownAgent{a, now}
}

// SetCaughtUp says that every write and sample from before t has been observed. On a shared store, an agent's silence
// counts only up to then.
func (c *Coordinator) SetCaughtUp(t time.Time) { c.caughtUp = maxTime(c.caughtUp, t) }

// TakeExpired returns the agents that have expired since the last call. The caller takes back their pool items and,
// once the decisions are stored, removes their records.
func (c *Coordinator) TakeExpired() []string {
	ids := c.newlyExpired
	c.newlyExpired = nil
	slices.Sort(ids)
	return slices.Compact(ids)
}

// silentFor returns how long a sender has certainly been silent since it was last heard.
func (c *Coordinator) silentFor(now, heard time.Time) time.Duration {
	if c.options.SharedStore {
		now = c.caughtUp
	}
	return now.Sub(heard)
}

// allowedSilence returns how late a message may be. A shared store may be down for most of a heartbeat timeout while
// nothing is wrong with the sender.
func (c *Coordinator) allowedSilence(usual time.Duration) time.Duration {
	if c.options.SharedStore {
		return max(usual, c.workspace.Timeout(state.SharedStore))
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
			c.expired[id], c.sortedAgents = now, nil
			c.newlyExpired = append(c.newlyExpired, id)
		}
	}
}

// agentIDs returns the sorted ids of the agents that have not expired. The caller must not change them.
func (c *Coordinator) agentIDs() []string {
	if c.sortedAgents == nil {
		c.sortedAgents = slices.Sorted(maps.Keys(c.agents))
	}
	return c.sortedAgents
}

// liveAgents returns the sorted ids of the agents that may still be sending.
func (c *Coordinator) liveAgents(now time.Time) (ids []string) {
	for _, id := range c.agentIDs() {
		if a := c.agents[id]; !c.options.SharedStore || c.silentFor(now, a.heardAt) <= a.Timeout {
			ids = append(ids, id)
		}
	}
	return ids
}

// candidatesFor returns the agents that a run can be assigned to. If there are none, cannotRun is the reason that an
// agent gave for being unable to run it, if any did.
func (c *Coordinator) candidatesFor(now time.Time, r *run) (agents candidates, cannotRun string) {
	agents.isReady = func(id string) bool { return c.agents[id] != nil && slices.Contains(c.agents[id].Ready, r.ID) }
	agents.cores, agents.expired = make(map[string]int, len(c.agents)), map[string]bool{}
	for _, id := range c.liveAgents(now) {
		switch a := c.agents[id]; {
		case a.Leaving || a.Refused != "":
		case !r.HasAssignment(id) && !c.joinedBeforeOwnDeadline(a.Agent):
		case a.CannotRun[r.ID] != "":
			cannotRun = a.CannotRun[r.ID]
		default:
			agents.eligible, agents.cores[id] = append(agents.eligible, id), a.Cores
		}
	}
	// Only an agent with a heartbeat gets an assignment, so one without a heartbeat has expired.
	for _, id := range r.assignedAgents() {
		if c.agents[id] == nil {
			agents.expired[id] = true
		}
	}
	if len(agents.eligible) > 0 {
		cannotRun = ""
	}
	return agents, cannotRun
}
