package engine

import (
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/state"
)

// queueWaits reports which of a run's populations can only go on once a queue has a value. The clients are looked at
// only while some run has no end but that of its total_sessions.
func (e *Engine) queueWaits(r *run) (report state.QueueWaits) {
	if r.currentRevision.Simulation == nil || len(r.currentRevision.Simulation.Queues) == 0 {
		return report
	}
	mayStarve := slices.ContainsFunc(e.runs, func(other *run) bool {
		sim := other.currentRevision.Simulation
		return sim != nil && len(sim.Queues) > 0 && sim.EndsWithPopulations && sim.End == traffic.Never
	})
	for _, p := range r.populations {
		decidesEnd, puts := p.hasOwnEnd && !p.ended, p.script.QueuesPutTo()
		var awaits [][]string
		if mayStarve && len(p.script.Queues) > 0 {
			awaits = e.awaitedQueues(p)
		}
		if awaits != nil {
			blocked := state.BlockedPopulation{Name: p.script.Name, Awaits: awaits, Puts: puts, DecidesEnd: decidesEnd}
			report.Blocked = append(report.Blocked, blocked)
		}
		if awaits == nil && p.size() > 0 || p.mayAddClients(e) || p.size() > 0 && p.script.Client.PutsInBackground() {
			report.Filling = append(report.Filling, puts...)
		}
		report.Busy = report.Busy || decidesEnd && (p.end != traffic.Never || awaits == nil && !p.isIdle())
	}
	return report
}

func (p *population) mayAddClients(e *Engine) bool {
	followsCurve := p.script.Model == program.Open || p.script.Curve != "" || p.script.Target != nil
	return !p.ended && !p.isOutOfSessions() && p.freeCapacity() > 0 &&
		(followsCurve || p.lineage.size < p.model.SettledClients(e.now-p.run.start))
}

// awaitedQueues returns the distinct lists of queues that a population's clients wait for, or nil unless they all do.
func (e *Engine) awaitedQueues(p *population) (awaits [][]string) {
	if !e.locked {
		e.lockWorkers()
		defer e.releaseWorkers()
	}
	var lacking []string
	for _, c := range []*client{p.staying.Last(), p.leaving.Last()} {
		for ; c != nil; c = c.Previous() {
			if c.main.invocations == nil {
				return nil
			}
			for v := c.main.invocations; v != nil; v = v.next {
				lacking = v.taker.AppendLacking(lacking[:0])
				if len(lacking) == 0 {
					return nil
				}
				if !slices.ContainsFunc(awaits, func(known []string) bool { return slices.Equal(known, lacking) }) {
					awaits = append(awaits, slices.Clone(lacking))
				}
			}
		}
	}
	return awaits
}

// failStarvedRoles fails the sessions of a pass whose clients all wait for values that none of them can put.
func (e *Engine) failStarvedRoles(p *testPass) {
	canGoOn := func(r *role) bool {
		c := r.client
		return c.phase != removed &&
			(c.departure != nil || r.Client.PutsInBackground() || e.awaitedQueues(c.population) == nil)
	}
	if slices.ContainsFunc(p.roles, canGoOn) {
		return
	}
	for _, r := range p.roles {
		if awaits := e.awaitedQueues(r.client.population); awaits != nil && !r.Repeats {
			r.Failure = "it waited for " + trace.NameQueues(slices.Concat(awaits...)) + ", which no client could still fill"
			e.drainPopulation(r.client.population)
		}
	}
}
