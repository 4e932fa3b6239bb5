package rehearsal

import (
	"slices"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// SkippedCheck is a check of the configuration that a rehearsal does not make.
type SkippedCheck struct {
	// Address names the check, as in "pool.riders.check.card".
	Address string `json:"address"`
	// Reason is for people, and may be reworded.
	Reason string `json:"reason"`
}

// SkippedChecks lists the checks that a rehearsal leaves out. A varied seed (-vary, -lean) has extra failures.
func SkippedChecks(sim *program.Simulation, o Options) []SkippedCheck {
	skipped := providerChecks(sim)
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

func providerChecks(sim *program.Simulation) []SkippedCheck {
	const reason = "not made: it is a provider's check, and a rehearsal calls no provider. Items were used without it"
	skipped := []SkippedCheck{}
	for _, p := range sim.UsedPools() {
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
