package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// demand is what a closed population has been asking for since a time, and how
// much of that it has been denied, in clients.
type demand struct {
	since         time.Duration
	asked, denied int
	// unsupplied are those of denied that lack only a pool's item.
	unsupplied int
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
		ramp.From, _ = p.wanted(clock)
	}
	if p.run.steering.Hold {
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

// wanted gives the number of clients over all agents at a time on the run's
// clock, and the next time at which it may change.
func (p *population) wanted(clock time.Duration) (level int, next time.Duration) {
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

// adjust brings a closed population to the size that it should have at a time.
func (e *Engine) adjust(p *population, at time.Duration) {
	level, next := p.wanted(at - p.run.start)
	asked := p.own(level)
	want := min(asked, p.own(p.script.MaxClients))
	for p.staying.len > want {
		e.retire(p.staying.last)
	}
	if owed := p.owed.Level(at - p.run.start); owed > 0 {
		// They are on their way, as in a ramp, and not denied.
		want, asked, next = max(want-owed, 0), max(asked-owed, 0), min(next, p.owed.NextLevel(at-p.run.start))
	}
	for p.roster.size < want && p.room() > 0 && e.now < p.end && !p.spent() && e.supplied(p) {
		if e.work >= workPerStep {
			e.timers.set(&p.timer, at)
			return
		}
		e.spawn(p, p.run.share.Next(p.nextID), at)
	}
	unsupplied := 0
	if p.roster.size >= want {
		p.vacancies = nil
	} else if !p.spent() {
		unsupplied = max(min(want-p.roster.size, p.room()), 0)
		want = p.roster.size // a pool or a limit has denied the rest
	}
	p.ask(demand{since: at, asked: asked, denied: asked - want, unsupplied: unsupplied})
	if p.over() {
		e.runOut(p)
		return
	}
	e.timers.set(&p.timer, min(later(p.run.start, next), p.end))
}

// countDemand counts the client-time up to now, and leaves the demand as it is.
func (p *population) countDemand(now time.Duration) {
	same := p.demand
	same.since = min(now, p.end)
	p.ask(same)
}

// ask counts the client-time of the last demand, which shortfall is made of, and goes on with the next.
func (p *population) ask(next demand) {
	if d := p.demand; next.since > d.since {
		if next.since < p.change.excusedUntil {
			d.denied -= d.unsupplied
		}
		seconds := (next.since - d.since).Seconds()
		p.sessions.Wanted += float64(d.asked) * seconds
		p.sessions.Denied += float64(d.denied) * seconds
	}
	next.since = max(next.since, p.demand.since)
	p.demand = next
}
