package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
)

// invocation is one use of an action by a task, from evaluating `when` to applying `set`. It makes one attempt, and
// more under retry or impatience.
type invocation struct {
	workerTimer
	task *task
	// client is the task's, so that prefetch need not wait for the task.
	client *client
	next   *invocation
	action *boundAction
	// loop is nil unless the action has for_each.
	loop       *loop
	each       expr.Element
	draw       uint64
	parentSpan span.Parent
	let        []value.Value
	// items are the pool items that the invocation has taken so far.
	items []*pool.HeldItem
	// taker is set until the invocation uses the values that it takes from queues.
	taker *queue.Taker
	// staged holds the values of its effects until all have been evaluated.
	staged []value.Value

	// due is when the next attempt should go, queueTime its wait before then, and deadline when it times out.
	due, queueTime, deadline time.Duration
	// readyAt is when the latest attempt was first ready to be sent.
	readyAt, timeout time.Duration
	// calls are the ids of the attempts in flight. firstCall backs them while there is only one.
	calls     []uint64
	firstCall [1]uint64
	// attempts counts all attempts. refreshes counts those made out of impatience since the last retry.
	attempts, retries, refreshes int32
	// waiter is set while the invocation is in one of the engine's queues.
	waiter *waiter
	// queued is set while a limit or a pool holds the invocation up. backingOff is set until a retry is due.
	queued, backingOff bool
	// awaitingItem is set while the invocation is queued for a pool item.
	awaitingItem bool
	// done is set once its task has moved on. Replies may still come, and are counted.
	done bool
}

// loop holds the elements of an action's for_each that have not been started.
type loop struct {
	elements []expr.Element
	draw     uint64
	inFlight int
	filling  bool
}

// invoke skips an action, fails it, or sends it and leaves the task waiting.
func (w *Worker) invoke(t *task, spec *program.Action) {
	t.draw++
	a, env := t.script.action(spec), w.taskEnv(t)
	wanted, err := choice.IsSelected(a.Action, env, false)
	if err == nil && !wanted {
		w.skip(t, a)
		return
	}
	if err == nil && a.ForEach != nil {
		l := &loop{draw: t.draw}
		if l.elements, err = a.ForEach.Elements(env); err == nil {
			w.fillLoop(t, a, l)
			return
		}
	}
	w.startInvocation(w.newInvocation(t, a, t.draw), err)
}

func (w *Worker) skip(t *task, a *boundAction) {
	if a.Action.Provider != nil {
		a.series.Skipped++
	}
	w.observe(t, trace.Event{Kind: trace.Skipped, Name: a.Name})
}

// fillLoop starts elements of a loop until as many are in flight as the action's `parallel` allows.
func (w *Worker) fillLoop(t *task, a *boundAction, l *loop) {
	l.filling = true
	for l.inFlight < a.Parallel && len(l.elements) > 0 && t.failure == "" && !t.lackedValues {
		// An element's draws follow from its index, not from the order of replies.
		l.draw = choice.NextElementDraw(l.draw)
		env, each := w.taskEnv(t), l.elements[0]
		env.Draw, env.EachKey, env.EachValue = l.draw, each.Key, each.Value
		l.elements = l.elements[1:]
		wanted, err := choice.IsSelected(a.Action, env, true)
		if err == nil && !wanted {
			w.skip(t, a)
			continue
		}
		v := w.newInvocation(t, a, l.draw)
		v.loop, v.each = l, each
		l.inFlight++
		w.startInvocation(v, err)
	}
	l.filling = false
}

func (w *Worker) newInvocation(t *task, a *boundAction, draw uint64) *invocation {
	var v *invocation
	if last := len(w.freeInvocations) - 1; last >= 0 {
		v, w.freeInvocations = w.freeInvocations[last], w.freeInvocations[:last]
	} else {
		v = new(invocation)
		v.calls = v.firstCall[:0]
	}
	*v = invocation{
		task: t, client: t.client, next: t.invocations, action: a, draw: draw, due: t.due, queueTime: t.queueTime,
		let: v.let[:0], staged: v.staged[:0], calls: v.calls[:0], parentSpan: t.trace.Parent(),
	}
	v.Owner, t.invocations = v, v
	return v
}

