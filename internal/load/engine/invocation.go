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

// invocation is one use of an action by a task, from its when to its set. It
// makes one attempt, and more if it retries or grows impatient.
type invocation struct {
	timer
	task   *task
	next   *invocation
	action *boundAction
	// loop is nil unless the action has for_each.
	loop *loop
	each element
	turn uint64
	let  []value.Value
	// items are those that it has taken so far.
	items []*item
	// staged holds the values of its effects until all have been evaluated.
	staged []value.Value

	// The next attempt is due at due, after waiting for room for held, and has
	// until deadline.
	due, held, deadline time.Duration
	// began is when the latest attempt was first ready to go.
	began, timeout time.Duration
	// calls are the ids of the attempts that are out.
	calls []uint64
	// sent counts all attempts; refreshes, those since the last retry.
	sent, retries, refreshes int32
	// queued is set while it is in the backlog; backingOff, until a retry is due.
	queued, backingOff bool
	// taking is set while it waits for an item, and is queued for that.
	taking bool
	// over is set once its task has gone on. Replies may still come, to be counted.
	over bool
}

// element is one entry of a for_each collection.
type element struct{ key, value value.Value }

// loop hands out the elements of one use of an action with for_each.
type loop struct {
	elements []element
	turn     uint64
	out      int
	feeding  bool
}

// invoke skips an action, fails it, or sends it and leaves the task waiting.
func (e *Engine) invoke(t *task, spec *program.Action) {
	t.turn++
	a, env := t.script.action(spec), e.enter(t)
	wanted, err := admit(a, env, false)
	if err == nil && !wanted {
		e.skip(t, a)
		return
	}
	if err != nil || a.ForEach == nil {
		e.open(e.newInvocation(t, a, t.turn), err)
		return
	}
	l := &loop{turn: t.turn}
	if l.elements, err = elements(a.ForEach, env); err != nil {
		e.open(e.newInvocation(t, a, t.turn), err)
		return
	}
	e.feed(t, a, l)
}

// admit applies when and percent: those that use each for one element, and the
// others for the action as a whole.
func admit(a *boundAction, env *expr.Env, forElement bool) (bool, error) {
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
	share, err := percent(a.Percent, env)
	return draw(env.Seed, env.Draw, drawPercent)*100 < share, err
}

func (e *Engine) skip(t *task, a *boundAction) {
	if a.Action.Provider != nil {
		a.series.Skipped++
	}
	e.observe(t, Event{Kind: Skipped, Name: a.Name})
}

func elements(collection *expr.Expr, env *expr.Env) (all []element, err error) {
	v, err := collection.Eval(env)
	if err != nil || v.IsNull() {
		return nil, err
	}
	if !v.IsArray() && !v.IsObject() {
		return nil, &expr.Error{Range: collection.Range(), Message: "for_each must be a list, an object or null"}
	}
	for key, item := range v.Elements() {
		all = append(all, element{key, item})
	}
	return all, nil
}

// feed starts as many of a loop's elements as may be out at once.
func (e *Engine) feed(t *task, a *boundAction, l *loop) {
	l.feeding = true
	for l.out < a.Parallel && len(l.elements) > 0 && t.failure == "" {
		// An element's draws follow from its place, not from the order of replies.
		l.turn = expr.Mix(l.turn, drawElement)
		env, each := e.enter(t), l.elements[0]
		env.Draw, env.EachKey, env.EachValue, l.elements = l.turn, each.key, each.value, l.elements[1:]
		wanted, err := admit(a, env, true)
		if err == nil && !wanted {
			e.skip(t, a)
			continue
		}
		v := e.newInvocation(t, a, l.turn)
		v.loop, v.each = l, each
		l.out++
		e.open(v, err)
	}
	l.feeding = false
}

func (e *Engine) newInvocation(t *task, a *boundAction, turn uint64) *invocation {
	var v *invocation
	if last := len(e.spare) - 1; last >= 0 {
		v, e.spare = e.spare[last], e.spare[:last]
	} else {
		v = &invocation{}
	}
	*v = invocation{
		task: t, next: t.invocations, action: a, turn: turn, due: t.due, held: t.held,
		let: v.let[:0], staged: v.staged[:0], calls: v.calls[:0],
	}
	v.owner, t.invocations = v, v
	return v
}

// open makes an invocation's first attempt, unless it has met an error already.
func (e *Engine) open(v *invocation, err error) {
	if err == nil && !e.takeItems(v) {
		return
	}
	if err == nil {
		err = e.evalInvocation(v)
	}
	switch {
	case err != nil:
		e.failUnsent(v, err)
	case v.action.Action.Provider == nil:
		e.assign(v)
	default:
		e.attempt(v)
	}
}

// evalInvocation evaluates what is drawn once for an invocation.
func (e *Engine) evalInvocation(v *invocation) (err error) {
	a := v.action
	taken := len(v.items)
	v.let = slices.Grow(v.let, taken+len(a.Let))[:taken+len(a.Let)]
	for slot, it := range v.items {
		v.let[slot] = it.row
	}
	env := e.resume(v)
	for slot, x := range a.Let {
		if v.let[taken+slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	if v.timeout = traffic.Never; a.Timeout != nil {
		v.timeout, err = a.Timeout.Duration(env)
	}
	return err
}

// resume points the environment at an invocation.
func (e *Engine) resume(v *invocation) *expr.Env {
	env := e.enter(v.task)
	env.Params, env.Shared = v.action.script.params, v.action.script.shared
	env.Draw, env.Let, env.EachKey, env.EachValue = v.turn+uint64(v.sent)<<32, v.let, v.each.key, v.each.value
	return env
}

// failUnsent counts an invocation whose expressions failed before it could be sent.
func (e *Engine) failUnsent(v *invocation, err error) {
	f := faultOf(err)
	e.countRefusal(v, f)
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Error: e.describe(v, f)})
	if len(v.calls) == 0 {
		if v.action.Condition != nil {
			e.probed(v, f, "")
		}
		e.conclude(v, f)
	}
}

// conclude ends an invocation, and lets its task go on.
func (e *Engine) conclude(v *invocation, f fault) {
	t, a, l := v.task, v.action, v.loop
	if f.kind != "" && t.failure == "" {
		t.failure = metrics.ActionFailed(a.Name)
		if s := t.client.population.sharing; s != nil {
			s.cause = t.failure + ": " + e.describe(v, f)
		} else if r := t.client.restoration; r != nil {
			r.cause, r.inconclusive = t.failure+": "+e.describe(v, f), inconclusive(f)
		}
	}
	if r := t.client.restoration; r != nil {
		r.complaint = e.mask(v, r.complaint)
	}
	e.release(v)
	if f.kind == "" && len(a.Set) > 0 {
		e.stateChanged(t)
	}
	if l != nil {
		if l.out--; l.feeding {
			return
		}
		e.feed(t, a, l)
	}
	e.advance(t)
}

// release takes an invocation from its task.
func (e *Engine) release(v *invocation) {
	link := &v.task.invocations
	for *link != v {
		link = &(*link).next
	}
	*link, v.over = v.next, true
	e.timers.stop(&v.timer)
	e.recycle(v)
}

// recycle keeps an invocation for another use, once nothing points at it.
func (e *Engine) recycle(v *invocation) {
	if v.over && len(v.calls) == 0 {
		e.returnTaken(v)
	}
	if v.over && !v.queued && len(v.calls) == 0 {
		clear(v.let)
		clear(v.staged)
		*v = invocation{let: v.let, staged: v.staged, calls: v.calls}
		e.spare = append(e.spare, v)
	}
}
