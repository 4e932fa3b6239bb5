package acceptance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/lang/program"
)

// JudgeCase is Judge for a test with faults. Under a fault, actions may fail and a session may be
// turned away from a forced step. The fault-free pass has shown that neither happens otherwise.
func JudgeCase(t *program.Test, p Pass, c cases.Case, seen cases.Observations) PassResult {
	staged := t
	if t.Faults.Stage == program.StageMechanism {
		staged = forMechanism(*t, len(c) > 0)
	}
	more := fields{"injected": encode(append(cases.Case{}, c...)), "observed": encode(seen)}
	o := judgeClients(staged, p.PassResult, more)
	if len(c) == 0 {
		o.requireAnswers(t, p)
	} else {
		o.Failures = slices.DeleteFunc(o.Failures, func(f Failure) bool { return f.Kind == ofForce })
	}
	return o
}

// forMechanism lets sessions fail under a fault, and asks only that they do not without one.
func forMechanism(t program.Test, faulty bool) *program.Test {
	t.Roles = slices.Clone(t.Roles)
	for i, r := range t.Roles {
		own := *r
		own.MayFail, t.Roles[i] = faulty, &own
	}
	if !faulty {
		t.Assertions = nil
	}
	return &t
}

// AddCases takes in what a stage found. outcomes has the failed cases, by their text.
func (r *Result) AddCases(found cases.StageResult, outcomes map[string]PassResult, replay func(cases.Case) string) {
	r.Faults = &found
	for _, t := range found.Cases {
		var o PassResult
		if t.Minimal {
			o.Failures = outcomes[t.Injected.String()].Failures
		}
		for i := range o.Failures {
			if o.Failures[i].Injected = t.Injected; len(t.Injected) > 0 {
				o.Failures[i].Replay = replay(t.Injected)
			} else {
				o.FailedActions = outcomes[""].FailedActions
			}
		}
		r.AddPass(o)
	}
	for _, site := range found.Unreached {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s came only under a fault, and was never failed itself; raise at_once.", site))
	}
	if n := r.count(cases.Retried) + r.count(cases.Missed); n > 0 && r.Passed {
		r.Abort(Errored, fmt.Sprintf("No verdict on %s of the cases.", termfmt.Count(int64(n))))
	}
}

// RequireConclusive withdraws the pass of a whole stage that could not have failed: one that never failed a
// dependency that it lists, or a mechanism stage with no assertion.
func (r *Result) RequireConclusive(t *program.Test) {
	if !r.Passed {
		return
	}
	if t.Faults.Stage == program.StageMechanism && len(t.Assertions) == 0 {
		r.Abort(Errored, "No verdict: the mechanism stage only measures. Add an assert block that reads observed.")
		return
	}
	failed := map[string]bool{}
	for _, trial := range r.Faults.Cases {
		for _, f := range trial.Injected {
			failed[f.Dependency] = true
		}
	}
	for _, name := range t.Faults.Dependencies {
		if t.Faults.DependenciesListed && !failed[name] {
			const remedy = "raise at_once, or leave it out of dependencies."
			r.Abort(Errored, "No verdict on dependency."+name+", which was never failed: "+remedy)
		}
	}
}

// AbortWithResilienceOff says why resilience_on did not follow resilience_off.
func (r *Result) AbortWithResilienceOff(why string, stopped bool) {
	status := Errored
	if stopped {
		status = Stopped
	}
	r.Abort(status, strings.TrimSpace(r.Error+"\nRESILIENCE MAY STILL BE OFF in the service; switch it on yourself.\n"+why))
}

func (r *Result) count(v cases.Verdict) (n int) {
	for _, t := range r.Faults.Cases {
		if t.Verdict == v {
			n++
		}
	}
	return n
}
