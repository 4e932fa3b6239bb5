package engine

import (
	"cmp"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/state"
)

const (
	// onStopTimeout is how long on_stop may take once grace is over. With the time to collect the last replies, it keeps
	// a drain within grace plus a minute.
	onStopTimeout = 45 * time.Second

	// firstBackoff is the first pause, which then doubles, before a client whose on_start failed is replaced, or a client
	// that could not reach the target starts its next session.
	firstBackoff = 100 * time.Millisecond
)

// Salts for the engine's own random choices. They tell apart the choices that a task makes at the same point.
const (
	saltOrigin uint64 = iota + 1
	saltBehavior
	saltBranch
	saltPercent
	saltJitter
	saltBackground
	saltElement
)

// These shift the number of an attempt, and of a stream's message, into separate bits of a draw number.
const attemptDrawShift, messageDrawShift = 32, 44

// random returns a number in [0, 1) that depends only on a client's seed, a draw number and a salt.
func random(seed, draw, salt uint64) float64 {
	return expr.UnitFloat(expr.Mix(expr.Mix(seed, draw), salt))
}

// phase is where a client is in its life. The order matters.
type phase uint8

const (
	restoring  phase = iota // checking a pool item
	starting                // in on_start
	backingOff              // on_start failed; its replacement waits for the back-off
	betweenSessions
	inSession
	awaitingPolls // before on_stop
	stopping      // in on_stop
	removed
)

// client is one simulated user or device. It is a record, not a goroutine: main holds its position in on_start, a
// session or on_stop.
type client struct {
	main       task
	population *population
	prev, next *client
	id         int64
	// handle identifies the client to providers.
	handle   uint64
	seed     uint64
	session  int64
	behavior *program.Behavior
	// sessionDue is when the current session was due or, between sessions, when the next is due.
	sessionDue time.Duration
	lat, lon   float64
	state      []value.Value
	path       edgeSet
	background *backgroundState
	// departure is set once the client has been asked to leave.
	departure *departure
	// item is nil without a pool. restoration is set only for a client that checks a pool item.
	item        *item
	restoration *restoration
	// secrets is nil until a provider reports one.
	secrets *sanitize.ReportedSecrets
	// arrivalWait is how long an arrival waited for max_clients or a pool item.
	arrivalWait time.Duration
	// lostUntil is the end of the last interval that the client lost to a failure or a stall of simload.
	lostUntil time.Duration
	// inFlight counts its calls that have no reply yet.
	inFlight int32
	phase    phase
	// backoffs counts the failures in a row that call for a back-off.
	backoffs uint8
	// hasReservedSession is set while the client has reserved one of total_sessions and not yet started it.
	hasReservedSession bool
	// needsReplacement is set once the client has run its sessions_per_client, or must change its route.
	needsReplacement bool
	// replacement is set if the client replaced another, whose pace it continues.
	replacement bool
}

// departure is the deadline of a client that has been asked to leave: first grace, then onStopTimeout.
type departure struct {
	timer
	client    *client
	began     time.Duration
	graceOver bool
	// transferred is set if the client's shard has gone to another agent.
	transferred bool
}

// vacancy is what a client passes on to its replacement: its pace and its back-off.
type vacancy struct {
	sessionDue time.Duration
	backoffs   uint8
	// route is set if the client left because its id now belongs to this other route.
	route string
}

func (e *Engine) spawn(p *population, id int64, due time.Duration) {
	if len(p.vacancies) > 0 && p.vacancies[0].route != "" {
		id = p.nextIDOnRoute(p.vacancies[0].route, id)
	}
	c := e.newClient(p, id, due)
	c.sessionDue = p.firstSessionDue(id, due)
	if len(p.vacancies) > 0 {
		c.sessionDue, c.backoffs, c.replacement = p.vacancies[0].sessionDue, p.vacancies[0].backoffs, true
		p.vacancies = p.vacancies[1:]
	}
	e.startClient(c)
}

func (e *Engine) newClient(p *population, id int64, due time.Duration) *client {
	e.stepWork++
	e.lastClientHandle++
	p.nextID = max(p.nextID, id+1)
	if p.arrivals != nil {
		id += p.run.idShift
	}
	c := &client{population: p, id: id, handle: e.lastClientHandle, seed: expr.Mix(p.seed, uint64(id)), phase: starting}
	c.main = task{client: c, script: p.script.forClient(id), due: due}
	c.main.owner = &c.main
	p.lineage.size++
	p.staying.add(c)
	p.reserveSession(c)
	if p.cache != nil {
		c.item = e.takeItem(p.cache)
	}

	if area := p.script.Area; area != nil {
		draws := expr.Mix(c.seed, saltOrigin)
		c.lat, c.lon = area.Point(func() float64 {
			draws = expr.Mix(draws, saltOrigin)
			return expr.UnitFloat(draws)
		})
	}
	return c
}

func (e *Engine) startClient(c *client) {
	if err := e.initState(c); err != nil {
		e.noteEvalFailure(c, exprFailure(err))
		e.failStart(c, err.Error())
		return
	}
	e.runHook(&c.main, "on_start", c.main.script.Client.OnStart)
}

func (e *Engine) runHook(t *task, name string, hook *program.Behavior) {
	if hook != nil {
		e.observe(t, Event{Kind: Entered, Name: name})
	}
	e.runBehavior(t, hook)
}

