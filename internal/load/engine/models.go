package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/shortfall"
)

// maxArrivalLag is how far the engine may fall behind, unless max_wait is longer, before it drops arrivals. Without
// it, an overloaded agent would stretch the run without bound.
const maxArrivalLag = 10 * time.Second

// handleArrival starts, delays or drops an open population's next arrival.
func (e *Engine) handleArrival(p *population, at time.Duration) {
	id, due := p.nextArrival()
	p.arrivalBlocked = false
	if due <= at {
		limit := traffic.Later(due, p.script.MaxWait)
		tooLate := e.now > max(limit, due+maxArrivalLag)
		canStart := !tooLate && p.freeCapacity() > 0 && e.ensureItem(p)
		switch {
		case canStart:
			p.admittedSessions.Add(1)
			c := e.newClient(p, id, at)
			c.sessionDue = due
			e.startClient(c)
		case !tooLate && at < limit:
			p.arrivalBlocked = true
			e.timers.Set(&p.timer, limit)
			return
		default:
			p.sessions.Dropped++
		}
		p.model.PassArrival(id)
		_, due = p.nextArrival()
	}
	switch {
	case due != traffic.Never:
		e.timers.Set(&p.timer, max(due, at))
	case at >= p.end && p.run.assignment.Waiting: // the next assignment wakes it
	case at >= p.end || p.isComplete():
		e.completePopulation(p)
	default:
		e.timers.Set(&p.timer, p.end)
	}
}

// nextArrival returns the client id and the time of this agent's next arrival, skipping those of other agents.
func (p *population) nextArrival() (id int64, due time.Duration) {
	if p.isOutOfSessions() {
		return 0, traffic.Never
	}
	id, due = p.model.NextArrival()
	return id, traffic.Later(p.run.start, due)
}

func (e *Engine) dropOverdueArrivals(p *population) {
	if p.script.Model != program.Open || p.isOutOfSessions() || e.now <= p.run.start {
		return
	}
	p.sessions.Dropped += p.model.PassArrivalsBefore(min(e.now, traffic.Later(p.end, 1)) - p.run.start)
}

// resize brings a closed population to the number of clients that it should have at a time.
func (e *Engine) resize(p *population, at time.Duration) {
	level, next := p.model.DesiredClients(at - p.run.start)
	wanted := p.localShare(level)
	allowed := min(wanted, p.localShare(p.script.MaxClients))
	for p.staying.Len() > allowed {
		e.retire(p.staying.Last())
	}
	if pending, change := p.model.IncomingClients(at - p.run.start); pending > 0 {
		// Incoming clients are not denied: they start gradually, as in a ramp.
		allowed, wanted = max(allowed-pending, 0), max(wanted-pending, 0)
		next = min(next, change)
	}
	for p.lineage.size < allowed && p.freeCapacity() > 0 && e.now < p.end && !p.isOutOfSessions() {
		hasItem := e.ensureItem(p)
		if !hasItem {
			break
		}
		if e.first.stepWork >= workPerStep {
			e.timers.Set(&p.timer, at)
			return
		}
		admitted := p.admitSession()
		if !admitted {
			break
		}
		e.spawn(p, p.run.share.Next(p.nextID), at)
	}
	awaitingItems := 0
	if p.lineage.size >= allowed {
		p.vacancies = nil
	} else if !p.isOutOfSessions() {
		awaitingItems = max(min(allowed-p.lineage.size, p.freeCapacity()), 0)
		allowed = p.lineage.size // a pool or a limit has denied the rest
	}
	demand := shortfall.Demand{Since: at, Wanted: wanted, Denied: wanted - allowed, AwaitingItems: awaitingItems}
	p.shortfall.Set(demand, p.sessions)
	if p.isComplete() {
		e.completePopulation(p)
		return
	}
	e.timers.Set(&p.timer, min(traffic.Later(p.run.start, next), p.end))
}
