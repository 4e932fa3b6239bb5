package rehearsal

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const maxLastEvents = 20

// Failure is the first thing that went wrong in a rehearsal.
type Failure struct {
	Reason string
	// Client is the client that failed, and At the time on the run's clock. Both are zero if no single client failed.
	Client *trace.ClientRef
	At     time.Duration
}

// firstClientFailure returns the earlier of the first violation in some runs and the first expression that failed in
// them, or nil. An expression that failed in a pool's check counts for every run.
func (w *world) firstClientFailure(runs ...*playedRun) (first *Failure) {
	if m := w.engine.FirstEvalFailure(); m != nil {
		isOwner := func(r *playedRun) bool { return r.sim.Name == m.Client.Simulation }
		if slices.ContainsFunc(runs, isOwner) || !slices.ContainsFunc(w.runs, isOwner) {
			first = &Failure{"an expression failed at " + m.Message, &m.Client, m.At - w.startDelay()}
		}
	}
	for _, r := range runs {
		for _, f := range r.total.InvariantResults(r.sim.Declared.Invariants) {
			if len(f.Violations) == 0 {
				continue
			}
			v := f.Violations[0]
			client := trace.ClientRef{
				Simulation: r.sim.Name, Population: cmp.Or(v.Population, "client."+f.Client), ID: v.ClientID,
			}
			if at := v.At + r.startDelay(w.Epoch) - w.startDelay(); first == nil || at < first.At {
				first = &Failure{"invariant " + f.Name + " did not hold", &client, at}
			}
		}
	}
	return first
}

// judgedRun returns the run's record, changed where a rehearsal judges differently. A failed expression fails the run.
// With -vary or -lean, which add failures on purpose, thresholds and `sometimes` invariants are not judged.
func (w *world) judgedRun(played *playedRun) *state.Run {
	r, clientFailure := *played.record, w.firstClientFailure(played)
	r.Declared.Faults = played.sim.Declared.Faults
	if w.varied() {
		r.Thresholds = nil
		r.Invariants = slices.DeleteFunc(slices.Clone(r.Invariants), func(f state.InvariantResult) bool {
			return f.Kind == state.Sometimes && f.Violated == 0
		})
		if r.Result == state.ResultFailed {
			r.Result = state.ResultPassed
		}
		if r.Result == state.ResultPassed {
			r.Reason = "the seed was varied, so thresholds, guardrails and `sometimes` invariants were not judged"
		}
		unchecked := slices.IndexFunc(r.Invariants, func(f state.InvariantResult) bool { return f.Verdict == state.NoData })
		if unchecked >= 0 && clientFailure == nil && r.Result == state.ResultPassed {
			r.Result, r.Reason = state.ResultFailed, "invariant "+r.Invariants[unchecked].Name+" had nothing to check"
		}
	}
	if clientFailure != nil && r.Result == state.ResultPassed {
		r.Result, r.Reason = state.ResultFailed, clientFailure.Reason
	}
	return &r
}

// failure returns why a seed fails under -seeds, or nil. Invariants that were never checked, or never came true, are
// judged later, over all the seeds together.
func (r *Result) failure() *Failure {
	switch {
	case r.Err != nil:
		return &Failure{Reason: r.Err.Error()}
	case r.ClientFailure != nil:
		return r.ClientFailure
	}
	for i, run := range r.Runs() {
		if f := run.failure(); f != nil && i == 0 {
			return f
		} else if f != nil {
			return &Failure{Reason: InPartner(run.Simulation, f.Reason)}
		}
	}
	return nil
}

// InPartner adds to a reason that it is that of a partner, and not of the rehearsed simulation.
func InPartner(partner *program.Simulation, reason string) string {
	return "in simulation." + partner.Name + ", " + reason
}

func (r RunResult) failure() *Failure {
	if r.Run.Result == state.ResultStopped {
		return &Failure{Reason: r.Run.Reason}
	}
	for _, result := range r.Run.Thresholds {
		if result.Verdict != state.Passed && !r.failsOnlyByInjection(result) {
			return &Failure{Reason: "threshold " + result.Name + " did not hold"}
		}
	}
	for _, g := range r.Run.Guardrails {
		switch {
		case r.Run.GuardrailVerdict(g) == state.NoData:
			return &Failure{Reason: "guardrail " + g.Name + " could never be judged"}
		case r.Run.FalseAtEnd(g):
			return &Failure{Reason: "guardrail " + g.Name + " did not hold"}
		}
	}
	return nil
}

