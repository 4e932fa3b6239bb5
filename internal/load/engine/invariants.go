package engine

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// boundInvariant is where an invariant is counted.
type boundInvariant struct {
	*program.Invariant
	record *metrics.Invariant
}

func bindInvariants(r *run, spec *program.Client) (bound []boundInvariant) {
	for _, i := range spec.Invariants {
		bound = append(bound, boundInvariant{i, r.tally.Invariant(i.InvariantKey)})
	}
	return bound
}

// applyEffects applies effects, and holds the state that they leave to the client's invariants.
// A pool's checks are let off, since they are there to meet what is broken.
func (e *Engine) applyEffects(v *invocation, a *program.Effects, env *expr.Env, stamp uint64) error {
	c, s := v.task.client, v.action.script
	if len(s.invariants) == 0 || len(a.Set) == 0 || s.apart != "" && c.population.sharedClient == nil {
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

// checkInvariants judges the state in the engine's environment for the run of s.
func (e *Engine) checkInvariants(v *invocation, s *script) {
	e.env.Shared = s.shared
	for _, i := range s.invariants {
		held, err := i.Expr.Bool(&e.env)
		switch i.record.Checked++; {
		case err == nil && held:
			i.record.Held++
		case err != nil || i.Kind == state.Always:
			e.recordViolation(v, s.run, i, err)
		}
	}
	e.env.Shared = v.action.script.shared
}

// checkExistingState gives a run that comes to a shared client the invariants that are true of it already.
func (e *Engine) checkExistingState(sh *sharedClient, s *script) {
	c := sh.population.staying.last
	if c == nil || !sh.up {
		return
	}
	env := e.taskEnv(&c.main)
	env.Shared, env.Previous = s.shared, append(env.Previous[:0], c.state...)
	for _, i := range s.invariants {
		if held, err := i.Expr.Bool(env); held && err == nil {
			i.record.Checked++
			i.record.Held++
		}
	}
}

// recordViolation counts a violation, and describes only a run's first few, since masking is slow.
func (e *Engine) recordViolation(v *invocation, r *run, i boundInvariant, err error) {
	if i.record.Violated++; r.described[i.InvariantKey] == metrics.MaxViolations {
		return
	}
	if r.described == nil {
		r.described = map[state.InvariantKey]int{}
	}
	r.described[i.InvariantKey]++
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

// stateDiff shows a client's state before and after a set, without the secrets of either.
// Of what came from a target, it shows the parts that an invariant reads.
func (e *Engine) stateDiff(v *invocation, reads [][]program.Path) (stored []state.StateChange) {
	spec, env := v.action.script.Client, e.env
	secrets := sanitize.AppendSensitive(slices.Clip(e.secrets(v)), spec, env.Previous)
	e.env = env // finding the secrets moved it, and the caller is not done with it
	for slot, name := range spec.StateNames {
		before, after := env.Previous[slot], env.State[slot]
		show := func(x value.Value) string {
			// A rehearsal's replies are the configuration's own mocks.
			if origin := spec.Origins[slot]; origin != program.NoReply && e.rehearsal == nil {
				x = value.Parse(sanitize.Excerpt(x, reads[slot], sanitize.TextFilters[origin]))
			}
			return sanitize.ShowState(spec, slot, x, secrets)
		}
		stored = append(stored, state.StateChange{Name: name, Changed: !before.Equal(after), Before: show(before), After: show(after)})
	}
	return stored
}
