package engine

import (
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/value"
)

const (
	// stopAllowance is how long on_stop may take once grace is over. With the
	// time to collect last replies, it keeps a drain within grace plus a minute.
	stopAllowance = 45 * time.Second

	// idleRest follows a session that neither sent nor waited, which would
	// otherwise repeat for ever within one instant.
	idleRest = time.Millisecond

	// A client whose on_start failed is replaced, and one that could not reach
	// the target starts its next session, after a pause that doubles.
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 3 * time.Second
)

// What a draw that no expression asked for is about. Each keeps its draws apart
// from the others of the same turn.
const (
	drawOrigin uint64 = iota + 1
	drawBehavior
	drawBranch
	drawPercent
	drawJitter
	drawBackground
)

type phase uint8

const (
	starting   phase = iota // in on_start
	backingOff              // on_start failed; holding the place of its replacement
	resting                 // between sessions
	inSession
	settling // waiting for its last polls
	stopping // in on_stop
	gone
)

// client is one simulated device. It is a record, not a goroutine: main holds
// its place in on_start, a session or on_stop.
type client struct {
	main          task
	population    *population
	before, after *client
	id            int64
	// number names the client to providers.
	number   uint64
	seed     uint64
	session  int64
	behavior *compile.Behavior
	lat, lon float64
	state    []value.Value
	// polling is nil for a client that has no background blocks.
	polling *polling
	// departure is set once the client has been asked to leave.
	departure *departure
	phase     phase
	// setbacks counts failures in a row that call for a back-off.
	setbacks uint8
}

// departure holds a leaving client to its grace, then to its stopAllowance.
type departure struct {
	timer
	client    *client
	graceOver bool
}

func (e *Engine) spawn(p *population, id int64, due time.Duration, setbacks uint8) {
	e.work++
	e.clients++
	c := &client{population: p, id: id, number: e.clients, seed: expr.Mix(p.seed, uint64(id)), setbacks: setbacks}
	c.main = task{client: c, script: p.script, due: due}
	c.main.owner = &c.main
	p.nextID = max(p.nextID, id+1)
	p.roster.size++
	p.staying.add(c)

	if area := p.script.Area; area != nil {
		draws := expr.Mix(c.seed, drawOrigin)
		c.lat, c.lon = area.Point(func() float64 {
			draws = expr.Mix(draws, drawOrigin)
			return expr.Unit(draws)
		})
	}
	if err := e.initState(c); err != nil {
		e.failStart(c, err.Error())
		return
	}
	e.play(&c.main, p.script.Client.OnStart)
}

func (e *Engine) initState(c *client) (err error) {
	initial := c.main.script.Client.Initial
	c.state = make([]value.Value, len(initial))
	env := e.enter(&c.main)
	for slot, x := range initial {
		if c.state[slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	return nil
}

// carryOn moves a client on in its life when its main task has run out.
func (e *Engine) carryOn(c *client, failure string) {
	switch c.phase {
	case starting:
		if failure != "" {
			e.failStart(c, failure)
			return
		}
		c.population.active++
		c.phase, c.setbacks = resting, 0
		e.syncBackgrounds(c)
		e.beginSession(c)
	case inSession:
		e.endSession(c, failure)
	default:
		e.remove(c)
	}
}

func (e *Engine) failStart(c *client, failure string) {
	p := c.population
	p.sessions.FailedStarts++
	if p.script.Model == compile.Open {
		p.sessions.Started++
		p.sessions.Failed++
		p.sessions.Failure("on_start: " + failure)
	}
	if p.script.Model == compile.Open || c.departure != nil {
		e.remove(c)
		return
	}
	c.phase = backingOff
	e.timers.set(&c.main.timer, e.now+c.backoff())
}

// backoff counts a setback, and returns between half and all of the pause for it.
func (c *client) backoff() time.Duration {
	pause := min(firstBackoff<<c.setbacks, longestBackoff)
	if pause < longestBackoff {
		c.setbacks++
	}
	return time.Duration(float64(pause) * (1 + c.main.draw(drawJitter)) / 2)
}

func (e *Engine) replace(c *client) {
	p := c.population
	e.remove(c)
	if e.now < p.end {
		e.spawn(p, p.run.share.Next(p.nextID), e.now, c.setbacks)
	}
}

func (e *Engine) beginSession(c *client) {
	p, t := c.population, &c.main
	// An arrival is owed its one session, even when it came at the very end.
	if p.script.Model == compile.Closed && (c.departure != nil || e.now >= p.end) {
		e.leave(c)
		return
	}
	if t.script != p.script {
		t.script = p.script
		e.syncBackgrounds(c)
	}
	t.turn++
	t.busy, t.unreachable = false, false
	c.phase, c.behavior = inSession, t.script.behavior(t.draw(drawBehavior))
	p.sessions.Started++
	p.sessions.StartDelay.Record(e.now - t.due)
	e.play(t, c.behavior)
}

func (e *Engine) endSession(c *client, failure string) {
	p, t := c.population, &c.main
	if failure == "" {
		p.sessions.Completed++
	} else {
		p.sessions.Failed++
		p.sessions.Failure(failure)
	}
	c.phase = resting
	switch {
	case p.script.Model == compile.Open || c.departure != nil:
		e.leave(c)
		return
	case t.unreachable:
		e.timers.set(&t.timer, e.now+c.backoff())
	case !t.busy:
		e.timers.set(&t.timer, e.now+idleRest)
	default:
		c.setbacks = 0
		c.session++
		e.beginSession(c)
		return
	}
	c.session++
}

// retire asks a client to leave once its session is over, and within grace.
func (e *Engine) retire(c *client) {
	p := c.population
	p.staying.remove(c)
	p.leaving.add(c)
	c.departure = &departure{client: c}
	c.departure.owner = c.departure
	e.timers.set(&c.departure.timer, later(e.now, p.run.grace))
	switch c.phase {
	case backingOff:
		e.remove(c)
	case resting:
		e.leave(c)
	}
}

func (d *departure) wake(e *Engine, _ time.Duration) {
	c := d.client
	if d.graceOver || c.phase == starting {
		e.interrupt(c)
		e.remove(c)
		return
	}
	d.graceOver = true
	e.timers.set(&d.timer, e.now+stopAllowance)
	if c.phase != stopping {
		e.interrupt(c)
		e.leave(c)
	}
}

// leave ends a client's background work and then runs on_stop.
func (e *Engine) leave(c *client) {
	t := &c.main
	e.timers.stop(&t.timer)
	if c.phase = settling; !e.stopBackgrounds(c) {
		return
	}
	c.phase = stopping
	t.script, t.due = c.population.script, e.now
	e.play(t, t.script.Client.OnStop)
}

// interrupt cuts short whatever a client is doing.
func (e *Engine) interrupt(c *client) {
	sessions := c.population.sessions
	if c.phase == starting && c.population.script.Model == compile.Open {
		sessions.Started++
		sessions.Interrupted++
	} else if c.phase == inSession {
		sessions.Interrupted++
	}
	e.abort(&c.main)
	e.abortPolls(c)
}

func (e *Engine) remove(c *client) {
	p := c.population
	e.timers.stop(&c.main.timer)
	if c.departure == nil {
		p.staying.remove(c)
	} else {
		p.leaving.remove(c)
		e.timers.stop(&c.departure.timer)
	}
	if c.phase > backingOff {
		p.active--
	}
	c.phase = gone
	p.roster.size--
	for _, provider := range p.run.providers {
		b := e.batch(provider)
		b.EndedClients = append(b.EndedClients, c.number)
	}
	e.refill(p.current)
}
