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
	mayStarve := slices.ContainsFunc(e.runs, func(r *run) bool { return r.currentRevision.Simulation.MayStarve() })
	for _, p := range r.populations {
		awaits := e.addQueueWaits(&report, p, mayStarve)
		report.Busy = report.Busy || p.hasOwnEnd && !p.ended && (p.end != traffic.Never || awaits == nil && !p.isIdle())
	}
	return report
}

// addQueueWaits adds what a population may yet put, and what it needs for that. It returns what its clients all await.
func (e *Engine) addQueueWaits(report *state.QueueWaits, p *population, looksAtClients bool) (awaits state.Awaits) {
	if p.mayAddClients(e) || !looksAtClients && p.size() > 0 {
		report.Filling = append(report.Filling, p.script.QueuesPutTo()...)
	}
	if !looksAtClients || p.size() == 0 || len(p.script.Queues) == 0 {
		return nil
	}
	mayStop := p.hasOwnEnd || p.leaving.Len() > 0 || p.role != nil && !p.role.Repeats
	puts, name := p.script.MainPuts(p.lineage.size > p.active, mayStop), p.script.Name
	awaits = e.awaitedQueues(p, nil)
	report.Add(state.BlockedPopulation{Name: name, Awaits: awaits, Puts: puts, DecidesEnd: p.hasOwnEnd && !p.ended})
	for _, b := range p.script.Client.Backgrounds {
		if puts := b.Do.QueuesPutTo(); puts != nil {
			report.Add(state.BlockedPopulation{Name: name, Awaits: e.awaitedQueues(p, b), Puts: puts})
		}
	}
	return awaits
}

func (p *population) mayAddClients(e *Engine) bool {
	followsCurve := p.script.Model == program.Open || p.script.Curve != "" || p.script.Target != nil
	return !p.ended && !p.isOutOfSessions() && p.freeCapacity() > 0 &&
		(followsCurve || p.lineage.size < p.model.SettledClients(e.now-p.run.start))
}

// awaitedQueues returns what a population's clients wait for in a background block or, if that is nil, in their main
// tasks. It returns nil unless they all wait.
func (e *Engine) awaitedQueues(p *population, block *program.Background) (awaits state.Awaits) {
	if !e.locked {
		e.lockWorkers()
		defer e.releaseWorkers()
	}
	isOther := func(t *task) bool { return t.ticker.spec.Name != block.Name }
	var lacking []string
	for _, c := range []*client{p.staying.Last(), p.leaving.Last()} {
		for ; c != nil; c = c.Previous() {
			tasks := []*task{&c.main}
			if block != nil && c.phase > starting { // background blocks begin after on_start
				tasks = slices.DeleteFunc(slices.Clone(c.polls()), isOther)
			}
			if len(tasks) == 0 || slices.ContainsFunc(tasks, func(t *task) bool { return t.invocations == nil }) {
				return nil
			}
			for _, t := range tasks {
				for v := t.invocations; v != nil; v = v.next {
					lacking = v.taker.AppendLacking(lacking[:0])
					if len(lacking) == 0 {
						return nil
					}
					awaits = awaits.With(lacking)
				}
			}
		}
	}
	return awaits
}

// failStarvedRoles fails the sessions that a pass waits for, once they all wait for values that no client can put.
func (e *Engine) failStarvedRoles(p *testPass) {
	var report state.QueueWaits
	for _, r := range p.roles {
		awaits := e.addQueueWaits(&report, r.client.population, true)
		if r.client.phase != removed && (awaits == nil && !r.Repeats || r.client.departure != nil) {
			return
		}
	}
	fillable := state.FillableQueues([]state.QueueWaits{report})
	for _, r := range p.roles {
		if awaits := e.awaitedQueues(r.client.population, nil); awaits != nil && !r.Repeats && !awaits.CanEnd(fillable) {
			r.Failure = "it waited for " + trace.NameQueues(slices.Concat(awaits...)) + ", which no client could still fill"
			e.drainPopulation(r.client.population)
		}
	}
}
