package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/revision"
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
			spec := &program.Population{Name: g.Name, Client: g.Probe}
			s := revision.NewScript(r, rev, spec, r.params[""].Latest(), r.sharedStates)
			s.Auxiliary, s.Providers = "guardrail."+g.Name, r.neededProviders
			p := newManualPopulation(s, new(metrics.Sessions))
			p.probe = &probe{population: p}
			p.Owner = p.probe
			r.probes = append(r.probes, p)
			e.timers.Set(&p.timer, at)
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
		e.first.timers.Set(&p.staying.Last().background.tickers[0].workerTimer, at)
	}
}

func (w *Worker) recordProbe(v *invocation, f attempt.Failure, result string) {
	p := v.client.population
	p.probe.answered = true
	var entry state.Probe
	if f.Kind == "" {
		env := w.invocationEnv(v)
		env.Result = value.Parse(result)
		entry, f = attempt.JudgeProbe(v.action.Action, env)
		entry.Figures = sanitize.ProbeFigures(v.action.Action, env, func() []string { return w.secrets(v) })
	}
	entry.Guardrail, entry.Error = p.script.Name, w.describeFailure(v, f)
	p.run.probeResults = append(p.run.probeResults, entry)
}
