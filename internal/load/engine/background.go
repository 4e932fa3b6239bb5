package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// maxPolls is how many ticks of one background block may be in flight for a client.
const maxPolls = 4

// backgroundState is the state of a client's background blocks. A poll is the task that runs one tick of a block.
type backgroundState struct {
	tickers []*ticker
	polls   []*task
	// clock is a logical clock that orders the writes of a client's polls and behavior. written holds the stamp of each
	// state slot's current value.
	clock   uint64
	written []uint64
}

func (c *client) polls() []*task {
	if c.background == nil {
		return nil
	}
	return c.background.polls
}

// ticker keeps one background block of one client on its schedule.
type ticker struct {
	timer
	client *client
	spec   *program.Background
	ticks  uint64
	// opened is when the latest poll began.
	opened   time.Duration
	stopped  bool
	inFlight int
	// backoffs counts how many times in a row a held stream ended early.
	backoffs int
}

// syncBackgrounds gives a client the background blocks of its script. A block that it already has keeps its schedule.
func (e *Engine) syncBackgrounds(c *client) {
	specs := c.main.script.Client.Backgrounds
	if c.background == nil {
		if len(specs) == 0 {
			return
		}
		c.background = &backgroundState{written: make([]uint64, len(c.state))}
	}
	old := c.background.tickers
	c.background.tickers = make([]*ticker, len(specs))
	for i, spec := range specs {
		if at := slices.IndexFunc(old, func(k *ticker) bool { return k.spec.Name == spec.Name }); at >= 0 {
			c.background.tickers[i], old[at].spec = old[at], spec
			old = slices.Delete(old, at, at+1)
			continue
		}
		k := &ticker{client: c, spec: spec}
		k.owner, c.background.tickers[i] = k, k
		e.scheduleTick(k, k.newPoll(e.now))
	}
	for _, k := range old {
		e.stopTicker(k)
	}
	for _, k := range c.background.tickers {
		if k.inFlight == 0 && !k.armed() { // a new held stream, or a block that has just stopped being one
			e.timers.set(&k.timer, e.now)
		}
	}
}

// stopTicker starts no more of a ticker's polls, and closes the stream that it holds.
func (e *Engine) stopTicker(k *ticker) {
	e.timers.stop(&k.timer)
	k.stopped = true
	for _, t := range k.client.background.polls {
		if t.ticker == k {
			e.closeHeld(t)
		}
	}
}

// newPoll returns the task of the next tick. It has its own sequence of draws, so that the timing of polls does not
// change the behavior's draws.
func (k *ticker) newPoll(due time.Duration) *task {
	k.ticks++
	draw := expr.Mix(expr.Mix(saltBackground, expr.Hash(k.spec.Name)), k.ticks)
	t := &task{client: k.client, script: k.client.main.script, ticker: k, due: due, draw: draw}
	t.owner = t
	return t
}

// scheduleTick schedules the tick after t's. Ticks that simload was too late for are missed, never sent in a burst.
func (e *Engine) scheduleTick(k *ticker, t *task) {
	if k.spec.Every == nil {
		return
	}
	sessions := k.client.population.sessions
	every, err := k.spec.Every.Duration(e.taskEnv(t))
	if err != nil {
		sessions.RecordFailure(err.Error())
		sessions.MissedTicks++
		every = time.Second
	}
	every = max(every, time.Millisecond)
	missed := (e.now - t.due) / every
	sessions.MissedTicks += int64(missed)
	e.timers.set(&k.timer, addClamped(t.due, (missed+1)*every))
}

func (k *ticker) wake(e *Engine, at time.Duration) {
	t := k.newPoll(at)
	e.scheduleTick(k, t)
	if k.inFlight == maxPolls {
		k.client.population.sessions.MissedTicks++
		return
	}
	if k.spec.Every != nil {
		k.client.population.sessions.Ticks++
	}
	k.inFlight++
	k.opened = e.now
	k.client.background.polls = append(k.client.background.polls, t)
	e.runBehavior(t, k.spec.Do)
}

func (e *Engine) endPoll(t *task) {
	c := t.client
	t.ticker.inFlight--
	c.background.polls = slices.DeleteFunc(c.background.polls, func(other *task) bool { return other == t })
	if k := t.ticker; !k.stopped && k.inFlight == 0 && !k.armed() {
		e.scheduleReopen(k, t)
	}
	if c.phase == awaitingPolls {
		e.stopClient(c)
	}
}

// scheduleReopen reopens a held stream after a pause, which grows while streams end early.
func (e *Engine) scheduleReopen(k *ticker, t *task) {
	if e.now-k.opened > state.MaxBackoff {
		k.backoffs = 0
	}
	e.timers.set(&k.timer, e.now+backoff(firstBackoff, state.MaxBackoff, k.backoffs, e.taskEnv(t)))
	k.backoffs++
}

// stopBackgrounds starts no more polls, and reports whether none is in flight.
func (e *Engine) stopBackgrounds(c *client) bool {
	if c.background == nil {
		return true
	}
	for _, k := range c.background.tickers {
		e.stopTicker(k)
	}
	return len(c.background.polls) == 0
}

// nextStamp advances the logical clock. The receiver may be nil.
func (b *backgroundState) nextStamp() uint64 {
	if b == nil {
		return 0
	}
	b.clock++
	return b.clock
}

// acceptWrite reports whether a write is newer than the slot's value, and if so records its stamp. A behavior's write
// is stamped when made, so it always wins. A poll is stamped when sent, so a slow one cannot overwrite newer state.
func (b *backgroundState) acceptWrite(slot int, stamp uint64) bool {
	if b == nil {
		return true
	}
	if stamp < b.written[slot] {
		return false
	}
	b.written[slot] = stamp
	return true
}
