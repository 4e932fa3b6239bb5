package engine

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// emptySessionPause follows a session that neither sent nor waited, which would otherwise repeat in no time for ever.
const emptySessionPause = time.Millisecond

// firstSessionDue returns when a client that starts at due may begin its first session. With a pace, each client gets
// an offset within the pace; multiples of the golden ratio spread any range of ids evenly.
func (p *population) firstSessionDue(id int64, due time.Duration) time.Duration {
	pace := p.script.Pace
	if pace == 0 {
		return due
	}
	_, fraction := math.Modf(float64(id) * math.Phi)
	offset := time.Duration(fraction * float64(pace))
	return due + (offset+pace-(due-p.run.start)%pace)%pace
}

// awaitSession starts a client's next session when that is due, and not before a pause.
func (e *Engine) awaitSession(c *client, pause time.Duration) {
	t := &c.main
	c.phase = betweenSessions
	if c.departure != nil && c.population.script.Model == program.Closed {
		e.stopClient(c)
		return
	}
	at := c.sessionDue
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
	// An arrival always gets its one session, even when it came at the very end.
	if p.script.Model == program.Closed && e.now >= p.end {
		e.stopClient(c)
		return
	}
	adopted := e.adoptScript(c)
	if !adopted && p.script.Model == program.Closed {
		c.needsReplacement = true
		e.stopClient(c)
		return
	}
	t.draw++
	t.hasSentOrWaited, t.unreachable, c.hasReservedSession, c.sessionDue = false, false, false, t.due
	c.phase, c.behavior = inSession, t.script.pickBehavior(random(c.seed, t.draw, saltBehavior))
	p.sessions.Started++
	p.sessions.StartDelay.Record(e.now - t.due + c.arrivalWait)
	c.path.clear()
	e.runBehavior(t, c.behavior)
}

// adoptScript switches a client to its population's latest script (compiled configuration), unless that would change
// its route. It reports whether the client now has that script.
func (e *Engine) adoptScript(c *client) bool {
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
	c.advancePace()

	pause := time.Duration(0)
	switch {
	case t.unreachable:
		pause = e.nextBackoff(c)
		t.countBackoff(max(e.now, c.sessionDue), e.now+pause)
	case !t.hasSentOrWaited:
		pause = emptySessionPause
	default:
		c.backoffs = 0
	}
	limit := p.script.SessionsPerClient
	c.needsReplacement = limit > 0 && c.session+1 >= limit
	if c.needsReplacement || p.script.Model == program.Open || p.isOutOfSessions() {
		if pause > 0 {
			c.sessionDue = max(c.sessionDue, e.now+pause)
		}
		e.stopClient(c)
		return
	}
	c.session++
	p.reserveSession(c)
	e.awaitSession(c, pause)
}

// advancePace sets when a client's next session is due. A client that overran does not burst to catch up; the sessions
// that it had no time for are missed.
func (c *client) advancePace() {
	if pace := c.population.script.Pace; pace > 0 {
		c.sessionDue = addClamped(c.sessionDue, pace)
		c.countMissedSessions(c.sessionDue, c.main.due)
		c.sessionDue = max(c.sessionDue, c.main.due)
	}
}

// countMissedSessions counts the paced sessions that a client misses by being busy from due to until. Fractions of a
// pace are carried over, or else sessions that take just under twice the pace would never count as missing one.
func (c *client) countMissedSessions(due, until time.Duration) {
	p, pace := c.population, c.population.script.Pace
	if pace == 0 || p.isOutOfSessions() {
		return
	}
	until = min(until, p.end)
	if c.departure != nil {
		until = min(until, c.departure.began)
	}
	p.overrun += max(until-due, 0)
	p.sessions.Missed += int64(p.overrun / pace)
	p.overrun %= pace
}

// reserveSession reserves one of total_sessions for a client, so that it never starts up only to find none left.
func (p *population) reserveSession(c *client) {
	p.admittedSessions++
	c.hasReservedSession = true
}
