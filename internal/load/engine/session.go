package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/trace"
)

// emptySessionPause follows a session that neither sent nor waited, which would otherwise repeat in no time for ever.
const emptySessionPause = time.Millisecond

// firstSessionDue returns when a client that starts at due may begin its first session.
func (p *population) firstSessionDue(id int64, due time.Duration) time.Duration {
	if pace := p.script.Pace; pace > 0 {
		return due + (choice.PaceOffset(id, pace)+pace-(due-p.run.start)%pace)%pace
	}
	return due
}

// awaitSession starts a client's next session when that is due, and not before a pause.
func (w *Worker) awaitSession(c *client, pause time.Duration) {
	t := &c.main
	c.phase = betweenSessions
	if c.departure != nil && c.population.script.Model == program.Closed {
		w.stopClient(c)
		return
	}
	at := c.sessionDue
	if pause > 0 {
		at = max(at, w.now+pause)
	}
	if at > t.due {
		w.pauseUntil(t, at)
		return
	}
	w.beginSession(c)
}

func (w *Worker) beginSession(c *client) {
	p, t := c.population, &c.main
	// An arrival always gets its one session, even when it came at the very end.
	if p.script.Model == program.Closed && w.now >= p.end {
		w.stopClient(c)
		return
	}
	adopted := w.adoptScript(c)
	if !adopted && p.script.Model == program.Closed {
		c.needsReplacement = true
		w.stopClient(c)
		return
	}
	t.draw++
	t.hasSentOrWaited, t.unreachable, c.sessionDue = false, false, t.due
	c.phase, c.behavior = inSession, choice.Behavior(t.script.Population, c.seed, t.draw)
	w.countSession(c)
	c.sessions().StartDelay.Record(w.now - t.due + c.arrivalWait)
	c.arrivalWait, c.valueWait = 0, 0
	c.path.Clear()
	w.runBehavior(t, c.behavior, c.behavior.Name)
}

// adoptScript switches a client to its population's latest script (compiled configuration), unless that would change
// its route. It reports whether the client now has that script.
func (w *Worker) adoptScript(c *client) bool {
	s := c.population.script.ForClient(c.id)
	if old := c.main.script.script; old != s && s.SameRoute(old) {
		c.main.script = w.bind(s)
		w.syncBackgrounds(c)
	}
	return c.main.script.script == s
}

func (w *Worker) endSession(c *client, failure string) {
	p, t := c.population, &c.main
	if failure == "" {
		c.sessions().Completed++
	} else {
		c.sessions().Failed++
		c.sessions().RecordFailure(failure)
	}
	w.observe(t, trace.Event{Kind: trace.Finished, Name: c.behavior.Name, Error: failure})
	w.notePath(c)
	c.advancePace()

	pause := time.Duration(0)
	switch {
	case t.unreachable:
		pause = w.nextBackoff(c)
		t.countBackoff(max(w.now, c.sessionDue), w.now+pause)
	case !t.hasSentOrWaited:
		pause = emptySessionPause
	default:
		c.backoffs = 0
	}
	limit := p.script.SessionsPerClient
	c.needsReplacement = limit > 0 && c.session+1 >= limit
	if !c.needsReplacement && p.script.Model == program.Closed {
		w.reserveSession(c)
	}
	if !c.hasReservedSession {
		if pause > 0 {
			c.sessionDue = max(c.sessionDue, w.now+pause)
		}
		w.stopClient(c)
		return
	}
	c.session++
	w.awaitSession(c, pause)
}

// advancePace sets when a client's next session is due. A client that overran does not burst to catch up; the sessions
// that it had no time for are missed.
func (c *client) advancePace() {
	if pace := c.population.script.Pace; pace > 0 {
		c.sessionDue = traffic.Later(c.sessionDue, pace)
		c.countMissedSessions(c.sessionDue, c.main.due)
		c.sessionDue, c.valueWait = max(c.sessionDue, c.main.due), 0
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
	c.main.script.worker.part(c).addOverrun(max(until-due-c.valueWait, 0), pace)
}

func (part *lineagePart) addOverrun(overrun, pace time.Duration) {
	part.overrun += overrun
	if pace > 0 {
		part.sessions.Missed += int64(part.overrun / pace)
		part.overrun %= pace
	}
}

// reserveSession reserves one of total_sessions for a closed client, if one is left, so that it never starts up only
// to find none.
func (w *Worker) reserveSession(c *client) {
	if c.population.script.TotalSessions > 0 {
		c.hasReservedSession = c.population.admitSession()
		return
	}
	w.part(c).admittedSessions++
	c.hasReservedSession = true
}

// releaseSession undoes the reservation of a client that leaves without using it.
func (w *Worker) releaseSession(c *client) {
	if c.population.script.TotalSessions > 0 {
		c.population.admittedSessions.Add(-1)
	} else {
		w.part(c).admittedSessions--
	}
}

// countSession counts the start of the session that a client has reserved.
func (w *Worker) countSession(c *client) {
	c.hasReservedSession = false
	c.sessions().Started++
	if c.population.script.Model == program.Open {
		c.sessions().Open.Started++
	}
	if p := c.population; p.script.TotalSessions > 0 && p.run.multiAgent {
		w.notify(sessionStarted{&p.claim})
	}
}
