package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/value"
)

// invocation is one use of an action by a task, from its when to its set.
type invocation struct {
	// task is nil once the invocation has been released.
	task   *task
	next   *invocation
	action *boundAction
	turn   uint64
	let    []value.Value
	// staged holds the values of set and outcomes until all have been evaluated.
	staged []value.Value
	// stamp is a poll's place in the order of its client's writes.
	stamp    uint64
	due      time.Duration
	deadline time.Duration
	// call is the id of the call that is out, or 0.
	call uint64
	// queued is set while the invocation is in the backlog.
	queued bool
}

// invoke skips an action, fails it, or sends it and leaves the task waiting.
func (e *Engine) invoke(t *task, spec *compile.Action) {
	t.turn++
	a, env := t.script.action(spec, &t.client.population.run.tally), e.enter(t)
	wanted, err := holds(a.When, env)
	if wanted && err == nil && a.Percent != nil {
		var share float64
		share, err = percent(a.Percent, env)
		wanted = t.draw(drawPercent)*100 < share
	}
	if err == nil && !wanted {
		a.series.Skipped++
		return
	}
	v := e.newInvocation(t, a)
	if err == nil {
		err = e.prepare(v, env)
	}
	if err != nil {
		e.failUnsent(v, err)
		return
	}
	e.send(v)
}

func (e *Engine) newInvocation(t *task, a *boundAction) *invocation {
	var v *invocation
	if last := len(e.spare) - 1; last >= 0 {
		v, e.spare = e.spare[last], e.spare[:last]
	} else {
		v = &invocation{}
	}
	*v = invocation{task: t, next: t.invocations, action: a, turn: t.turn, due: t.due, let: v.let[:0], staged: v.staged[:0]}
	t.invocations = v
	return v
}

// prepare evaluates what is drawn once for an invocation.
func (e *Engine) prepare(v *invocation, env *expr.Env) (err error) {
	v.let = slices.Grow(v.let, len(v.action.Let))[:len(v.action.Let)]
	env.Let = v.let
	for slot, x := range v.action.Let {
		if v.let[slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	timeout, err := v.action.Timeout.Duration(env)
	v.deadline = later(e.now, timeout)
	return err
}

// resume points the environment at an invocation.
func (e *Engine) resume(v *invocation) *expr.Env {
	env := e.enter(v.task)
	env.Turn, env.Let = v.turn, v.let
	return env
}

// release takes an invocation from its task, and cancels its call if one is out.
func (e *Engine) release(v *invocation) {
	link := &v.task.invocations
	for *link != v {
		link = &(*link).next
	}
	*link, v.task = v.next, nil
	if v.call != 0 {
		e.cancel(v.call)
	}
	if !v.queued {
		clear(v.let)
		clear(v.staged)
		e.spare = append(e.spare, v)
	}
}

// fault is why an attempt failed; the zero value is success.
type fault struct{ kind, message string }

func faultOf(err error) fault {
	if at, ok := errors.AsType[*expr.Error](err); ok {
		return fault{at.Place(), at.Message}
	}
	return fault{"expression", err.Error()}
}

// failUnsent counts an invocation whose expressions failed before it could be sent.
func (e *Engine) failUnsent(v *invocation, err error) {
	f := faultOf(err)
	v.action.series.Failed++
	v.action.series.Error(f.kind, f.message)
	e.conclude(v, f)
}

// conclude ends an invocation, and lets its task go on.
func (e *Engine) conclude(v *invocation, f fault) {
	t := v.task
	if f.kind != "" && t.failure == "" {
		t.failure = "action." + v.action.Name + " failed"
	}
	wrote := f.kind == "" && len(v.action.Set) > 0
	e.release(v)
	if wrote && t.ticker != nil {
		e.recheck(t.client)
	}
	e.advance(t)
}

// judge decides whether a reply is a success, and if so applies its effects.
func (e *Engine) judge(v *invocation, reply *model.Reply) fault {
	a := v.action
	if reply.Status == model.StatusFailed || reply.Status == model.StatusRejected && a.Expect == nil {
		return fault{reply.ErrorKind, reply.Error}.orElse("error")
	}
	if a.Expect == nil && len(a.Set)+len(a.Outcomes) == 0 {
		return fault{}
	}
	env := e.resume(v)
	env.Result = value.Parse(reply.Result)
	expected, err := holds(a.Expect, env)
	if !expected && reply.Status == model.StatusRejected {
		return fault{reply.ErrorKind, reply.Error}.orElse("expect")
	}
	if err == nil && !expected {
		return fault{"expect", "the answer did not meet expect at " + (&expr.Error{Range: a.Expect.Range()}).Place()}
	}
	if err == nil {
		err = v.stage(env)
	}
	if err != nil {
		return faultOf(err)
	}
	v.commit()
	return fault{}
}

func (f fault) orElse(kind string) fault {
	if f.kind == "" {
		f.kind = kind
	}
	return f
}

// stage evaluates every effect against the state as it was.
func (v *invocation) stage(env *expr.Env) error {
	v.staged = v.staged[:0]
	for _, set := range v.action.Set {
		x, err := set.Value.Eval(env)
		if err != nil {
			return err
		}
		v.staged = append(v.staged, x)
	}
	for _, outcome := range v.action.Outcomes {
		x, err := outcome.Value.Eval(env)
		if err != nil {
			return err
		}
		if _, err := x.AsFloat(); err != nil && !x.IsNull() {
			return &expr.Error{Range: outcome.Value.Range(), Message: "outcome " + outcome.Name + " must be a number or null"}
		}
		v.staged = append(v.staged, x)
	}
	return nil
}

func (v *invocation) commit() {
	c, stamp := v.task.client, v.stamp
	if v.task.ticker == nil {
		stamp = c.polling.stamp()
	}
	for i, set := range v.action.Set {
		if x := v.staged[i]; c.polling.claim(set.Slot, stamp) && x != c.state[set.Slot] {
			c.state[set.Slot] = x.Clone()
		}
	}
	for i, outcome := range v.action.Outcomes {
		if amount, err := v.staged[len(v.action.Set)+i].AsFloat(); err == nil {
			*c.population.run.tally.Outcome(outcome.Name) += amount
		}
	}
}
