package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/writeorder"
	"github.com/simload/simload/internal/state"
)

// maxPolls is how many ticks of one background block may be in flight for a client.
const maxPolls = 4

// backgroundState is the state of a client's background blocks. A poll is the task that runs one tick of a block.
type backgroundState struct {
	tickers []*ticker
	polls   []*task
}

func (c *client) polls() []*task {
	if c.background == nil {
		return nil
	}
	return c.background.polls
}

// ticker keeps one background block of one client on its schedule.
type ticker struct {
	workerTimer
	client     *client
	spec       *program.Background
	ticks      uint64
	lastPollAt time.Duration
	stopped    bool
	inFlight   int
	// backoffs counts how many times in a row the stream that the block holds open ended early.
	backoffs int
}

// syncBackgrounds gives a client the background blocks of its script. A block that it already has keeps its schedule.
func (w *Worker) syncBackgrounds(c *client) {
	specs := c.main.script.Client.Backgrounds
	if c.background == nil {
		if len(specs) == 0 {
			return
		}
		c.background, c.writes = new(backgroundState), writeorder.New(len(c.state))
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
		k.Owner, c.background.tickers[i] = k, k
		w.scheduleTick(k, k.newPoll(w.now))
	}
	for _, k := range old {
		w.stopTicker(k)
	}
	for _, k := range c.background.tickers {
		if k.inFlight == 0 && !k.Armed() { // a new held stream, or a block that has just stopped being one
			w.timers.Set(&k.workerTimer, w.now)
		}
	}
}

// stopTicker starts no more of a ticker's polls, and closes any stream that they hold open.
func (w *Worker) stopTicker(k *ticker) {
	w.timers.Stop(&k.workerTimer)
	k.stopped = true
	for _, t := range k.client.background.polls {
		if t.ticker == k {
			w.closeHeldStreams(t)
		}
	}
	w.recheckTakes(k.client)
}

// newPoll returns the task of the next tick. Its random numbers are its own, so poll timing cannot change a session's.
func (k *ticker) newPoll(due time.Duration) *task {
	k.ticks++
	draw := choice.TickDraw(k.spec.Name, k.ticks)
	poll := &struct {
		task     task
		progress progress
	}{progress: progress{ticker: k}}
	t := &poll.task
	*t = task{client: k.client, script: k.client.main.script, due: due, draw: draw, progress: &poll.progress}
	t.Owner = t
	return t
}

// scheduleTick schedules the tick after t's. Ticks that simload was too late for are missed, never sent in a burst.
func (w *Worker) scheduleTick(k *ticker, t *task) {
	if k.spec.Every == nil {
		return
	}
	sessions := k.client.sessions()
	interval, err := k.spec.Every.Duration(w.taskEnv(t))
	if err != nil {
		sessions.RecordFailure(err.Error())
		sessions.MissedTicks++
		interval = time.Second
	}
	interval = max(interval, time.Millisecond)
	missed := (w.now - t.due) / interval
	sessions.MissedTicks += int64(missed)
	w.timers.Set(&k.workerTimer, traffic.Later(t.due, (missed+1)*interval))
}

func (k *ticker) wake(w *Worker, at time.Duration) {
	t := k.newPoll(at)
	w.scheduleTick(k, t)
	awaitsValues := func(poll *task) bool { return poll.ticker == k && poll.awaitsValues() }
	if k.inFlight > 0 && slices.ContainsFunc(k.client.polls(), awaitsValues) {
		return // this tick would only wait too, so it is not missed
	}
	if k.inFlight == maxPolls {
		k.client.sessions().MissedTicks++
		return
	}
	if k.spec.Every != nil {
		k.client.sessions().Ticks++
	}
	k.inFlight++
	k.lastPollAt = w.now
	k.client.background.polls = append(k.client.background.polls, t)
	w.runBehavior(t, k.spec.Do, k.spec.Name)
}

func (w *Worker) endPoll(t *task) {
	c := t.client
	t.ticker.inFlight--
	c.background.polls = slices.DeleteFunc(c.background.polls, func(other *task) bool { return other == t })
	if k := t.ticker; !k.stopped && k.inFlight == 0 && !k.Armed() {
		w.scheduleReopen(k, t)
	}
	if c.phase == awaitingPolls {
		w.stopClient(c)
	}
	w.offerClient(c) // its main task may never reach another step
}

// scheduleReopen reopens a held stream after a pause, which grows while streams end early.
func (w *Worker) scheduleReopen(k *ticker, t *task) {
	if w.now-k.lastPollAt > state.MaxBackoff {
		k.backoffs = 0
	}
	w.timers.Set(&k.workerTimer, w.now+choice.Backoff(firstBackoff, state.MaxBackoff, k.backoffs, w.taskEnv(t)))
	k.backoffs++
}

// stopBackgrounds starts no more polls, and reports whether none is in flight.
func (w *Worker) stopBackgrounds(c *client) bool {
	if c.background == nil {
		return true
	}
	for _, k := range c.background.tickers {
		w.stopTicker(k)
	}
	return len(c.background.polls) == 0
}
