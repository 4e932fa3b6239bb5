package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// maxPolls is how many ticks of one background block may be out for a client.
const maxPolls = 4

// polling is a client's background work.
type polling struct {
	tickers []*ticker
	polls   []*task
	// clock orders a client's polls and its behavior's writes. written holds, for
	// each state slot, the place in that order of the value that it has.
	clock   uint64
	written []uint64
}

// ticker keeps one background block of one client on its schedule.
type ticker struct {
	timer
	client *client
	spec   *program.Background
	ticks  uint64
	// opened is when its last poll began.
	opened  time.Duration
	stopped bool
	out     int
	// setbacks counts, for a held stream, the times in a row that it did not last.
	setbacks int
}

// syncBackgrounds gives a client the background blocks of its script. One that
// it has already keeps its schedule.
func (e *Engine) syncBackgrounds(c *client) {
	specs := c.main.script.Client.Backgrounds
	if c.polling == nil {
		if len(specs) == 0 {
			return
		}
		c.polling = &polling{written: make([]uint64, len(c.state))}
	}
	old := c.polling.tickers
	c.polling.tickers = make([]*ticker, len(specs))
	for i, spec := range specs {
		if at := slices.IndexFunc(old, func(k *ticker) bool { return k.spec.Name == spec.Name }); at >= 0 {
			c.polling.tickers[i], old[at].spec = old[at], spec
			old = slices.Delete(old, at, at+1)
			continue
		}
		k := &ticker{client: c, spec: spec}
		k.owner, c.polling.tickers[i] = k, k
		e.schedule(k, k.poll(e.now))
	}
	for _, k := range old {
		e.stopTicker(k)
	}
	for _, k := range c.polling.tickers {
		if k.out == 0 && k.place == 0 { // new and held, or it has just stopped being held
			e.timers.set(&k.timer, e.now)
		}
	}
}

// stopTicker starts no more of a ticker's polls, and closes the stream that it holds.
func (e *Engine) stopTicker(k *ticker) {
	e.timers.stop(&k.timer)
	k.stopped = true
	for _, t := range k.client.polling.polls {
		if t.ticker == k {
			e.closeHeld(t)
		}
	}
}

// poll makes the task of the next tick. Its turns are its own, so that the
// timing of polls does not change the behavior's draws.
func (k *ticker) poll(due time.Duration) *task {
	k.ticks++
	turn := expr.Mix(expr.Mix(drawBackground, expr.Hash(k.spec.Name)), k.ticks)
	t := &task{client: k.client, script: k.client.main.script, ticker: k, due: due, turn: turn}
	t.owner = t
	return t
}

// schedule sets the tick after t's. Ticks that simload was too late for are
// missed, never made up in a burst.
func (e *Engine) schedule(k *ticker, t *task) {
	if k.spec.Every == nil {
		return
	}
	sessions := k.client.population.sessions
	every, err := k.spec.Every.Duration(e.enter(t))
	if err != nil {
		sessions.RecordFailure(err.Error())
		sessions.MissedTicks++
		every = time.Second
	}
	every = max(every, time.Millisecond)
	missed := (e.now - t.due) / every
	sessions.MissedTicks += int64(missed)
	e.timers.set(&k.timer, later(t.due, (missed+1)*every))
}

func (k *ticker) wake(e *Engine, at time.Duration) {
	t := k.poll(at)
	e.schedule(k, t)
	if k.out == maxPolls {
		k.client.population.sessions.MissedTicks++
		return
	}
	if k.spec.Every != nil {
		k.client.population.sessions.Ticks++
	}
	k.out, k.opened = k.out+1, e.now
	k.client.polling.polls = append(k.client.polling.polls, t)
	e.play(t, k.spec.Do)
}

func (e *Engine) endPoll(t *task) {
	c := t.client
	t.ticker.out--
	c.polling.polls = slices.DeleteFunc(c.polling.polls, func(other *task) bool { return other == t })
	if k := t.ticker; !k.stopped && k.out == 0 && k.place == 0 {
		e.reopen(k, t)
	}
	if c.phase == settling {
		e.leave(c)
	}
}

// reopen holds a stream again after a pause, which grows while streams do not last.
func (e *Engine) reopen(k *ticker, t *task) {
	if e.now-k.opened > state.MaxBackoff {
		k.setbacks = 0
	}
	e.timers.set(&k.timer, e.now+backoff(firstBackoff, state.MaxBackoff, k.setbacks, e.enter(t)))
	k.setbacks++
}

// stopBackgrounds starts no more polls, and reports whether none is still out.
func (e *Engine) stopBackgrounds(c *client) bool {
	if c.polling == nil {
		return true
	}
	for _, k := range c.polling.tickers {
		e.stopTicker(k)
	}
	return len(c.polling.polls) == 0
}

func (e *Engine) abortPolls(c *client) {
	if e.stopBackgrounds(c) {
		return
	}
	for _, t := range c.polling.polls {
		e.abort(t)
	}
	c.polling.polls = nil
}

// stamp returns the next place in the order of a client's writes.
func (p *polling) stamp() uint64 {
	if p == nil {
		return 0
	}
	p.clock++
	return p.clock
}

// claim reports whether a write with this stamp is newer than the slot's value,
// and if so records it. A behavior stamps a write as it makes it, and so always
// wins; a poll is stamped when it is sent, so a slow one cannot undo newer state.
func (p *polling) claim(slot int, stamp uint64) bool {
	if p == nil {
		return true
	}
	if stamp < p.written[slot] {
		return false
	}
	p.written[slot] = stamp
	return true
}
