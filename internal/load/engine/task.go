package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// maxInstantSteps is how many steps a task may take without sending or waiting.
const maxInstantSteps = 10_000

// stepStage is the part of a step that a task does next.
type stepStage uint8

const (
	inDo stepStage = iota
	beforeWait
	waiting
	beforeThink
	beforeExit
)

// frame is a task's position in one behavior. A call of another behavior pushes a new frame.
type frame struct {
	behavior *boundBehavior
	// began is when the behavior was due to begin.
	began, idleTimeAtStart time.Duration
	step                   *program.Step
	doIndex                int32
	stage                  stepStage
}

func (e *Engine) goTo(t *task, step *program.Step) {
	t.step, t.doIndex, t.stage = step, 0, inDo
	if e.observes(t.client) && t.behavior.Name != "" {
		e.observe(t, Event{Kind: Entered, Name: t.behavior.Name + "." + step.Name})
	}
}

// task is a thread of control of a client: its main one, or one tick of a background block.
type task struct {
	timer
	client *client
	script *script
	// ticker is nil for the main task.
	ticker *ticker
	// frame has no step when the task is not in a behavior.
	frame
	callers []frame
	// due is when the task should have done what it does next. Latency counts from here, so that lateness shows in it.
	due time.Duration
	// queueTime is how long the task waited for max_clients before due. It adds to the next attempt's latency.
	queueTime time.Duration
	// idleTime is all the time that the task has spent thinking and waiting.
	idleTime time.Duration
	// draw counts the task's random choices, and seeds the next one.
	draw uint64
	// invocations is a linked list of the unfinished invocations of the step's current `do` entry.
	invocations *invocation
	// failure is why the current step has failed, if it has.
	failure string
	// hasSentOrWaited covers the current session. unreachable is set if the last call could not connect.
	hasSentOrWaited, unreachable bool
	advancing                    bool
}

// resumeAt records when the task's wait ended.
func (t *task) resumeAt(at time.Duration) { t.due, t.queueTime = at, 0 }

// taskEnv points the engine's only expression environment at a task.
func (e *Engine) taskEnv(t *task) *expr.Env {
	c, env := t.client, &e.env
	env.State, env.Params, env.Shared = c.state, t.script.params, t.script.shared
	env.Seed, env.Draw, env.Nonce = c.seed, t.draw, c.population.run.nonce
	self := &env.Self // set in place, which is faster than copying a new one
	self.ID, self.Session, self.Population, self.Run = c.id, c.session, t.script.Name, c.population.run.id
	self.HasOrigin, self.Lat, self.Lon = t.script.Area != nil, c.lat, c.lon
	self.Item, self.Behavior = value.Value{}, ""
	if c.item != nil {
		self.Item = c.item.row
	}
	if c.behavior != nil {
		self.Behavior = c.behavior.Name
	}
	return env
}

// runBehavior starts a task on a behavior. A nil behavior finishes at once.
func (e *Engine) runBehavior(t *task, b *program.Behavior) {
	if b == nil {
		e.finishTask(t, "")
		return
	}
	e.enterBehavior(t, b)
	e.advance(t)
}

func (e *Engine) enterBehavior(t *task, b *program.Behavior) {
	t.frame = frame{behavior: t.script.bind(b), began: t.due - t.queueTime, idleTimeAtStart: t.idleTime}
	t.countEdge(0)
	e.goTo(t, b.Steps[0])
}

// exitBehavior records the times of the behavior that a task has finished, and returns to its caller if it has one.
func (e *Engine) exitBehavior(t *task, failed bool) (hasCaller bool) {
	if b := t.behavior.record; b != nil {
		took := e.now - t.began
		b.Count++
		if failed {
			b.Failed++
		}
		b.Duration.Record(took)
		b.Active.Record(max(took-(t.idleTime-t.idleTimeAtStart), 0))
	}
	last := len(t.callers) - 1
	if last >= 0 {
		t.frame, t.callers = t.callers[last], t.callers[:last]
	}
	return last >= 0
}

