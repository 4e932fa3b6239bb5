package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// attemptFailure is why an attempt failed. The zero value means success.
type attemptFailure struct {
	kind, message string
	// local is set if the cause is in simload, such as a failed expression, so that a retry would not help.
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
	unanswered := reply.Status == call.StatusFailed
	return attemptFailure{kind: cmp.Or(reply.ErrorKind, "error"), message: reply.Error, unanswered: unanswered}
}

// evalReply decides whether a reply is a success and, if so, applies the action's effects (set, outcomes and measures)
// unless the invocation is done.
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
		location := (&expr.Error{Range: a.Expect.Range()}).Location()
		return attemptFailure{kind: "expect", message: "the answer did not meet expect at " + location}
	case err == nil && !v.done:
		err = e.applyEffects(v, &a.Effects, env, stamp)
	}
	if err != nil {
		return exprFailure(err)
	}
	return attemptFailure{}
}

// runSet runs a simload_set action, which has effects and no provider.
func (e *Engine) runSet(v *invocation) {
	e.stepWork++
	before := e.copyState(v)
	if err := e.applyEffects(v, &v.action.Effects, e.invocationEnv(v), v.task.client.background.nextStamp()); err != nil {
		e.failUnsent(v, err)
		return
	}
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Changes: e.stateChanges(v, before)})
	e.finishInvocation(v, attemptFailure{})
}

// commitEffects evaluates every effect against the old state, and then applies all of them or none. stamp is a logical
// time, which keeps a slow background tick from overwriting newer state.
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
		accepted := c.background.acceptWrite(set.Slot, stamp)
		if x := v.staged[i]; accepted && x != c.state[set.Slot] {
			c.state[set.Slot] = x.Clone()
		}
	}
	if v.action.script.auxiliary == "" {
		v.recordNumbers(a, v.staged[len(a.Set):])
	}
	return nil
}

func (v *invocation) stageNumbers(exprs []program.NamedExpr, env *expr.Env) error {
	for _, named := range exprs {
		x, err := named.Value.Eval(env)
		if err != nil {
			return err
		}
		if !x.IsNull() {
			number, err := x.AsFloat()
			if err != nil {
				return &expr.Error{Range: named.Value.Range(), Message: named.Name + " must be a number or null"}
			}
			x = value.Float(number)
		}
		v.staged = append(v.staged, x)
	}
	return nil
}

// recordNumbers counts the evaluated outcomes, and then the measures. Null adds nothing.
func (v *invocation) recordNumbers(a *program.Effects, numbers []value.Value) {
	counters := &v.action.script.run.metrics
	for i, x := range numbers {
		if x.IsNull() {
			continue
		}
		if number, _ := x.AsFloat(); i < len(a.Outcomes) {
			*counters.Outcome(a.Outcomes[i].Name) += number
		} else {
			counters.Measure(a.Measures[i-len(a.Outcomes)].Name).Record(number)
		}
	}
}

type boundInvariant struct {
	*program.Invariant
	record *metrics.Invariant
}

// applyEffects commits effects, and checks the client's invariants on the new state. Pool checks are exempt, since
// their job is to find broken state.
func (e *Engine) applyEffects(v *invocation, a *program.Effects, env *expr.Env, stamp uint64) error {
	c, s := v.task.client, v.action.script
	if len(s.invariants) == 0 || len(a.Set) == 0 || s.auxiliary != "" && c.population.sharedClient == nil {
		return v.commitEffects(a, env, stamp)
	}
	env.Previous = append(env.Previous[:0], c.state...)
	if err := v.commitEffects(a, env, stamp); err != nil {
		return err
	}
	if sh := c.population.sharedClient; sh != nil {
		for _, reader := range sh.scripts {
			e.checkInvariants(v, reader)
		}
	} else {
		e.checkInvariants(v, s)
	}
	return nil
}

// checkInvariants evaluates the invariants of s on the state in the engine's environment, and counts them for s's run.
func (e *Engine) checkInvariants(v *invocation, s *script) {
	e.env.Shared = s.shared
	for _, i := range s.invariants {
		holds, err := i.Expr.Bool(&e.env)
		i.record.Checked++
		switch {
		case err == nil && holds:
			i.record.Held++
		case err != nil || i.Kind == state.Always:
			e.recordViolation(v, s.run, i, err)
		}
	}
	e.env.Shared = v.action.script.shared
}

// checkExistingState counts, for a run that attaches to a running shared client, the invariants that hold already.
func (e *Engine) checkExistingState(sh *sharedClient, s *script) {
	c := sh.population.staying.last
	if c == nil || !sh.up {
		return
	}
	env := e.taskEnv(&c.main)
	env.Shared, env.Previous = s.shared, append(env.Previous[:0], c.state...)
	for _, i := range s.invariants {
		if holds, err := i.Expr.Bool(env); holds && err == nil {
			i.record.Checked++
			i.record.Held++
		}
	}
}

// recordViolation counts a violation. It describes only a run's first few, since masking is slow.
func (e *Engine) recordViolation(v *invocation, r *run, i boundInvariant, err error) {
	i.record.Violated++
	if r.describedViolations[i.InvariantKey] == metrics.MaxViolations {
		return
	}
	r.describedViolations[i.InvariantKey]++
	c := v.task.client
	violation := state.Violation{
		Condition: i.Condition, ClientID: c.id, Session: c.session, Seed: int64(r.seed),
		At: max(e.now-r.start, 0), Action: v.action.Name, State: e.stateDiff(v, i.Reads),
	}
	if c.population.sharedClient == nil {
		violation.Population = v.action.script.Name
	}
	if err != nil {
		violation.Error = err.Error()
	}
	i.record.AddViolation(violation)
}

// stateDiff returns a client's state before and after a `set`, with secrets masked. Of a value that came from a target,
// it shows only the parts that the invariant reads.
func (e *Engine) stateDiff(v *invocation, reads [][]program.Path) (changes []state.ValueChange) {
	spec, env := v.action.script.Client, e.env
	secrets := sanitize.AppendSensitive(slices.Clip(e.secrets(v)), spec, env.Previous)
	e.env = env // finding the secrets changed it, and the caller still needs it
	for slot, name := range spec.StateNames {
		before, after := env.Previous[slot], env.State[slot]
		show := func(x value.Value) string {
			// A rehearsal's replies are the configuration's own mocks.
			if origin := spec.ReplyContent[slot]; origin != program.NoReply && e.options.Rehearsal == nil {
				x = value.Parse(sanitize.Excerpt(x, reads[slot], sanitize.FilterFor(origin)))
			}
			return sanitize.ShowState(spec, slot, x, secrets)
		}
		change := state.ValueChange{Name: name, Changed: !before.Equal(after), Before: show(before), After: show(after)}
		changes = append(changes, change)
	}
	return changes
}