// failsOnlyByInjection reports whether a built-in threshold failed only because of the mocks' fail_percent.
func (r RunResult) failsOnlyByInjection(result state.ThresholdResult) bool {
	sim := r.Simulation
	t := sim.Thresholds[slices.IndexFunc(sim.Thresholds, func(t *program.Threshold) bool { return t.Name == result.Name })]
	// If the simulation has its own threshold on errors, the built-in rule still judges the errors that it ignores. That
	// result has the threshold's name, but the built-in rule's condition.
	builtIn := t.BuiltIn || result.Condition != t.Source
	if !builtIn || t.Name == program.DeliveredThreshold || result.Verdict != state.Failed {
		return false
	}
	m := r.Metrics.Summarize(r.Run.Elapsed, r.Run.Declared)
	for _, p := range m.Population {
		if failsWithoutInjection(t, p) {
			return false
		}
	}
	return m.Errors[injectedKind] > 0
}

// failsWithoutInjection reports whether a population breaks a built-in threshold by more than fail_percent explains.
func failsWithoutInjection(t *program.Threshold, p metrics.PopulationFigures) bool {
	const allowedShare = 0.01
	if t.Name == program.SessionsThreshold {
		if rate := p.Sessions.BehaviorFailureRate; rate != nil && *rate > allowedShare {
			return true
		}
	}
	for _, a := range p.Action {
		if a.OK == 0 && a.Failed > a.Errors[injectedKind] {
			return true
		}
	}
	return float64(p.Failed-p.Errors[injectedKind]) > allowedShare*float64(p.OK+p.Failed)
}

// LastEvents rehearses again, and returns the last events of the client that failed.
func LastEvents(sim *program.Simulation, o Options, f *Failure) (events []trace.Event) {
	if f == nil || f.Client == nil {
		return nil
	}
	o.Only, o.OnSample = f.Client, nil
	o.Observe = func(e trace.Event) {
		if e.At <= f.At {
			events = append(events[max(len(events)+1-maxLastEvents, 0):], e)
		}
	}
	w := newObservedWorld(sim, o)
	w.play(func() bool { return !w.main.record.StartedAt.IsZero() && w.now-w.startDelay() > f.At })
	return events
}

// SkippedCheck is a check of the configuration that a rehearsal does not make.
type SkippedCheck struct {
	// Address names the check, as in "pool.riders.check.card".
	Address string `json:"address"`
	// Reason is for people, and may be reworded.
	Reason string `json:"reason"`
}

// SkippedChecks lists the checks that a rehearsal leaves out. A varied seed (-vary, -lean) has extra failures.
// The address of a partner's check begins with that of the partner.
func SkippedChecks(sim *program.Simulation, o Options) []SkippedCheck {
	skipped := append(providerChecks(usedPools(withPartners(sim, o.Partners))), skippedInSimulation(sim, o)...)
	for _, partner := range o.Partners {
		for _, check := range skippedInSimulation(partner, o) {
			skipped = append(skipped, SkippedCheck{"simulation." + partner.Name + "." + check.Address, check.Reason})
		}
	}
	return skipped
}

func skippedInSimulation(sim *program.Simulation, o Options) (skipped []SkippedCheck) {
	for _, f := range sim.Faults {
		skipped = append(skipped, SkippedCheck{"fault." + f.Name, "not injected: a rehearsal has mocks, and no proxy"})
	}
	const varied = "not judged, as the seed was varied"
	for _, t := range sim.Thresholds {
		if o.varied() {
			skipped = append(skipped, SkippedCheck{"threshold." + t.Name, varied})
		} else if o.endsBefore(t) {
			reason := "not judged, as its window begins at " + value.FormatDuration(t.Window.After) + ", beyond -for"
			skipped = append(skipped, SkippedCheck{"threshold." + t.Name, reason})
		}
	}
	if !o.varied() {
		return skipped
	}
	for _, g := range sim.Guardrails {
		skipped = append(skipped, SkippedCheck{"guardrail." + g.Name, varied})
	}
	for _, i := range sim.Declared.Invariants {
		if i.Kind == state.Sometimes {
			skipped = append(skipped, SkippedCheck{"client." + i.Client + ".invariant." + i.Name, varied})
		}
	}
	return skipped
}

func providerChecks(pools []*program.Pool) []SkippedCheck {
	const reason = "not made: it is a provider's check, and a rehearsal calls no provider. Items were used without it"
	skipped := []SkippedCheck{}
	for _, p := range pools {
		for _, check := range p.Checks {
			isCheck := func(a *program.Action) bool { return a.Role == schema.RoleCheck && a.Name == "check."+check.Name }
			if slices.ContainsFunc(p.CheckSimulation.Actions, isCheck) {
				skipped = append(skipped, SkippedCheck{state.PoolAddress(p.Name) + ".check." + check.Name, reason})
			}
		}
	}
	return skipped
}

// endsBefore reports whether the rehearsal is drained before a threshold's window begins.
func (o Options) endsBefore(t *program.Threshold) bool { return o.For > 0 && t.Window.After >= o.For }
