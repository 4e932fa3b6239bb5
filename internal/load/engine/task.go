package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/load/trace"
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
	// began is when the behavior was due to begin. idleTime is the time that it has spent thinking and waiting.
	began, idleTime time.Duration
	step            *program.Step
	doIndex         int32
	stage           stepStage
}

func (w *Worker) goTo(t *task, step *program.Step) {
	t.step, t.doIndex, t.stage = step, 0, inDo
	if t.trace.Sampled() && t.behavior.Name != "" {
		w.spans.EnterStep(t.trace, t.behavior.Name+"."+step.Name, len(t.callers), w.now)
	}
	if w.observes(t.client) && t.behavior.Name != "" {
		w.observe(t, trace.Event{Kind: trace.Entered, Name: t.behavior.Name + "." + step.Name})
	}
}

// task is a thread of control of a client: its main one, or one tick of a background block.
type task struct {
	workerTimer
	client *client
	script *boundScript
	// frame has no step when the task is not in a behavior.
	frame
	// due is when the task should have done what it does next. Latency counts from here, so that lateness shows in it.
	due time.Duration
	// draw counts the task's random choices, and seeds the next one.
	draw uint64
	*progress
}

// progress is the part of a task that a parked client does without.
type progress struct {
	// ticker is nil for the main task.
	ticker  *ticker
	callers []frame
	// queueTime is how long the task waited for max_clients before due. It adds to the next attempt's latency.
	queueTime time.Duration
	// invocations is a linked list of the unfinished invocations of the step's current `do` entry.
	invocations *invocation
	// failure is why the current step has failed, if it has.
	failure string
	trace   span.Trace
	// hasSentOrWaited covers the current session. unreachable is set if the last call could not connect.
	hasSentOrWaited, unreachable bool
	advancing                    bool
	// lackedValues is set once an action of the current `do` entry has stopped waiting for a queue.
	lackedValues bool
}

// resumeAt records when the task's wait ended.
func (t *task) resumeAt(at time.Duration) { t.due, t.queueTime = at, 0 }

// taskEnv points the worker's only expression environment at a task.
func (w *Worker) taskEnv(t *task) *expr.Env {
	c, env := t.client, &w.env
	env.State, env.Params, env.Shared = c.state, t.script.Params, t.script.Shared
	env.Seed, env.Draw, env.Nonce = c.seed, t.draw, c.population.run.nonce
	self := &env.Self // set in place, which is faster than copying a new one
	self.ID, self.Session, self.Run = c.id, c.session, c.population.run.id
	self.Population = cmp.Or(t.script.LocalName, t.script.Name)
	self.HasOrigin, self.Lat, self.Lon = t.script.Area != nil, c.lat, c.lon
	self.Item, self.Behavior = value.Value{}, ""
	if c.item != nil {
		self.Item = c.item.Row
	}
	if c.behavior != nil {
		self.Behavior = c.behavior.LocalName
	}
	return env
}

// runBehavior starts a task on a behavior, in a trace of the given name. A nil behavior finishes at once.
func (w *Worker) runBehavior(t *task, b *program.Behavior, name string) {
	if b == nil {
		w.finishTask(t, "")
		return
	}
	w.beginTrace(t, name)
	w.enterBehavior(t, b)
	w.advance(t)
}

func (w *Worker) enterBehavior(t *task, b *program.Behavior) {
	t.frame = frame{behavior: t.script.behavior(b), began: t.due - t.queueTime}
	t.countEdge(0)
	w.goTo(t, b.Steps[0])
}

// exitBehavior records the times of the behavior that a task has finished, and returns to its caller if it has one.
func (w *Worker) exitBehavior(t *task, failed bool) (hasCaller bool) {
	if b := t.behavior.record; b != nil {
		took := w.now - t.began
		b.Count++
		if failed {
			b.Failed++
		}
		b.Duration.Record(took)
		b.Active.Record(max(took-t.idleTime, 0))
	}
	last := len(t.callers) - 1
	if last >= 0 {
		t.callers[last].idleTime += t.idleTime
		t.frame, t.callers = t.callers[last], t.callers[:last]
	}
	return last >= 0
}

// failTask ends a task after an error in one of a step's expressions. No on_failure catches such an error.
func (w *Worker) failTask(t *task, err error) {
	w.noteEvalFailure(t.client, attempt.ExprFailure(err))
	for more := true; more; {
		t.countExit(program.ExitUncaught)
		more = w.exitBehavior(t, true)
	}
	w.finishTask(t, err.Error())
}

func (w *Worker) finishTask(t *task, failure string) {
	w.spans.End(&t.trace, failure, false, w.now)
	t.frame, t.callers, t.failure = frame{}, t.callers[:0], ""
	if t.ticker != nil {
		w.endPoll(t)
	} else {
		w.nextPhase(t.client, failure)
	}
}

// abortTask stops a task at once, and cancels its calls. Each is counted when its reply comes.
func (w *Worker) abortTask(t *task) {
	w.spans.End(&t.trace, "", true, w.now)
	w.timers.Stop(&t.workerTimer)
	for t.invocations != nil {
		for _, id := range t.invocations.calls {
			w.cancelCall(w.calls.Find(id))
		}
		w.detach(t.invocations)
	}
	t.frame, t.callers, t.failure, t.lackedValues = frame{}, t.callers[:0], "", false
}

func (t *task) wake(w *Worker, at time.Duration) {
	pauseEnded := t.client.details != noDetails || w.wakeParked(t.client, at)
	if !pauseEnded {
		return
	}
	t.idleTime, t.due = t.idleTime+at-t.due, at
	switch {
	case t.step != nil:
		if t.stage == waiting {
			w.timeOutWait(t)
		}
		w.advance(t)
	case t.client.phase == restoring:
		w.continueRestoration(t.client, t.client.restoration.BeginCheck())
	case t.client.phase == backingOff:
		w.removeAndReplace(t.client)
	default:
		w.beginSession(t.client)
	}
}

// advance runs a task until it has to wait for a reply, a condition or a time. When one session ends and the next
// begins, it carries on in the same loop rather than on a deeper stack.
func (w *Worker) advance(t *task) {
	if t.advancing {
		return
	}
	t.advancing = true
	for moves := 0; t.step != nil && t.invocations == nil && !t.Armed() && t.stage != waiting; moves++ {
		var err error
		if moves > maxInstantSteps*int(beforeExit+1) {
			err, moves = fmt.Errorf("step %q is in a loop that neither acts nor lets time pass", t.step.Name), 0
			t.hasSentOrWaited = false
		} else {
			err = w.runStage(t)
		}
		if err != nil {
			w.failTask(t, err)
		}
	}
	t.advancing = false
}
