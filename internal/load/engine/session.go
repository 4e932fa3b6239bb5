package engine

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// idleRest follows a session that neither sent nor waited, which would
// otherwise repeat for ever within one instant.
const idleRest = time.Millisecond

// firstSlot is when a paced client that is due at a time may first start a
// session. Multiples of the golden ratio spread any run of ids evenly.
func (p *population) firstSlot(id int64, due time.Duration) time.Duration {
	pace := p.script.Pace
	if pace == 0 {
		return due
	}
	_, fraction := math.Modf(float64(id) * math.Phi)
	phase := time.Duration(fraction * float64(pace))
	return due + (phase+pace-(due-p.run.start)%pace)%pace
}

// rest holds a client until its next session may start.
func (e *Engine) rest(c *client, pause time.Duration) {
	t := &c.main
	if c.phase = resting; c.departure != nil && c.population.script.Model == program.Closed {
		e.leave(c)
		return
	}
	at := c.slot
	if pause > 0 {
		at = max(at, e.now+pause)
	}
	if at > t.due {
		e.timers.set(&t.timer, at)
		return
	}
	e.beginSession(c)
}

func (e *Engine) beginSession(c *client) {
	p, t := c.population, &c.main
	// An arrival is owed its one session, even when it came at the very end.
	if p.script.Model == program.Closed && e.now >= p.end {
		e.leave(c)
		return
	}
	if !e.takeOver(c) && p.script.Model == program.Closed {
		c.worn = true
		e.leave(c)
		return
	}
	t.turn++
	t.busy, t.unreachable, c.booked, c.slot = false, false, false, t.due
	c.phase, c.behavior = inSession, t.script.behavior(draw(c.seed, t.turn, drawBehavior))
	p.sessions.Started++
	p.sessions.StartDelay.Record(e.now - t.due + c.waited)
	c.trail.clear()
	e.play(t, c.behavior)
}

// takeOver has a client follow its population's latest script, unless that would
// put it on another route.
func (e *Engine) takeOver(c *client) bool {
	s := c.population.script.forClient(c.id)
	if c.main.script != s && s.sameRoute(c.main.script) {
		c.main.script = s
		e.syncBackgrounds(c)
	}
	return c.main.script == s
}

func (e *Engine) endSession(c *client, failure string) {
	p, t := c.population, &c.main
	if failure == "" {
		p.sessions.Completed++
	} else {
		p.sessions.Failed++
		p.sessions.RecordFailure(failure)
	}
	e.observe(t, Event{Kind: Finished, Name: c.behavior.Name, Error: failure})
	e.notePath(c)
	c.keepPace()

	pause := time.Duration(0)
	switch {
	case t.unreachable:
		pause = e.setback(c)
		t.countBackoff(max(e.now, c.slot), e.now+pause)
	case !t.busy:
		pause = idleRest
	default:
		c.setbacks = 0
	}
	limit := p.script.SessionsPerClient
	if c.worn = limit > 0 && c.session+1 >= limit; c.worn || p.script.Model == program.Open || p.spent() {
		if pause > 0 {
			c.slot = max(c.slot, e.now+pause)
		}
		e.leave(c)
		return
	}
	c.session++
	p.book(c)
	e.rest(c, pause)
}

// keepPace sets the slot of a client's next session. One that overran does not
// burst to catch up: the slots that got no session are missed.
func (c *client) keepPace() {
	if pace := c.population.script.Pace; pace > 0 {
		c.slot = later(c.slot, pace)
		c.countMissedTurns(c.slot, c.main.due)
		c.slot = max(c.slot, c.main.due)
	}
}

// countMissedTurns counts the turns that a client loses by being busy past its next slot, until a time.
// Parts of a turn add up, or sessions of nearly two paces would miss none.
func (c *client) countMissedTurns(slot, until time.Duration) {
	p, pace := c.population, c.population.script.Pace
	if pace == 0 || p.spent() {
		return
	}
	until = min(until, p.end)
	if c.departure != nil {
		until = min(until, c.departure.began)
	}
	p.overrun += max(until-slot, 0)
	p.sessions.Missed += int64(p.overrun / pace)
	p.overrun %= pace
}

// book sets one of total_sessions aside for a client, so that no client starts
// up, or waits for its slot, only to find none left.
func (p *population) book(c *client) {
	p.booked++
	c.booked = true
}
