package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

const notEnded = "the run has not ended"

// JUnit writes the run as a test suite: a case for its result, and one for each of its checks.
func (r Report) JUnit(w io.Writer) error {
	duration := time.Duration(r.DurationS * float64(time.Second))
	suite := junit.Suite{
		Name: "simulation." + termfmt.Safe(r.Simulation), Duration: duration, Output: r.Text(false),
		Properties: []junit.Property{{Name: "run", Value: r.Run}, {Name: "seed", Value: fmt.Sprint(r.Seed)}},
	}
	if r.Workspace != "" {
		suite.Properties = append(suite.Properties,
			junit.Property{Name: "workspace", Value: termfmt.Safe(r.Workspace)},
			junit.Property{Name: "hosts", Value: termfmt.Safe(strings.Join(r.Hosts, ", "))})
	}
	if r.StartedAt != nil {
		suite.Started = *r.StartedAt
	}
	result := junit.Case{Name: "result", Duration: duration}
	switch cause := junitCause(cmp.Or(r.Reason, string(r.Result))); r.Result {
	case state.ResultPassed:
	case state.ResultFailed:
		result.Failure = cause
	case state.ResultRunning:
		result.Error = junitCause(notEnded)
	default:
		result.Error = cause
	}
	suite.Cases = slices.Concat([]junit.Case{result},
		mapSlice(r.thresholdResults, r.thresholdCase), mapSlice(r.InvariantResults, r.invariantCase))
	for _, g := range r.GuardrailResults {
		details := append([]string{oneLine(g.Condition)}, mapSlice(r.breachesOf(g.Name), Breach.Sentence)...)
		suite.Cases = append(suite.Cases, r.checkCase("guardrail."+g.Name, g.Verdict, junitCause(g.Summary, details...)))
	}
	for _, f := range r.Faults {
		suite.Cases = append(suite.Cases, r.checkCase("fault."+f.Name, f.Verdict, junitCause(f.Outcome, f.summary())))
	}
	return junit.Write(w, suite)
}

func junitCause(message string, details ...string) *junit.Cause {
	return &junit.Cause{Message: termfmt.Safe(message), Detail: strings.Join(mapSlice(details, termfmt.Safe), "\n")}
}

func (r *Report) thresholdCase(t state.ThresholdResult) junit.Case {
	c := junit.Case{Name: "threshold." + termfmt.Safe(t.Name)}
	switch {
	case r.Result == state.ResultRunning:
		c.Skipped = junitCause(notEnded)
	case t.Verdict != state.Passed:
		details := strings.Join(conditionDetails(t), "; ")
		c.Failure = junitCause(cmp.Or(details, string(t.Verdict)), oneLine(t.Condition), details)
	}
	return c
}

func (r *Report) invariantCase(inv Invariant) junit.Case {
	c := junit.Case{Name: termfmt.Safe("client." + inv.Client + ".invariant." + inv.Name)}
	switch {
	case r.Result == state.ResultRunning && inv.Violated == 0:
		c.Skipped = junitCause(notEnded)
	case inv.Verdict != state.Passed:
		details := []string{inv.statement()}
		for _, v := range inv.Violations {
			details = slices.Concat(details, []string{v.Summary}, mapSlice(v.State, stateLine))
		}
		c.Failure = junitCause(inv.Summary, details...)
	}
	return c
}

// checkCase returns the case of a guardrail or a fault. If the check did not pass but the run did, the case is skipped,
// so that a suite has a failure only if its run did not pass.
func (r *Report) checkCase(name string, v state.Verdict, cause *junit.Cause) junit.Case {
	c := junit.Case{Name: termfmt.Safe(name)}
	switch {
	case r.Result == state.ResultRunning && v != state.Failed:
		c.Skipped = junitCause(notEnded)
	case v == state.Passed:
	case r.Result == state.ResultPassed || v == "":
		c.Skipped = cause
	default:
		c.Failure = cause
	}
	return c
}
