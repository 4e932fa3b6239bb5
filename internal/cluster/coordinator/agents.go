package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// remembered is how long an expired agent's id is kept, to refuse a heartbeat
// that was on its way.
const remembered = 10 * time.Minute

type member struct {
	*state.Agent
	// heard is never before the heartbeat was written.
	heard time.Time
}

// ObserveAgent takes in a heartbeat. One that is Gone must come after its agent's samples.
func (c *Coordinator) ObserveAgent(now time.Time, a *state.Agent) {
	if _, expired := c.expired[a.ID]; expired {
		c.unnamed = append(c.unnamed, a.ID) // it has a record again
		return
	}
	if old := c.agents[a.ID]; old != nil && !a.Seen.IsZero() && a.Seen.Equal(old.Seen) {
		return
	}
	c.agents[a.ID] = &member{a, now}
}

// SetCaughtUp takes in that every write and sample from before a time has been
// heard. On a shared store, silence counts only up to then.
func (c *Coordinator) SetCaughtUp(t time.Time) { c.current = later(c.current, t) }

// TakeExpired returns the agents that have expired since it was last called, so that
// their items are forfeited and, once the decisions are stored, their records removed.
func (c *Coordinator) TakeExpired() []string {
	ids := c.unnamed
	c.unnamed = nil
	slices.Sort(ids)
	return slices.Compact(ids)
}

// timeout is the workspace's heartbeat timeout.
func (c *Coordinator) timeout() time.Duration { return c.workspace.Timeout(c.options.SharedStore) }

// silence is how long it is certain that nothing has followed a sign of life.
func (c *Coordinator) silence(now, heard time.Time) time.Duration {
	if c.options.SharedStore {
		now = c.current
	}
	return now.Sub(heard)
}

// patience is how long a sign of life may be late. A shared store may be out
// for most of a heartbeat, though nothing is wrong with those who write to it.
func (c *Coordinator) patience(usual time.Duration) time.Duration {
	if c.options.SharedStore {
		return max(usual, c.timeout())
	}
	return usual
}

func (c *Coordinator) expire(now time.Time) {
	if !c.options.SharedStore {
		return
	}
	maps.DeleteFunc(c.expired, func(_ string, at time.Time) bool { return now.Sub(at) > remembered })
	for id, a := range c.agents {
		if a.Expired(c.silence(now, a.heard)) {
			delete(c.agents, id)
			c.expired[id], c.unnamed = now, append(c.unnamed, id)
		}
	}
}

// live returns, in order, the agents that may still be sending.
func (c *Coordinator) live(now time.Time) (ids []string) {
	for id, a := range c.agents {
		if !c.options.SharedStore || c.silence(now, a.heard) <= a.Timeout {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// table says who a run can be dealt to. If that is nobody, unable is the reason
// of an agent that cannot run its plan.
func (c *Coordinator) table(now time.Time, r *run) (t table, unable string) {
	t.ready = func(id string) bool { return c.agents[id] != nil && slices.Contains(c.agents[id].Ready, r.ID) }
	for _, id := range c.live(now) {
		switch a := c.agents[id]; {
		case a.Leaving || a.Refused != "":
		case !r.HasAssignment(id) && !c.overlaps(a.Agent):
		case a.CannotRun[r.ID] != "":
			unable = a.CannotRun[r.ID]
		default:
			t.able = append(t.able, id)
		}
	}
	// Only an agent with a heartbeat is given a hand, so one without has expired.
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		if c.agents[id] == nil {
			t.expired = append(t.expired, id)
		}
	}
	if len(t.able) > 0 {
		unable = ""
	}
	return t, unable
}

// mute says which of a run's agents, if any, is alive and has sent no figures
// for too long. One that has died sends nothing that a guardrail could miss.
func (c *Coordinator) mute(now time.Time, r *run, passed time.Duration) (id string, limit time.Duration) {
	if passed = max(min(passed, now.Sub(r.StartedAt)), 0); passed > stall {
		passed = Tick
	}
	limit = c.patience(strikes * time.Second)
	silent := map[string]time.Duration{}
	for _, dealt := range r.dealt() {
		quiet := r.watch.silent[dealt]
		silent[dealt] = quiet + passed
		if a := c.agents[dealt]; c.options.SharedStore {
			if a == nil {
				continue
			}
			quiet = min(quiet-now.Sub(a.heard), quiet-now.Sub(c.current))
		}
		if quiet >= limit && r.progress[dealt].Stage != state.StageDone {
			id = dealt
		}
	}
	r.watch.silent = silent
	return id, limit
}
