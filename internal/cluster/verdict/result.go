package verdict

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// describeFailures says in a clause each which thresholds and invariants fail a run.
func describeFailures(thresholds []string, invariants []state.InvariantResult) []string {
	var violated, unmet, unchecked []string
	for _, f := range invariants {
		switch {
		case f.Violated > 0:
			violated = append(violated, f.Name)
		case f.Verdict == state.NoData:
			unchecked = append(unchecked, f.Name)
		case f.Verdict != state.Passed:
			unmet = append(unmet, f.Name)
		}
	}
	return slices.Concat(
		clause("invariant", violated, "did not hold"),
		clause("invariant", unmet, "never came true"),
		clause("invariant", unchecked, "had nothing to check"),
		clause("threshold", thresholds, "did not hold"),
	)
}

// describeGuardrailsAndFaults does the same for guardrails and faults. A breach is not among them,
// since its on_breach has said what becomes of the run.
func describeGuardrailsAndFaults(r *state.Run) []string {
	var falseAtEnd, unjudged, idle []string
	for _, g := range r.Guardrails {
		switch {
		case r.GuardrailVerdict(g) == state.NoData:
			unjudged = append(unjudged, g.Name)
		case r.FalseAtEnd(g):
			falseAtEnd = append(falseAtEnd, g.Name)
		}
	}
	for _, f := range r.Declared.Faults {
		if r.FaultVerdict(f) == state.NoData {
			idle = append(idle, f.Name)
		}
	}
	return slices.Concat(
		clause("guardrail", falseAtEnd, "did not hold"),
		clause("guardrail", unjudged, "could never be judged"),
		clause("fault", idle, "touched no call"),
	)
}

// clause returns one such as "thresholds a, b did not hold", or none without names.
func clause(noun string, names []string, what string) []string {
	names = slices.Compact(names)
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 {
		noun += "s"
	}
	return []string{noun + " " + strings.Join(names, ", ") + " " + what}
}

func runResult(r *state.Run, failed []string) (state.Result, string) {
	failed = slices.Concat(failed, describeGuardrailsAndFaults(r))
	switch {
	case r.Stop != nil && (r.Stop.Early || r.StartedAt.IsZero()):
		return state.ResultStopped, r.Stop.Reason
	case len(r.Gaps) > 0:
		return state.ResultStopped, "incomplete: " + r.Gaps[0].Reason
	case len(r.Thresholds) == 0: // every simulation has some
		return state.ResultStopped, "incomplete: its thresholds could not be read"
	case len(failed) > 0:
		return state.ResultFailed, strings.Join(failed, "; ")
	case r.Stop != nil:
		return state.ResultPassed, r.Stop.Reason
	}
	return state.ResultPassed, "ran to its end"
}
