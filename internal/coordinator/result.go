package coordinator

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/model"
)

// failures says in a clause each what fails a run.
func failures(thresholds []string, invariants []model.Finding) (clauses []string) {
	say := func(noun string, names []string, what string) {
		if names = slices.Compact(names); len(names) > 1 {
			noun += "s"
		}
		if len(names) > 0 {
			clauses = append(clauses, noun+" "+strings.Join(names, ", ")+" "+what)
		}
	}
	var violated, unmet []string
	for _, f := range invariants {
		if f.Violated > 0 {
			violated = append(violated, f.Name)
		} else if f.Verdict != model.Passed {
			unmet = append(unmet, f.Name)
		}
	}
	say("invariant", violated, "did not hold")
	say("invariant", unmet, "never came true")
	say("threshold", thresholds, "did not hold")
	return clauses
}

func result(r *model.Run, failed []string) (model.Result, string) {
	switch {
	case r.Stop != nil && (r.Stop.Early || r.StartedAt.IsZero()):
		return model.ResultStopped, r.Stop.Reason
	case len(r.Gaps) > 0:
		return model.ResultStopped, "incomplete: " + r.Gaps[0].Reason
	case len(r.Thresholds) == 0: // every simulation has some
		return model.ResultStopped, "incomplete: its thresholds could not be read"
	case len(failed) > 0:
		return model.ResultFailed, strings.Join(failed, "; ")
	case r.Stop != nil:
		return model.ResultPassed, r.Stop.Reason
	}
	return model.ResultPassed, "ran to its end"
}
