package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// latest is how far behind simload may fall, unless max_wait is longer, before
// it drops arrivals rather than stretch the run without bound.
const latest = 10 * time.Second

// lane is shards whose arrivals are this agent's from a number on. Shards that
// were taken over have a lane of their own until they are level with the rest.
type lane struct {
	share traffic.Share
	from  int64
}

// arrive deals with an open population's next arrival. The arrivals that wait
// for room are simply those that the lanes have not passed, so the queue is
// first come, first served, and takes no memory.
func (e *Engine) arrive(p *population, at time.Duration) {
	number, due := p.nextArrival()
	if p.blocked = false; due <= at {
		switch limit := later(due, p.script.MaxWait); {
		case e.now > max(limit, due+latest):
			p.sessions.Dropped++
		case p.room() > 0 && e.supplied(p):
			c := e.newClient(p, p.firstID+number, at)
			c.main.held, c.waited = at-due, at-due
			e.launch(c)
		case at < limit:
			p.blocked = true
			e.timers.set(&p.timer, limit)
			return
		default:
			p.sessions.Dropped++
		}
		p.pass(number + 1)
		_, due = p.nextArrival()
	}
	switch {
	case due != traffic.Never:
		e.timers.set(&p.timer, max(due, at))
	case at >= p.end && p.run.hand.Waiting: // the next hand wakes it
	case at >= p.end || p.over():
		e.runOut(p)
	default:
		e.timers.set(&p.timer, p.end)
	}
}

// upcoming is the number of this agent's next arrival, or -1 if it has no shard.
func (p *population) upcoming() int64 {
	number := int64(-1)
	for i := range p.lanes {
		if next := p.lanes[i].share.Next(p.lanes[i].from); number < 0 || next < number {
			number = next
		}
	}
	return number
}

// nextArrival passes over the arrivals of other agents. The time is on the
// engine's clock.
func (p *population) nextArrival() (number int64, due time.Duration) {
	if number = p.upcoming(); number < 0 || p.spent() {
		return 0, traffic.Never
	}
	if at, _ := p.arrivals.Peek(); at != number {
		p.arrivals.MoveTo(number)
	}
	_, due = p.arrivals.Peek()
	return number, later(p.run.start, due)
}

// pass moves the lanes past the arrivals below a number.
func (p *population) pass(number int64) {
	for i := range p.lanes {
		p.lanes[i].from = max(p.lanes[i].from, number)
	}
	if len(p.lanes) > 1 {
		p.mergeLanes()
	}
}

// mergeLanes makes the lanes one, unless that would pass over an arrival.
func (p *population) mergeLanes() {
	next := p.upcoming()
	if next < 0 || slices.ContainsFunc(p.lanes, func(l lane) bool { return l.from > next }) {
		return
	}
	p.lanes[0].share = p.run.share
	for _, l := range p.lanes {
		p.lanes[0].from = max(p.lanes[0].from, l.from)
	}
	p.lanes = p.lanes[:1]
}

// skipArrivals counts the arrivals that are overdue as dropped.
func (e *Engine) skipArrivals(p *population) {
	if p.script.Model != program.Open || p.spent() || e.now <= p.run.start {
		return
	}
	upTo := p.arrivals.CountBefore(min(e.now, later(p.end, 1)) - p.run.start)
	for _, l := range p.lanes {
		p.sessions.Dropped += max(l.share.Count(upTo)-l.share.Count(l.from), 0)
	}
	p.pass(upTo)
}
