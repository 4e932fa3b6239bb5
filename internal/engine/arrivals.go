package engine

import (
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/traffic"
)

// latest is how far behind simload may fall, unless max_wait is longer, before
// it drops arrivals rather than stretch the run without bound.
const latest = 10 * time.Second

// arrive deals with an open population's next arrival. The arrivals that wait
// for room are simply those that the cursor has not passed, so the queue is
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
		p.arrivals.Advance()
		_, due = p.nextArrival()
	}
	switch {
	case due != traffic.Never:
		e.timers.set(&p.timer, max(due, at))
	case at >= p.end || p.spent() && p.size() == 0:
		e.runOut(p)
	default:
		e.timers.set(&p.timer, p.end)
	}
}

// nextArrival passes over the arrivals of other agents. The time is on the
// engine's clock.
func (p *population) nextArrival() (number int64, due time.Duration) {
	if p.run.share.Len() == 0 || p.spent() {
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

// skipArrivals counts the arrivals that are overdue as dropped.
func (e *Engine) skipArrivals(p *population) {
	if p.script.Model != compile.Open || p.spent() || e.now <= p.run.start {
		return
	}
	first, _ := p.arrivals.Peek()
	skipped := p.arrivals.SkipTo(e.now - p.run.start)
	p.sessions.Dropped += p.run.share.Count(first+skipped) - p.run.share.Count(first)
}
