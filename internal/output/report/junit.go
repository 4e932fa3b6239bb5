package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

// JUnit writes the run as a suite: a case for its result, and one for each threshold, invariant, guardrail and fault.
func (r Report) JUnit(w io.Writer) error {
	took := time.Duration(r.DurationS * float64(time.Second))
	suite := junit.Suite{
		Name: "simulation." + termfmt.Safe(r.Simulation), Duration: took, Output: r.Text(false),
		Properties: []junit.Property{{Name: "run", Value: r.Run}, {Name: "seed", Value: fmt.Sprint(r.Seed)}},
	}
	if r.StartedAt != nil {
		suite.Started = *r.StartedAt
	}
	result := junit.Case{Name: "result", Duration: took}
	switch cause := (&junit.Cause{Message: termfmt.Safe(cmp.Or(r.Reason, string(r.Result)))}); r.Result {
	case state.ResultPassed:
	case state.ResultFailed:
		result.Failure = cause
	case state.ResultRunning:
		result.Error = &junit.Cause{Message: notEnded}
	default:
		result.Error = cause
	}
	suite.Cases = append(suite.Cases, result)
	for _, j := range r.judgements {
		suite.Cases = append(suite.Cases, r.thresholdCase(j))
	}
	for _, f := range r.InvariantResults {
		suite.Cases = append(suite.Cases, r.invariantCase(f))
	}
	for _, g := range r.GuardrailResults {
		suite.Cases = append(suite.Cases, r.guardrailCase(g))
	}
	for _, f := range r.Faults {
		cause := junit.Cause{Message: termfmt.Safe(f.Outcome), Detail: termfmt.Safe(f.summary())}
		suite.Cases = append(suite.Cases, r.checkCase("fault."+termfmt.Safe(f.Name), f.Verdict, cause))
	}
	return junit.Write(w, suite)
}

const notEnded = "the run has not ended"

func (r *Report) thresholdCase(j state.ThresholdResult) junit.Case {
	c := junit.Case{Name: "threshold." + termfmt.Safe(j.Name)}
	switch {
	case r.Result == state.ResultRunning:
		c.Skipped = &junit.Cause{Message: notEnded}
	case j.Verdict != state.Passed:
		why := termfmt.Safe(strings.Join(grounds(j), "; "))
		c.Failure = &junit.Cause{Message: cmp.Or(why, string(j.Verdict)), Detail: termfmt.Safe(oneLine(j.Condition)) + "\n" + why}
	}
	return c
}

func oneLine(source string) string { return strings.Join(strings.Fields(source), " ") }
