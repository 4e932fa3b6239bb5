package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
)

// invocation is one use of an action by a task, from evaluating `when` to applying `set`. It makes one attempt, and
// more under retry or impatience.
type invocation struct {
	timer
	task   *task
	next   *invocation
	action *boundAction
	// loop is nil unless the action has for_each.
	loop *loop
	each element
	draw uint64
	let  []value.Value
	// items are the pool items that the invocation has taken so far.
	items []*item
	// staged holds the values of its effects until all have been evaluated.
	staged []value.Value

	// due is when the next attempt should go, queueTime its wait before then, and deadline when it times out.
	due, queueTime, deadline time.Duration
	// readyAt is when the latest attempt was first ready to be sent.
	readyAt, timeout time.Duration
	// calls are the ids of the attempts in flight.
	calls []uint64
	// attempts counts all attempts. refreshes counts those made out of impatience since the last retry.
	attempts, retries, refreshes int32
	// queued is set while a limit or a pool holds the invocation up. backingOff is set until a retry is due.
	queued, backingOff bool
	// awaitingItem is set while the invocation is queued for a pool item.
	awaitingItem bool
	// done is set once its task has moved on. Replies may still come, and are counted.
	done bool
}

type element struct{ key, value value.Value }

// loop holds the elements of an action's for_each that have not been started.
type loop struct {
	elements []element
	draw     uint64
	inFlight int
	filling  bool
}

// invoke skips an action, fails it, or sends it and leaves the task waiting.
func (e *Engine) invoke(t *task, spec *program.Action) {
	t.draw++
	a, env := t.script.action(spec), e.taskEnv(t)
	wanted, err := isSelected(a, env, false)
	if err == nil && !wanted {
		e.skip(t, a)
		return
	}
	if err == nil && a.ForEach != nil {
		l := &loop{draw: t.draw}
		if l.elements, err = evalForEach(a.ForEach, env); err == nil {
			e.fillLoop(t, a, l)
			return
		}
	}
	e.startInvocation(e.newInvocation(t, a, t.draw), err)
}

// isSelected evaluates an action's `when` and `percent`. With forElement it evaluates only the expressions that read
// `each`, and otherwise only the rest.
func isSelected(a *boundAction, env *expr.Env, forElement bool) (bool, error) {
	applies := func(x *expr.Expr) bool {
		return x != nil && (a.ForEach != nil && x.Uses()&expr.Each != 0) == forElement
	}
	if applies(a.When) {
		if wanted, err := a.When.Bool(env); !wanted || err != nil {
			return false, err
		}
	}
	if !applies(a.Percent) {
		return true, nil
	}
	share, err := evalPercent(a.Percent, env)
	return random(env.Seed, env.Draw, saltPercent)*100 < share, err
}

func (e *Engine) skip(t *task, a *boundAction) {
	if a.Action.Provider != nil {
		a.series.Skipped++
	}
	e.observe(t, Event{Kind: Skipped, Name: a.Name})
}

func evalForEach(collection *expr.Expr, env *expr.Env) (elements []element, err error) {
	v, err := collection.Eval(env)
	if err != nil || v.IsNull() {
		return nil, err
	}
	if !v.IsArray() && !v.IsObject() {
		return nil, &expr.Error{Range: collection.Range(), Message: "for_each must be a list, an object or null"}
	}
	for key, item := range v.Elements() {
		elements = append(elements, element{key, item})
	}
	return elements, nil
}

// fillLoop starts elements of a loop until as many are in flight as the action's `parallel` allows.
func (e *Engine) fillLoop(t *task, a *boundAction, l *loop) {
	l.filling = true
	for l.inFlight < a.Parallel && len(l.elements) > 0 && t.failure == "" {
		// An element's draws follow from its index, not from the order of replies.
		l.draw = expr.Mix(l.draw, saltElement)
		env, each := e.taskEnv(t), l.elements[0]
		env.Draw, env.EachKey, env.EachValue = l.draw, each.key, each.value
		l.elements = l.elements[1:]
		wanted, err := isSelected(a, env, true)
		if err == nil && !wanted {
			e.skip(t, a)
			continue
		}
		v := e.newInvocation(t, a, l.draw)
		v.loop, v.each = l, each
		l.inFlight++
		e.startInvocation(v, err)
	}
	l.filling = false
}

