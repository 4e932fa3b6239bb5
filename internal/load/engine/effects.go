package engine

import (
	"cmp"
	"errors"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/call"
)

// attemptFailure is why an attempt failed; the zero value is success.
type attemptFailure struct {
	kind, message string
	// local is set when an expression failed, which trying again would not mend.
	local bool
	// unanswered is set when the target gave no answer.
	unanswered bool
}

func exprFailure(err error) attemptFailure {
	if at, ok := errors.AsType[*expr.Error](err); ok {
		return attemptFailure{kind: at.Location(), message: at.Message, local: true}
	}
	return attemptFailure{kind: "expression", message: err.Error(), local: true}
}

func providerFailure(reply *call.Reply) attemptFailure {
	return attemptFailure{kind: cmp.Or(reply.ErrorKind, "error"), message: reply.Error, unanswered: reply.Status == call.StatusFailed}
}

// evalReply decides whether a reply is a success, and if so applies its effects,
// unless the invocation is over.
func (e *Engine) evalReply(v *invocation, reply *call.Reply, stamp uint64) attemptFailure {
	a := v.action
	if a.Role != schema.RoleAction {
		return v.task.client.restoration.handleReply(a.Role, reply)
	}
	if reply.Status == call.StatusFailed || reply.Status == call.StatusRejected && !a.ExpectDecides(reply.ErrorKind) {
		return providerFailure(reply)
	}
	if a.Expect == nil && len(a.Set)+len(a.Outcomes)+len(a.Measures) == 0 {
		return attemptFailure{}
	}
	env := e.invocationEnv(v)
	env.Result = value.Parse(reply.Result)
	expected, err := evalCondition(a.Expect, env)
	switch {
	case !expected && reply.Status == call.StatusRejected:
		return providerFailure(reply)
	case err == nil && !expected:
		return attemptFailure{kind: "expect", message: "the answer did not meet expect at " + (&expr.Error{Range: a.Expect.Range()}).Location()}
	case err == nil && !v.done:
		err = e.applyEffects(v, &a.Effects, env, stamp)
	}
	if err != nil {
		return exprFailure(err)
	}
	return attemptFailure{}
}

// runSet carries out a simload_set.
func (e *Engine) runSet(v *invocation) {
	e.work++
	before := e.copyState(v)
	if err := e.applyEffects(v, &v.action.Effects, e.invocationEnv(v), v.task.client.background.nextStamp()); err != nil {
		e.failUnsent(v, err)
		return
	}
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Changes: e.stateChanges(v, before)})
	e.finishInvocation(v, attemptFailure{})
}

// commitEffects evaluates every effect against the state as it was, and then makes all
// of them or none. stamp is when the attempt was sent, in the client's order of writes.
func (v *invocation) commitEffects(a *program.Effects, env *expr.Env, stamp uint64) error {
	c := v.task.client
	v.staged = v.staged[:0]
	for _, set := range a.Set {
		x, err := set.Value.Eval(env)
		if err != nil {
			return err
		}
		v.staged = append(v.staged, x)
	}
	if err := cmp.Or(v.stageNumbers(a.Outcomes, env), v.stageNumbers(a.Measures, env)); err != nil {
		return err
	}

	if v.task.ticker == nil {
		stamp = c.background.nextStamp()
	}
	for i, set := range a.Set {
		if x := v.staged[i]; c.background.acceptWrite(set.Slot, stamp) && x != c.state[set.Slot] {
			c.state[set.Slot] = x.Clone()
		}
	}
	if v.action.script.apart == "" {
		v.recordNumbers(a, v.staged[len(a.Set):])
	}
	return nil
}

func (v *invocation) stageNumbers(figures []program.NamedExpr, env *expr.Env) error {
	for _, figure := range figures {
		x, err := figure.Value.Eval(env)
		if err != nil {
			return err
		}
		if !x.IsNull() {
			number, err := x.AsFloat()
			if err != nil {
				return &expr.Error{Range: figure.Value.Range(), Message: figure.Name + " must be a number or null"}
			}
			x = value.Float(number)
		}
		v.staged = append(v.staged, x)
	}
	return nil
}

// recordNumbers counts the staged outcomes, and then the measures. Null adds nothing.
func (v *invocation) recordNumbers(a *program.Effects, numbers []value.Value) {
	tally := &v.action.script.run.tally
	for i, x := range numbers {
		if x.IsNull() {
			continue
		}
		if number, _ := x.AsFloat(); i < len(a.Outcomes) {
			*tally.Outcome(a.Outcomes[i].Name) += number
		} else {
			tally.Measure(a.Measures[i-len(a.Outcomes)].Name).Record(number)
		}
	}
}
