package engine

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// maxInstantSteps is how many steps a task may take without sending or waiting.
const maxInstantSteps = 10_000

// stage is the part of a step that a task does next.
type stage uint8

const (
	inDo stage = iota
	beforeWait
	waiting
	beforeThink
	beforeExit
)

// frame is a task's position in one behavior.
type frame struct {
	behavior *boundBehavior
	// began is when the behavior was due to begin. idle is the task's idle time at that point.
	began, idle time.Duration
	step        *program.Step
	entry       int32
	stage       stage
}

func (e *Engine) goTo(t *task, step *program.Step) {
	t.step, t.entry, t.stage = step, 0, inDo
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
	// queueTime is how long it waited for room before due. Its next attempt adds that to its latency.
	queueTime time.Duration
	// idle is all the time that it has spent thinking and waiting.
	idle time.Duration
	// draw numbers the task's random draws.
	draw uint64
	// invocations is a linked list of the unfinished invocations of the step's current do entry.
	invocations *invocation
	// failure is why the current step has failed, if it has.
	failure string
	// busy is set once the session has sent or waited. unreachable is set if its last call could not connect.
	busy, unreachable bool
	advancing         bool
}

// resumeAt records the time at which what the task was waiting for came.
func (t *task) resumeAt(at time.Duration) { t.due, t.queueTime = at, 0 }

// taskEnv points the engine's only expression environment at a task.
func (e *Engine) taskEnv(t *task) *expr.Env {
	c, env := t.client, &e.env
	env.State, env.Params, env.Shared = c.state, t.script.params, t.script.shared
	env.Seed, env.Draw, env.Nonce = c.seed, t.draw, c.population.run.nonce
	env.Self = expr.Identity{
		ID: c.id, Session: c.session, Population: t.script.Name, Run: c.population.run.id,
		HasOrigin: t.script.Area != nil, Lat: c.lat, Lon: c.lon,
	}
	if c.item != nil {
		env.Self.Item = c.item.row
	}
	if c.behavior != nil {
		env.Self.Behavior = c.behavior.Name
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
	t.frame = frame{behavior: t.script.bind(b), began: t.due - t.queueTime, idle: t.idle}
	t.countEdge(0)
	e.goTo(t, b.Steps[0])
}

// exitBehavior records the times of the behavior that a task has finished, and returns to its caller if it has one.
func (e *Engine) exitBehavior(t *task, failed bool) (returned bool) {
	if b := t.behavior.record; b != nil {
		took := e.now - t.began
		b.Count++
		if failed {
			b.Failed++
		}
		b.Duration.Record(took)
		b.Active.Record(max(took-(t.idle-t.frame.idle), 0))
	}
	last := len(t.callers) - 1
	if last >= 0 {
		t.frame, t.callers = t.callers[last], t.callers[:last]
	}
	return last >= 0
}

// failTask ends a task whose own expression has failed, which no on_failure catches.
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
	t.idle, t.due = t.idle+at-t.due, at
	switch {
	case t.step != nil:
		if t.stage == waiting {
			e.timeOut(t)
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
			t.busy = false
		} else {
			err = e.runStage(t)
		}
		if err != nil {
			e.failTask(t, err)
		}
	}
	t.advancing = false
}