func (e *Engine) initState(c *client) (err error) {
	initial := c.main.script.Client.Initial
	if sh := c.population.sharedClient; sh == nil {
		c.state = make([]value.Value, len(initial))
	} else {
		c.state = sh.state
		if sh.up {
			return nil
		}
	}
	env := e.taskEnv(&c.main)
	for slot, x := range initial {
		if c.state[slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) nextPhase(c *client, failure string) {
	switch c.phase {
	case restoring:
		e.afterCheck(c, failure)
	case starting:
		if failure != "" {
			e.failStart(c, failure)
			return
		}
		c.population.active++
		c.population.sessions.Clients++
		e.syncBackgrounds(c)
		if sh := c.population.sharedClient; sh != nil && c.departure == nil {
			c.phase, c.backoffs = betweenSessions, 0
			e.markSharedUp(sh)
			return
		}
		if c.population.probe != nil {
			c.phase = betweenSessions
			return
		}
		if c.replacement {
			c.countMissedSessions(c.sessionDue, c.main.due)
		}
		e.awaitSession(c, 0)
	case inSession:
		e.endSession(c, failure)
	default:
		e.removeAndReplace(c)
	}
}

func (e *Engine) failStart(c *client, failure string) {
	p := c.population
	p.sessions.FailedStarts++
	e.observe(&c.main, Event{Kind: FailedToStart, Error: failure})
	if sh := p.sharedClient; sh != nil {
		sh.failures, sh.failureCause = sh.failures+1, cmp.Or(sh.failureCause, failure)
	}
	if p.script.Model == program.Open {
		c.hasReservedSession = false
		p.sessions.Started++
		p.sessions.Failed++
		p.sessions.RecordFailure("on_start: " + failure)
	}
	if p.script.Model == program.Open || c.departure != nil {
		e.removeClient(c)
		return
	}
	c.phase = backingOff
	at := e.now + e.nextBackoff(c)
	e.timers.set(&c.main.timer, at)
	c.main.countBackoff(e.now, at)
}

// nextBackoff counts a failure, and returns the pause that must follow it.
func (e *Engine) nextBackoff(c *client) time.Duration {
	pause := backoff(firstBackoff, state.MaxBackoff, int(c.backoffs), e.taskEnv(&c.main))
	c.backoffs = min(c.backoffs+1, 16) // the pause is at its maximum long before
	return pause
}

// removeAndReplace removes a client, and records a vacancy if another is to replace it.
func (e *Engine) removeAndReplace(c *client) {
	if p := c.population; c.departure == nil && (c.needsReplacement || c.phase == backingOff) {
		vacant := vacancy{sessionDue: c.sessionDue, backoffs: c.backoffs}
		if s := p.script.forClient(c.id); !s.sameRoute(c.main.script) {
			vacant.route = s.route
		}
		p.vacancies = append(p.vacancies, vacant)
	}
	e.removeClient(c)
}

// retire asks a client to leave once its session is over, and within grace.
func (e *Engine) retire(c *client) {
	p := c.population
	p.staying.remove(c)
	p.leaving.add(c)
	c.departure = &departure{client: c, began: e.now}
	c.departure.owner = c.departure
	e.timers.set(&c.departure.timer, addClamped(e.now, p.run.grace))
	switch c.phase {
	case backingOff:
		e.removeClient(c)
	case betweenSessions:
		e.stopClient(c)
	}
}

func (d *departure) wake(e *Engine, _ time.Duration) {
	c := d.client
	if e.awaitsLateAnswer(c) {
		e.timers.set(&d.timer, e.now+recheckInterval)
		return
	}
	if d.graceOver || c.phase <= starting {
		e.markCutoffs(c)
		e.interrupt(c)
		e.removeClient(c)
		return
	}
	d.graceOver = true
	e.timers.set(&d.timer, e.now+onStopTimeout)
	if c.phase != stopping {
		e.markCutoffs(c)
		e.interrupt(c)
		e.stopClient(c)
	}
}

// stopClient ends a client's background work and runs on_stop. If a background tick runs, endPoll calls it again.
func (e *Engine) stopClient(c *client) {
	t := &c.main
	e.timers.stop(&t.timer)
	e.cutOffHeldStreams(c)
	c.phase = awaitingPolls
	idle := e.stopBackgrounds(c)
	if !idle {
		return
	}
	c.phase = stopping
	if s := c.population.script.forClient(c.id); s.sameRoute(t.script) {
		t.script = s
	}
	t.resumeAt(e.now)
	e.runHook(t, "on_stop", t.script.Client.OnStop)
}

func (e *Engine) interrupt(c *client) {
	e.interruptSession(c)
	idle := e.stopBackgrounds(c)
	if !idle {
		for _, t := range c.background.polls {
			e.abortTask(t)
		}
		c.background.polls = nil
	}
}

// interruptSession aborts a client's main task, and leaves its background work alone.
func (e *Engine) interruptSession(c *client) {
	sessions := c.population.sessions
	if c.phase == starting && c.population.script.Model == program.Open {
		c.hasReservedSession = false
		sessions.Started++
		sessions.Interrupted++
	} else if c.phase == inSession {
		sessions.Interrupted++
	}
	e.abortTask(&c.main)
}

func (e *Engine) removeClient(c *client) {
	p := c.population
	e.timers.stop(&c.main.timer)
	if c.departure == nil {
		p.staying.remove(c)
	} else {
		p.leaving.remove(c)
		e.timers.stop(&c.departure.timer)
		if c.departure.transferred {
			p.transferredClients--
			p.run.sampleDue = p.run.sampleDue || p.transferredClients == 0
		}
	}
	if c.phase > backingOff {
		p.active--
	}
	if c.hasReservedSession {
		p.admittedSessions--
	}
	c.phase = removed
	e.giveBackItem(c)
	p.lineage.size--
	for _, provider := range p.run.providers {
		b := e.batch(provider)
		b.EndedClients = append(b.EndedClients, c.handle)
	}
	e.scheduleResize(p.current)
	if p.script.simulation.Limits.MaxClients > 0 {
		for _, other := range p.run.populations {
			e.scheduleResize(other)
		}
	}
}
