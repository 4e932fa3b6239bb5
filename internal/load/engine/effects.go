package engine

import (
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// evalReply decides whether a reply is a success and, if so, applies the action's effects (set, put, outcomes and
// measures) unless the invocation is done.
func (w *Worker) evalReply(v *invocation, reply *call.Reply, stamp uint64) attempt.Failure {
	a := v.action
	if a.Role != schema.RoleAction {
		return attempt.JudgeRestoration(v.client.restoration, a.Role, reply)
	}
	if reply.Status == call.StatusFailed || reply.Status == call.StatusRejected && !a.ExpectDecides(reply.ErrorKind) {
		return attempt.ProviderFailure(reply)
	}
	if a.Expect == nil && len(a.Set)+len(a.Put)+len(a.Outcomes)+len(a.Measures) == 0 {
		return attempt.Failure{}
	}
	env := w.invocationEnv(v)
	env.Result = value.Parse(reply.Result)
	expected, err := choice.Holds(a.Expect, env)
	switch {
	case !expected && reply.Status == call.StatusRejected:
		return attempt.ProviderFailure(reply)
	case err == nil && !expected:
		location := (&expr.Error{Range: a.Expect.Range()}).Location()
		return attempt.Failure{Kind: metrics.KindExpect, Message: "the answer did not meet expect at " + location}
	case err == nil && !v.done:
		err = w.applyEffects(v, &a.Effects, env, stamp)
	}
	if err != nil {
		return attempt.ExprFailure(err)
	}
	return attempt.Failure{}
}

// runSet runs a simload_set action, which has effects and no provider.
func (w *Worker) runSet(v *invocation) {
	w.stepWork++
	if v.taker != nil {
		w.useValues(v)
	}
	before := w.copyState(v)
	if err := w.applyEffects(v, &v.action.Effects, w.invocationEnv(v), v.client.writes.Next()); err != nil {
		w.failUnsent(v, err)
		return
	}
	w.observe(v.task, trace.Event{Kind: trace.Acted, Name: v.action.Name, Changes: w.stateChanges(v, before)})
	w.observePuts(v)
	w.finishInvocation(v, attempt.Failure{})
}

// commitEffects evaluates every effect against the old state, and then applies all of them or none. stamp is a logical
// time, which keeps a slow background tick from overwriting newer state.
func (v *invocation) commitEffects(a *program.Effects, env *expr.Env, stamp uint64) (err error) {
	c := v.client
	if v.staged, err = a.AppendValues(v.staged[:0], env); err != nil {
		return err
	}
	if v.task.ticker == nil {
		stamp = c.writes.Next()
	}
	replaced := &c.replaced
	if sh := c.population.sharedClient; sh != nil {
		replaced = &sh.replaced
	}
	for i, set := range a.Set {
		accepted := c.writes.Accept(set.Slot, stamp)
		if x := v.staged[i]; accepted && x != c.state[set.Slot] {
			replaced.Note(v.action.script.Client, set.Slot, c.state[set.Slot])
			c.state[set.Slot] = x.Clone()
		}
	}
	if s := v.action.script; s.Auxiliary == "" {
		rest := v.staged[len(a.Set):]
		if len(a.Put) > 0 {
			s.worker.putValues(v, a, rest[:len(a.Put)])
		}
		attempt.RecordNumbers(s.part.metrics, a, rest[len(a.Put):])
	}
	return nil
}

// applyEffects commits effects, and checks the client's invariants on the new state. Pool checks are exempt, since
// their job is to find broken state.
func (w *Worker) applyEffects(v *invocation, a *program.Effects, env *expr.Env, stamp uint64) error {
	c, s := v.client, v.action.script
	if c.population.sharedClient != nil && len(a.Set) > 0 {
		w.engine.lockWorkers() // they read its state
	}
	if len(s.invariants) == 0 || len(a.Set) == 0 || s.Auxiliary != "" && c.population.sharedClient == nil {
		return v.commitEffects(a, env, stamp)
	}
	env.Previous = append(env.Previous[:0], c.state...)
	if err := v.commitEffects(a, env, stamp); err != nil {
		return err
	}
	if sh := c.population.sharedClient; sh != nil {
		for _, reader := range sh.scripts {
			w.checkInvariants(v, w.bind(reader))
		}
	} else {
		w.checkInvariants(v, s)
	}
	return nil
}

// checkInvariants evaluates the invariants of s on the state in the worker's environment, and counts them for s's run.
func (w *Worker) checkInvariants(v *invocation, s *boundScript) {
	w.env.Shared = s.Shared
	for _, i := range s.invariants {
		holds, err := i.Expr.Bool(&w.env)
		i.record.Checked++
		switch {
		case err == nil && holds:
			i.record.Held++
		case err != nil || i.Kind == state.Always:
			w.recordViolation(v, s, i, err)
		}
	}
	w.env.Shared = v.action.script.Shared
}

// checkExistingState counts, for a run that attaches to a running shared client, the invariants that hold already.
func (e *Engine) checkExistingState(sh *sharedClient, s *script) {
	c := sh.population.staying.Last()
	if c == nil || !sh.up {
		return
	}
	env := e.first.taskEnv(&c.main)
	env.Shared, env.Previous = s.Shared, append(env.Previous[:0], c.state...)
	for _, i := range e.first.bind(s).invariants {
		if holds, err := i.Expr.Bool(env); holds && err == nil {
			i.record.Checked++
			i.record.Held++
		}
	}
}

// recordViolation counts a violation. It describes only a worker's first few, since masking is slow.
func (w *Worker) recordViolation(v *invocation, s *boundScript, i boundInvariant, err error) {
	i.record.Violated++
	if s.part.describedViolations[i.InvariantKey] == metrics.MaxViolations {
		return
	}
	s.part.describedViolations[i.InvariantKey]++
	c, r, env := v.client, s.Run, w.env
	secrets := w.secrets(v)
	w.env = env // finding the secrets changed it, and the caller still needs it
	violation := state.Violation{
		Condition: i.Condition, ClientID: c.id, Session: c.session, Seed: int64(r.seed),
		At: max(w.now-r.start, 0), Action: v.action.Name,
		// A rehearsal's replies are the configuration's own mocks.
		State: sanitize.StateDiff(v.action.script.Client, &env, i.Reads, secrets, w.options.Rehearsal != nil),
	}
	if c.population.sharedClient == nil {
		violation.Population = v.action.script.Name
	}
	if err != nil {
		violation.Error = err.Error()
	}
	i.record.AddViolation(violation)
}
