package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// probe is a guardrail's probe: a population of one client, whose only work is a background block.
type probe struct {
	population *population
	// answered is set once the probe has had a result.
	answered bool
}

// configureGuardrails switches to a revision's guardrails. The agent that has shard 0 runs the probes.
func (e *Engine) configureGuardrails(r *run, at time.Duration) {
	rev, old := r.currentRevision, r.probes
	r.guardrailWindows, r.probes = nil, nil
	for _, g := range rev.Simulation.Guardrails {
		if g.Probe == nil {
			r.guardrailWindows = append(r.guardrailWindows, g.Window)
		} else if r.share.Has(0) {
			s := newScript(r, rev, &program.Population{Name: g.Name, Client: g.Probe}, r.params[""].latest(), r.sharedStates)
			s.auxiliary, s.providers = "guardrail."+g.Name, r.neededProviders
			p := newManualPopulation(s, new(metrics.Sessions))
			p.probe = &probe{population: p}
			p.owner = p.probe
			r.probes = append(r.probes, p)
			e.timers.set(&p.timer, at)
			e.applyOutages(p)
		}
	}
	r.guardrailWindows = slices.Compact(slices.Sorted(slices.Values(r.guardrailWindows)))
	for _, p := range old {
		e.abortPopulation(p)
	}
}

// finishProbes stops the probes of a run whose load has ended. A probe that is waiting for its first answer gets the
// run's grace, unless the run was stopped, so that a very short run is judged too.
func (e *Engine) finishProbes(r *run) {
	var waiting []*population
	for _, p := range r.probes {
		inFlight := false
		p.eachClient(func(c *client) { inFlight = inFlight || c.inFlight > 0 })
		if inFlight && !p.probe.answered && !r.drained {
			e.drainPopulation(p)
			waiting = append(waiting, p)
		} else {
			e.abortPopulation(p)
		}
	}
	r.probes = waiting
}

func (pr *probe) wake(e *Engine, at time.Duration) {
	if p := pr.population; !p.ended && !p.paused && p.size() == 0 {
		e.spawn(p, 0, at)
		// The first probe is sent at once.
		e.timers.set(&p.staying.last.background.tickers[0].timer, at)
	}
}

func (e *Engine) recordProbe(v *invocation, f attemptFailure, result string) {
	p := v.task.client.population
	p.probe.answered = true
	entry := state.Probe{Guardrail: p.script.Name}
	if f.kind == "" {
		env := e.invocationEnv(v)
		env.Result = value.Parse(result)
		var err error
		if entry.Held, err = v.action.Condition.StrictBool(env); err != nil {
			f = exprFailure(err)
		}
		entry.Empty = expr.IsEmptyListError(err)
		if entry.Empty {
			f.message = "the probe's answer was empty: " + f.message +
				". Correct the query or, if an empty answer is good, begin the condition with length(...) == 0 ||"
		}
		entry.Margin = v.action.Margin.Evaluate(env, entry.Held)
		entry.Figures = e.probeFigures(v, env)
	}
	entry.Error = e.describeFailure(v, f)
	p.run.probeResults = append(p.run.probeResults, entry)
}

// probeFigures returns the parts of a result that a probe's condition names.
func (e *Engine) probeFigures(v *invocation, env *expr.Env) (figures []state.Figure) {
	for _, f := range v.action.ConditionFigures {
		x, err := f.Value.Eval(env)
		if err != nil {
			continue // the condition did not need it, or has failed for it
		}
		var shownPaths []program.Path
		if !x.IsArray() && !x.IsObject() {
			shownPaths = []program.Path{{}}
		}
		figures = append(figures, state.Figure{Path: f.Name, Value: sanitize.Excerpt(x, shownPaths, sanitize.IsNumberOrWord)})
	}
	// Finding the secrets changes env, so it comes after all the figures are evaluated.
	secrets := e.secrets(v)
	for i := range figures {
		figures[i].Value = redact.Text(figures[i].Value, secrets)
	}
	return figures
}

// countOverdue counts the attempts that have been in flight for longer than a guardrail's window. A target that only
// hangs shows in no other figure.
func (e *Engine) countOverdue(r *run) (overdue []state.Overdue) {
	if len(r.guardrailWindows) == 0 {
		return nil
	}
	counts := map[state.Overdue]int64{}
	for c := range e.calls.all {
		a := c.invocation.action
		for _, length := range r.guardrailWindows {
			if s := a.script; s.run == r && s.auxiliary == "" && !a.HeldOpen && c.messages == 0 && e.now-c.sentAt > length {
				counts[state.Overdue{Window: length, Population: s.Name, Route: s.route, Action: a.Name}]++
			}
		}
	}
	for key, count := range counts {
		key.Count = count
		overdue = append(overdue, key)
	}
	slices.SortFunc(overdue, func(a, b state.Overdue) int {
		return cmp.Or(cmp.Compare(a.Window, b.Window), cmp.Compare(a.Population, b.Population),
			cmp.Compare(a.Route, b.Route), cmp.Compare(a.Action, b.Action))
	})
	return overdue
}
