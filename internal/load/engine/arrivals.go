package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// maxArrivalLag is how far behind simload may fall, unless max_wait is longer, before
// it drops arrivals rather than stretch the run without bound.
const maxArrivalLag = 10 * time.Second

// cursor is shards whose arrivals are this agent's from a number on. Shards that
// were taken over have a lane of their own until they are level with the rest.
type cursor struct {
	share traffic.Share
	from  int64
}

// handleArrival deals with an open population's next arrival. The arrivals that wait
// for room are simply those that the lanes have not passed, so the queue is
// first come, first served, and takes no memory.
func (e *Engine) handleArrival(p *population, at time.Duration) {
	number, due := p.nextArrival()
	if p.blocked = false; due <= at {
		switch limit := addClamped(due, p.script.MaxWait); {
		case e.now > max(limit, due+maxArrivalLag):
			p.sessions.Dropped++
		case p.room() > 0 && e.supplied(p):
			c := e.newClient(p, p.firstID+number, at)
			c.main.queueTime, c.waited = at-due, at-due
			e.startClient(c)
		case at < limit:
			p.blocked = true
			e.timers.set(&p.timer, limit)
			return
		default:
			p.sessions.Dropped++
		}
		p.advanceCursors(number + 1)
		_, due = p.nextArrival()
	}
	switch {
	case due != traffic.Never:
		e.timers.set(&p.timer, max(due, at))
	case at >= p.end && p.run.assignment.Waiting: // the next hand wakes it
	case at >= p.end || p.isComplete():
		e.completePopulation(p)
	default:
		e.timers.set(&p.timer, p.end)
	}
}

// nextArrivalNumber is the number of this agent's next arrival, or -1 if it has no shard.
func (p *population) nextArrivalNumber() int64 {
	number := int64(-1)
	for i := range p.cursors {
		if next := p.cursors[i].share.Next(p.cursors[i].from); number < 0 || next < number {
			number = next
		}
	}
	return number
}

// nextArrival passes over the arrivals of other agents. The time is on the
// engine's clock.
func (p *population) nextArrival() (number int64, due time.Duration) {
	if number = p.nextArrivalNumber(); number < 0 || p.isOutOfSessions() {
		return 0, traffic.Never
	}
	if at, _ := p.arrivals.Peek(); at != number {
		p.arrivals.MoveTo(number)
	}
	_, due = p.arrivals.Peek()
	return number, addClamped(p.run.start, due)
}

// advanceCursors moves the lanes past the arrivals below a number.
func (p *population) advanceCursors(number int64) {
	for i := range p.cursors {
		p.cursors[i].from = max(p.cursors[i].from, number)
	}
	if len(p.cursors) > 1 {
		p.mergeCursors()
	}
}

// mergeCursors makes the lanes one, unless that would pass over an arrival.
func (p *population) mergeCursors() {
	next := p.nextArrivalNumber()
	if next < 0 || slices.ContainsFunc(p.cursors, func(c cursor) bool { return c.from > next }) {
		return
	}
	p.cursors[0].share = p.run.share
	for _, c := range p.cursors {
		p.cursors[0].from = max(p.cursors[0].from, c.from)
	}
	p.cursors = p.cursors[:1]
}

// dropOverdueArrivals counts the arrivals that are overdue as dropped.
func (e *Engine) dropOverdueArrivals(p *population) {
	if p.script.Model != program.Open || p.isOutOfSessions() || e.now <= p.run.start {
		return
	}
	upTo := p.arrivals.CountBefore(min(e.now, addClamped(p.end, 1)) - p.run.start)
	for _, c := range p.cursors {
		p.sessions.Dropped += max(c.share.Count(upTo)-c.share.Count(c.from), 0)
	}
	p.advanceCursors(upTo)
}
