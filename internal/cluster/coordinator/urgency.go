package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/state"
)

// Urgency says how soon after an event Decide must be called. Each call looks at every agent, and every agent sends
// events, so a call for each event would take time in proportion to the square of the agents.
type Urgency int

// The urgencies, in rising order.
const (
	// Routine events, such as a heartbeat without news, wait for the next tick.
	Routine Urgency = iota
	// Awaited events may let a run take its next step, as an acknowledgement does. Many agents send one at about the same
	// time, so they are collected for a moment.
	Awaited
	// Immediate events may stop the load. Their rate does not grow with the agents.
	Immediate
)

// intervalPerAgent is how long Awaited events are collected, for each agent of the workspace.
const intervalPerAgent = 2 * time.Millisecond

// Interval returns the time after a call of Decide at which the next is due, given the highest urgency since.
func (c *Coordinator) Interval(u Urgency) time.Duration {
	switch u {
	case Routine:
		return Tick
	case Awaited:
		return min(time.Duration(len(c.agents))*intervalPerAgent, Tick)
	}
	return 0
}

// UpdateUrgency rates an update of the records that the coordinator has yet to be given.
func (c *Coordinator) UpdateUrgency(u state.Update) Urgency {
	switch {
	case u.Workspace != nil || !c.options.SharedStore:
		return Immediate
	case u.AttachedApply != "", u.Agent != nil && !c.hasNews(u.Agent):
		return Routine
	}
	return Awaited
}

// hasNews reports whether a heartbeat changes anything that a run may be waiting for.
func (c *Coordinator) hasNews(a *state.Agent) bool {
	old := c.agents[a.ID]
	return old == nil || a.Gone || a.Leaving != old.Leaving || a.Refused != old.Refused ||
		!slices.Equal(a.Ready, old.Ready) || !maps.Equal(a.CannotRun, old.CannotRun) ||
		!maps.Equal(a.Failures, old.Failures) || !a.Proxies.SameStatus(old.Proxies) ||
		!maps.EqualFunc(a.Queues, old.Queues, func(a, b state.QueueHoldings) bool { return a.Poll == b.Poll })
}

// SampleUrgency rates a sample that the coordinator has yet to be given. Call it once for each sample, in order.
func (c *Coordinator) SampleUrgency(p *state.Progress) Urgency {
	r := c.runs[p.Run]
	if r == nil {
		return Routine
	}
	completesSecond := r.awaited.arrive(p)
	if completesSecond || len(p.Probes) > 0 || !c.options.SharedStore {
		return Immediate // guardrails are judged now
	}
	// An agent sends a sample before its second is over only if something waits for it.
	isEarly, old := p.Elapsed < time.Duration(p.Second+1)*time.Second, r.progress[p.Agent]
	if isEarly || p.Stage != old.Stage || p.Revision != old.Revision || p.Prepared != old.Prepared ||
		p.Assignment != old.Assignment {
		return Awaited
	}
	return Routine
}

// awaitedSecond is the first second of a run that was not complete at the last decision.
type awaitedSecond struct {
	second int64
	// missing is the set of the agents that have yet to send all of it.
	missing map[string]bool
}

func (r *run) awaitNextSecond() {
	second, _ := r.completeSeconds()
	r.awaited = awaitedSecond{second: second, missing: make(map[string]bool, len(r.Assignments))}
	for _, id := range r.activeAgents() {
		if p := r.progress[id]; p.Stage != state.StageDone && int64(p.Elapsed/time.Second) <= second {
			r.awaited.missing[id] = true
		}
	}
}

// arrive reports whether a sample completes the second, as completeSeconds counts.
func (a *awaitedSecond) arrive(p *state.Progress) bool {
	sent := int64(p.Elapsed / time.Second)
	if sent <= a.second && p.Stage != state.StageDone {
		return false
	}
	wasMissing := a.missing[p.Agent]
	delete(a.missing, p.Agent)
	return wasMissing && len(a.missing) == 0 || sent-guardrail.MaxMisses > a.second
}