func (e *Engine) newInvocation(t *task, a *boundAction, draw uint64) *invocation {
	var v *invocation
	if last := len(e.freeInvocations) - 1; last >= 0 {
		v, e.freeInvocations = e.freeInvocations[last], e.freeInvocations[:last]
	} else {
		v = &invocation{}
	}
	*v = invocation{
		task: t, next: t.invocations, action: a, draw: draw, due: t.due, queueTime: t.queueTime,
		let: v.let[:0], staged: v.staged[:0], calls: v.calls[:0],
	}
	v.owner, t.invocations = v, v
	return v
}

// startInvocation takes an invocation's pool items and makes its first attempt, or fails it if err is set.
func (e *Engine) startInvocation(v *invocation, err error) {
	if err == nil {
		hasItems := e.takeItems(v)
		if !hasItems {
			return
		}
		err = e.evalInvocation(v)
	}
	switch {
	case err != nil:
		e.failUnsent(v, err)
	case v.action.Action.Provider == nil:
		e.runSet(v)
	default:
		e.attempt(v)
	}
}

// evalInvocation evaluates what all attempts of an invocation share: `let` and `timeout`.
func (e *Engine) evalInvocation(v *invocation) (err error) {
	a := v.action
	taken := len(v.items)
	v.let = slices.Grow(v.let, taken+len(a.Let))[:taken+len(a.Let)]
	for slot, it := range v.items {
		v.let[slot] = it.row
	}
	env := e.invocationEnv(v)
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

// invocationEnv points the engine's environment at an invocation. Each attempt gets its own random numbers.
func (e *Engine) invocationEnv(v *invocation) *expr.Env {
	env := e.taskEnv(v.task)
	env.Params, env.Shared = v.action.script.params, v.action.script.shared
	env.Draw = v.draw + uint64(v.attempts)<<attemptDrawShift
	env.Let, env.EachKey, env.EachValue = v.let, v.each.key, v.each.value
	return env
}

// failUnsent counts an invocation whose expressions failed before it could be sent.
func (e *Engine) failUnsent(v *invocation, err error) {
	f := exprFailure(err)
	e.countUnsentFailure(v, f)
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Error: e.describeFailure(v, f)})
	if len(v.calls) == 0 {
		if v.action.Condition != nil {
			e.recordProbe(v, f, "")
		}
		e.finishInvocation(v, f)
	}
}

func (e *Engine) finishInvocation(v *invocation, f attemptFailure) {
	t, a, l := v.task, v.action, v.loop
	if f.kind != "" && t.failure == "" {
		t.failure = metrics.ActionFailed(a.Name)
		if s := t.client.population.sharedClient; s != nil {
			s.failureCause = t.failure + ": " + e.describeFailure(v, f)
		} else if r := t.client.restoration; r != nil {
			r.failureCause, r.inconclusive = t.failure+": "+e.describeFailure(v, f), isInconclusive(f)
		}
	}
	if r := t.client.restoration; r != nil {
		r.providerReason = e.mask(v, r.providerReason)
	}
	e.detach(v)
	if f.kind == "" && len(a.Set) > 0 {
		e.notifyStateChange(t)
	}
	if l != nil {
		l.inFlight--
		if l.filling {
			return
		}
		e.fillLoop(t, a, l)
	}
	e.advance(t)
}

func (e *Engine) detach(v *invocation) {
	link := &v.task.invocations
	for *link != v {
		link = &(*link).next
	}
	*link, v.done = v.next, true
	e.timers.stop(&v.timer)
	e.recycle(v)
}

// recycle puts an invocation on the free list, once nothing refers to it.
func (e *Engine) recycle(v *invocation) {
	if v.done && len(v.calls) == 0 {
		e.giveBackTakenItems(v)
	}
	if v.done && !v.queued && len(v.calls) == 0 {
		clear(v.let)
		clear(v.staged)
		*v = invocation{let: v.let, staged: v.staged, calls: v.calls}
		e.freeInvocations = append(e.freeInvocations, v)
	}
}
