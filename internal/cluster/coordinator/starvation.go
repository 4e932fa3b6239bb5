package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/state"
)

// A run that only total_sessions can end is starved when its remaining clients wait for values that nothing can put.

const (
	// starvedTime is how long a run must be starved before it is stopped. It covers the age of the agents' samples.
	starvedTime = 5 * time.Second
	// starvedTimeWithValues applies on a shared store, if a queue that the run waits for has values. They may be too
	// few for one action, or be on their way from another agent.
	starvedTimeWithValues = time.Minute
)

// starvation is since when a run has been starved, on its clock, and how many values each queue had given by then.
type starvation struct {
	since time.Duration
	taken map[string]int64
}

// checkStarved returns a reason to stop a run that would wait for ever.
func (c *Coordinator) checkStarved(r *run) *state.Stop {
	watched, sim := r.starvation, r.simulation
	r.starvation = nil
	if !r.Phase.Active() || !sim.MayStarve() {
		return nil
	}
	var reports []state.QueueWaits
	taken, hasValues := map[string]int64{}, map[string]bool{}
	for _, other := range c.runs {
		reports = append(reports, other.queueWaits()...)
		for name, q := range other.totals.Metrics.EachQueue() {
			level, _ := q.Level()
			taken[name], hasValues[name] = taken[name]+q.Taken, hasValues[name] || level.Depth > 0
		}
	}
	for _, q := range r.queues { // values may be waiting for a new owner, or for a dead one to expire
		hasValues[q.name] = hasValues[q.name] || q.held > 0 || q.inTransit > 0
	}
	if watched == nil {
		watched = &starvation{since: r.Elapsed, taken: taken}
	}
	// Clients that pass values to each other across agents may all be waiting whenever they are sampled.
	isStill := func(name string) bool { return taken[name] == watched.taken[name] }
	reports = append(reports, state.QueueWaits{Filling: slices.DeleteFunc(slices.Collect(maps.Keys(taken)), isStill)})
	population, queues := state.Starved(r.queueWaits(), state.FillableQueues(reports))
	if population == "" {
		return nil
	}
	r.starvation = watched
	limit := starvedTime
	if c.options.SharedStore && slices.ContainsFunc(queues, func(name string) bool { return hasValues[name] }) {
		limit = starvedTimeWithValues
	}
	if r.Elapsed-watched.since < limit {
		return nil
	}
	return &state.Stop{Early: true, Starved: true, Reason: fmt.Sprintf(
		"population.%s cannot finish its total_sessions: its clients wait for %s, which nothing that is running can fill",
		population, trace.NameQueues(queues))}
}

// queueWaits returns the latest report of each of a run's agents. Until an agent has reported on the run's latest
// revision, it may put to any of the run's queues.
func (r *run) queueWaits() (reports []state.QueueWaits) {
	unknown := state.QueueWaits{Busy: true, Filling: r.Declared.Queues}
	if r.Phase == state.Starting {
		return []state.QueueWaits{unknown}
	}
	for _, id := range r.activeAgents() {
		if p := r.progress[id]; p.Revision == r.spec.Revision || r.isDraining(id) {
			reports = append(reports, p.QueueWaits)
		} else {
			reports = append(reports, unknown)
		}
	}
	return reports
}
