package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// demand is what a closed population has been asking for since a time, and how
// much of that it has been denied, in clients.
type demand struct {
	since          time.Duration
	wanted, denied int
	// awaitingItems are those of denied that lack only a pool's item.
	awaitingItems int
}

// loadChange is a change that a population could not borrow items ahead for, such as its start or an update.
// The wait for the ledger's first answer after it is not shortfall, unless it lasts as long as a stall.
type loadChange struct {
	// at is when the engine learned of it.
	at time.Duration
	// excusedUntil is when the wait begins to count as shortfall. It is zero once the ledger has answered.
	excusedUntil time.Duration
}

func (p *population) rampTo(s *script, to int, clock time.Duration) {
	old := p.script
	ramp := traffic.Ramp{To: to, Start: clock, PerSecond: s.SpawnRate}
	if old != nil {
		ramp.From, _ = p.desiredClients(clock)
	}
	if p.run.overrides.Hold {
		to = min(to, ramp.From)
		ramp.To = to
	}
	if to < ramp.From {
		ramp.PerSecond = s.DrainRate
	}
	unchanged := old != nil && old.Curve == "" && p.ramp.To == to && p.ramp.PerSecond == ramp.PerSecond
	if !unchanged {
		p.ramp, p.recovering = ramp, false
	}
}

// desiredClients gives the number of clients over all agents at a time on the run's
// clock, and the next time at which it may change.
func (p *population) desiredClients(clock time.Duration) (level int, next time.Duration) {
	if p.script.Curve == "" {
		return p.ramp.Level(clock), p.ramp.NextLevel(clock)
	}
	level, next = p.load.Level(clock), p.load.NextLevel(clock)
	if p.recovering {
		if ceiling := p.ramp.Level(clock); ceiling < level {
			return ceiling, min(next, p.ramp.NextLevel(clock))
		}
		p.recovering = false
	}
	return level, next
}

// resize brings a closed population to the size that it should have at a time.
func (e *Engine) resize(p *population, at time.Duration) {
	level, next := p.desiredClients(at - p.run.start)
	wanted := p.localShare(level)
	allowed := min(wanted, p.localShare(p.script.MaxClients))
	for p.staying.len > allowed {
		e.retire(p.staying.last)
	}
	if pending := p.incoming.Level(at - p.run.start); pending > 0 {
		// They are on their way, as in a ramp, and not denied.
		allowed, wanted, next = max(allowed-pending, 0), max(wanted-pending, 0), min(next, p.incoming.NextLevel(at-p.run.start))
	}
	for p.lineage.size < allowed && p.room() > 0 && e.now < p.end && !p.isOutOfSessions() && e.supplied(p) {
		if e.work >= workPerStep {
			e.timers.set(&p.timer, at)
			return
		}
		e.spawn(p, p.run.share.Next(p.nextID), at)
	}
	awaitingItems := 0
	if p.lineage.size >= allowed {
		p.vacancies = nil
	} else if !p.isOutOfSessions() {
		awaitingItems = max(min(allowed-p.lineage.size, p.room()), 0)
		allowed = p.lineage.size // a pool or a limit has denied the rest
	}
	p.setDemand(demand{since: at, wanted: wanted, denied: wanted - allowed, awaitingItems: awaitingItems})
	if p.isComplete() {
		e.completePopulation(p)
		return
	}
	e.timers.set(&p.timer, min(addClamped(p.run.start, next), p.end))
}

// countDemand counts the client-time up to now, and leaves the demand as it is.
func (p *population) countDemand(now time.Duration) {
	same := p.demand
	same.since = min(now, p.end)
	p.setDemand(same)
}

// setDemand counts the client-time of the last demand, which shortfall is made of, and goes on with the next.
func (p *population) setDemand(next demand) {
	if d := p.demand; next.since > d.since {
		if next.since < p.change.excusedUntil {
			d.denied -= d.awaitingItems
		}
		seconds := (next.since - d.since).Seconds()
		p.sessions.Wanted += float64(d.wanted) * seconds
		p.sessions.Denied += float64(d.denied) * seconds
	}
	next.since = max(next.since, p.demand.since)
	p.demand = next
}
