package engine

import (
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
)

// maxClients is the most clients that one agent holds in one population.
const maxClients = 2_000_000

// roster is what a population shares with those that it replaced or that
// replace it: the ids, the figures, and the room. Clients on their way out
// take up room, so a replacement never doubles the load.
type roster struct {
	current  *population
	sessions *metrics.Sessions
	seed     uint64
	nextID   int64
	// size counts every client; active those between on_start and their end.
	size, active int
}

// population adds and removes clients as its model says.
type population struct {
	timer
	*roster
	run    *run
	script *script
	// staying is in order of arrival; leaving have been asked to go.
	staying, leaving clientList
	// end is on the engine's clock.
	end   time.Duration
	ended bool
	// paused is set during a gap.
	paused bool

	// ramp is a closed population's way to its plain number, on the run's clock.
	// Under a curve it is the ceiling of the recovery from a gap, if recovering.
	ramp       traffic.Ramp
	recovering bool

	arrivals *traffic.Arrivals
	// firstID is the id of arrival 0.
	firstID int64
}

// continued returns the population that can carry on under s, or nil.
func (r *roster) continued(s *script) *population {
	if r == nil || r.current.ended || !s.canFollow(r.current.script) {
		return nil
	}
	return r.current
}

func (r *roster) level(now time.Duration) model.Level {
	level := model.Level{Active: r.active}
	switch p := r.current; {
	case p.ended:
	case p.script.Model == compile.Open:
		level.Desired = r.size
	case p.script.Curve == "":
		level.Desired = p.own(p.ramp.To)
	default:
		level.Desired = p.own(p.script.Load.Level(max(now-p.run.start, 0)))
	}
	return level
}

func (r *run) addPopulation(s *script) *population {
	ro := r.rosters[s.Name]
	if ro == nil {
		ro = &roster{sessions: r.tally.Sessions(s.Name), seed: expr.Mix(r.seed, expr.Hash(s.Name))}
		r.rosters[s.Name] = ro
	}
	// A whole number of rounds of the shards, so that ids stay with their shards.
	firstID := (ro.nextID + traffic.Shards - 1) / traffic.Shards * traffic.Shards
	p := &population{roster: ro, run: r, firstID: firstID}
	p.owner, ro.current = p, p
	r.populations = append(r.populations, p)
	return p
}

func (p *population) size() int { return p.staying.len + p.leaving.len }

// own is this agent's part of a number of clients.
func (p *population) own(level int) int {
	return min(int(p.run.share.Count(int64(level))), maxClients)
}

// settled reports whether the population is where the configuration puts it.
func (p *population) settled(now time.Duration) bool {
	switch {
	case p.ended:
		return p.size() == 0 || p == p.current
	case p.paused || now < p.run.start:
		return false
	case p.script.Model == compile.Open:
		return true
	}
	level := p.level(now)
	return level.Active == level.Desired || p.script.Curve != "" && level.Active > level.Desired
}

// setLoad makes s the population's script from the time at.
func (e *Engine) setLoad(p *population, s *script, at time.Duration) {
	clock, end := at-p.run.start, s.simulation.End
	if curveEnd, ok := s.Load.End(); ok {
		end = min(end, curveEnd)
	}
	if s.Model == compile.Open {
		if p.arrivals == nil {
			p.arrivals = traffic.NewArrivals(traffic.Constant(0), end)
		}
		p.arrivals.Change(clock, s.Load, end)
	} else if s.Curve == "" {
		p.rampTo(s, clock)
	}
	p.script, p.end = s, later(p.run.start, end)
	e.timers.set(&p.timer, at)
	e.followOutages(p)
}

func (p *population) rampTo(s *script, clock time.Duration) {
	old, to := p.script, s.Load.Level(0)
	ramp := traffic.Ramp{To: to, Start: clock, PerSecond: s.SpawnRate}
	if old != nil {
		ramp.From, _ = p.wanted(clock)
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
	level, next = p.script.Load.Level(clock), p.script.Load.NextLevel(clock)
	if p.recovering {
		if ceiling := p.ramp.Level(clock); ceiling < level {
			return ceiling, min(next, p.ramp.NextLevel(clock))
		}
		p.recovering = false
	}
	return level, next
}

func (p *population) wake(e *Engine, at time.Duration) {
	switch {
	case p.paused && at < p.end:
		e.timers.set(&p.timer, p.end)
	case p.paused:
		e.skipArrivals(p)
		e.end(p)
	case p.script.Model == compile.Open:
		e.arrive(p, at)
	case at >= p.end:
		e.end(p)
	default:
		e.adjust(p, at)
	}
}

// adjust brings a closed population to the size that it should have at a time.
func (e *Engine) adjust(p *population, at time.Duration) {
	level, next := p.wanted(at - p.run.start)
	want := p.own(level)
	for p.staying.len > want {
		e.retire(p.staying.last)
	}
	for p.roster.size < want && e.now < p.end {
		if e.work >= workPerStep {
			e.timers.set(&p.timer, at)
			return
		}
		e.spawn(p, p.run.share.Next(p.nextID), at, 0)
	}
	e.timers.set(&p.timer, min(later(p.run.start, next), p.end))
}

// refill has a closed population look at its size again, now that there is room.
func (e *Engine) refill(p *population) {
	if !p.ended && p.script.Model == compile.Closed && (p.place == 0 || e.timers[p.place-1].at > e.now) {
		e.timers.set(&p.timer, max(e.now, p.run.start))
	}
}

// arrive starts the next arrival if it is due.
func (e *Engine) arrive(p *population, at time.Duration) {
	number, due := p.nextArrival()
	if due <= at {
		p.arrivals.Advance()
		if p.roster.size < maxClients {
			e.spawn(p, p.firstID+number, due, 0)
		} else {
			p.sessions.Dropped++
		}
		_, due = p.nextArrival()
	}
	if due == traffic.Never && at >= p.end {
		e.end(p)
		return
	}
	e.timers.set(&p.timer, min(due, p.end))
}

// nextArrival passes over the arrivals of other agents. The time is on the
// engine's clock.
func (p *population) nextArrival() (number int64, due time.Duration) {
	if p.run.share.Len() == 0 {
		return 0, traffic.Never
	}
	for {
		number, due = p.arrivals.Peek()
		if due == traffic.Never || p.run.share.Has(number) {
			return number, later(p.run.start, due)
		}
		p.arrivals.Advance()
	}
}

func (e *Engine) stopAdding(p *population) {
	p.ended = true
	e.timers.stop(&p.timer)
}

// end drains a population.
func (e *Engine) end(p *population) {
	e.stopAdding(p)
	for p.staying.last != nil {
		e.retire(p.staying.last)
	}
}

// clientList is a doubly linked list through the clients themselves.
type clientList struct {
	last *client
	len  int
}

func (l *clientList) add(c *client) {
	if c.before, c.after = l.last, nil; l.last != nil {
		l.last.after = c
	}
	l.last = c
	l.len++
}

func (l *clientList) remove(c *client) {
	if c.before != nil {
		c.before.after = c.after
	}
	if c.after != nil {
		c.after.before = c.before
	} else {
		l.last = c.before
	}
	c.before, c.after = nil, nil
	l.len--
}

// each visits every client of the population; visit may remove the one it is given.
func (p *population) each(visit func(*client)) {
	for _, c := range []*client{p.leaving.last, p.staying.last} {
		for c != nil {
			before := c.before
			visit(c)
			c = before
		}
	}
}