// failTask ends a task after an error in one of a step's expressions. No on_failure catches such an error.
func (e *Engine) failTask(t *task, err error) {
	e.noteEvalFailure(t.client, exprFailure(err))
	for more := true; more; {
		t.countExit(program.ExitUncaught)
		more = e.exitBehavior(t, true)
	}
	e.finishTask(t, err.Error())
}

func (e *Engine) finishTask(t *task, failure string) {
	t.frame, t.callers, t.failure = frame{}, t.callers[:0], ""
	if t.ticker != nil {
		e.endPoll(t)
	} else {
		e.nextPhase(t.client, failure)
	}
}

// abortTask stops a task at once, and cancels its calls. Each is counted when its reply comes.
func (e *Engine) abortTask(t *task) {
	e.timers.stop(&t.timer)
	for t.invocations != nil {
		for _, id := range t.invocations.calls {
			e.cancelCall(e.calls.find(id))
		}
		e.detach(t.invocations)
	}
	t.frame, t.callers, t.failure = frame{}, t.callers[:0], ""
}

func (t *task) wake(e *Engine, at time.Duration) {
	t.idleTime, t.due = t.idleTime+at-t.due, at
	switch {
	case t.step != nil:
		if t.stage == waiting {
			e.timeOutWait(t)
		}
		e.advance(t)
	case t.client.phase == restoring:
		e.beginCheck(t.client)
	case t.client.phase == backingOff:
		e.removeAndReplace(t.client)
	default:
		e.beginSession(t.client)
	}
}

// advance runs a task until it has to wait for a reply, a condition or a time. When one session ends and the next
// begins, it carries on in the same loop rather than on a deeper stack.
func (e *Engine) advance(t *task) {
	if t.advancing {
		return
	}
	t.advancing = true
	for moves := 0; t.step != nil && t.invocations == nil && !t.armed() && t.stage != waiting; moves++ {
		var err error
		if moves > maxInstantSteps*int(beforeExit+1) {
			err, moves = fmt.Errorf("step %q is in a loop that neither acts nor lets time pass", t.step.Name), 0
			t.hasSentOrWaited = false
		} else {
			err = e.runStage(t)
		}
		if err != nil {
			e.failTask(t, err)
		}
	}
	t.advancing = false
}

// maxPolls is how many ticks of one background block may be in flight for a client.
const maxPolls = 4

// backgroundState is the state of a client's background blocks. A poll is the task that runs one tick of a block.
type backgroundState struct {
	tickers []*ticker
	polls   []*task
	// clock is a logical clock that orders the writes of a client's polls and behavior. slotStamps holds the stamp of each
	// state slot's current value.
	clock      uint64
	slotStamps []uint64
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
func (e *Engine) syncBackgrounds(c *client) {
	specs := c.main.script.Client.Backgrounds
	if c.background == nil {
		if len(specs) == 0 {
			return
		}
		c.background = &backgroundState{slotStamps: make([]uint64, len(c.state))}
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

// stopTicker starts no more of a ticker's polls, and closes any stream that they hold open.
func (e *Engine) stopTicker(k *ticker) {
	e.timers.stop(&k.timer)
	k.stopped = true
	for _, t := range k.client.background.polls {
		if t.ticker == k {
			e.closeHeldStreams(t)
		}
	}
}

// newPoll returns the task of the next tick. Its random numbers are its own, so poll timing cannot change a session's.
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
	interval, err := k.spec.Every.Duration(e.taskEnv(t))
	if err != nil {
		sessions.RecordFailure(err.Error())
		sessions.MissedTicks++
		interval = time.Second
	}
	interval = max(interval, time.Millisecond)
	missed := (e.now - t.due) / interval
	sessions.MissedTicks += int64(missed)
	e.timers.set(&k.timer, addClamped(t.due, (missed+1)*interval))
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
	k.lastPollAt = e.now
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
	if e.now-k.lastPollAt > state.MaxBackoff {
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
	if stamp < b.slotStamps[slot] {
		return false
	}
	b.slotStamps[slot] = stamp
	return true
}