// startInvocation takes an invocation's values and pool items and makes its first attempt, or fails it if err is set.
func (w *Worker) startInvocation(v *invocation, err error) {
	if err == nil {
		hasValues := v.action.TakeValues == nil || w.takeValues(v)
		hasAll := hasValues && w.takeItems(v)
		if !hasAll {
			return
		}
		err = w.evalInvocation(v)
	}
	switch {
	case err != nil:
		w.failUnsent(v, err)
	case v.action.Action.Provider == nil:
		w.runSet(v)
	default:
		w.attempt(v)
	}
}

// evalInvocation evaluates what all attempts of an invocation share: `let` and `timeout`.
func (w *Worker) evalInvocation(v *invocation) (err error) {
	a := v.action
	taken := a.FirstLetSlot()
	v.let = slices.Grow(v.let, taken+len(a.Let))[:taken+len(a.Let)]
	for slot, it := range v.items {
		v.let[slot] = it.Row
	}
	for i := range a.TakeValues {
		v.let[len(v.items)+i] = v.taker.Value(i)
	}
	env := w.invocationEnv(v)
	for slot, x := range a.Let {
		if v.let[taken+slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	v.timeout = traffic.Never
	if a.Timeout != nil {
		v.timeout, err = a.Timeout.Duration(env)
	}
	return err
}

// invocationEnv points the worker's environment at an invocation. Each attempt gets its own random numbers.
func (w *Worker) invocationEnv(v *invocation) *expr.Env {
	env := w.taskEnv(v.task)
	env.Params, env.Shared = v.action.script.Params, v.action.script.Shared
	env.Draw = v.draw + uint64(v.attempts)<<attemptDrawShift
	env.Let, env.EachKey, env.EachValue = v.let, v.each.Key, v.each.Value
	return env
}

// failUnsent counts an invocation whose expressions failed before it could be sent.
func (w *Worker) failUnsent(v *invocation, err error) {
	if v.taker.HasValues() { // the value may be the cause, so no other client gets it
		w.useValues(v)
	}
	f := attempt.ExprFailure(err)
	w.countUnsentFailure(v, f)
	w.observe(v.task, trace.Event{Kind: trace.Acted, Name: v.action.Name, Error: w.describeFailure(v, f)})
	if len(v.calls) == 0 {
		if v.action.Condition != nil {
			w.recordProbe(v, f, "")
		}
		w.finishInvocation(v, f)
	}
}

func (w *Worker) finishInvocation(v *invocation, f attempt.Failure) {
	t, a, l := v.task, v.action, v.loop
	if f.Kind != "" && t.failure == "" {
		t.failure = metrics.ActionFailed(a.Name)
		if s := t.client.population.sharedClient; s != nil {
			s.failureCause = t.failure + ": " + w.describeFailure(v, f)
		} else if r := t.client.restoration; r != nil {
			r.NoteFailure(t.failure+": "+w.describeFailure(v, f), f.Kind, f.Unanswered)
		}
	}
	if r := t.client.restoration; r != nil {
		r.ProviderReason = w.mask(v, r.ProviderReason)
	}
	w.detach(v)
	if f.Kind == "" && len(a.Set) > 0 {
		w.notifyStateChange(t)
	}
	if l != nil {
		l.inFlight--
		if l.filling {
			return
		}
		w.fillLoop(t, a, l)
	}
	w.advance(t)
}

func (w *Worker) detach(v *invocation) {
	link := &v.task.invocations
	for *link != v {
		link = &(*link).next
	}
	*link, v.done = v.next, true
	w.timers.Stop(&v.workerTimer)
	w.endWait(v)
	if v.taker != nil {
		v.taker.Close(w.now)
		v.taker = nil
	}
	w.recycle(v)
}

// recycle puts an invocation on the free list, once nothing refers to it.
func (w *Worker) recycle(v *invocation) {
	if v.done && len(v.calls) == 0 && v.items != nil {
		w.giveBackTakenItems(v)
	}
	if v.done && !v.queued && len(v.calls) == 0 {
		clear(v.let)
		clear(v.staged)
		*v = invocation{let: v.let, staged: v.staged, calls: v.calls}
		w.freeInvocations = append(w.freeInvocations, v)
	}
}

// These shift the number of an attempt, and of a stream's message, into separate bits of a draw number.
const attemptDrawShift, messageDrawShift = 32, 44
