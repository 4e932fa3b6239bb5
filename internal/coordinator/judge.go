package coordinator

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/value"
)

// Conclude judges a run's thresholds and invariants by its figures so far and, if it has
// ended, gives it its result.
func Conclude(r *model.Run, thresholds []*compile.Threshold, totals *metrics.Totals) {
	r.Elapsed, r.Thresholds = totals.Elapsed, nil
	var failed []string
	for _, t := range thresholds {
		// A threshold reads the very JSON that a report prints, so the two cannot differ.
		tally, over := totals.Within(t.Window)
		text, err := json.Marshal(tally.Summarize(over, r.Declared))
		j := judge(t, thresholdFigures(text, t.Condition.Reads()))
		if over == 0 && t.Window != (model.Window{}) {
			j.Verdict = model.NoData // the run ended before it began
		}
		if sum := totals.Windows[t.Window]; sum != nil && sum.Partial {
			j.Error = "it was added after the first seconds of its window had left the history"
		}
		if err != nil {
			j.Verdict, j.Error = model.Failed, err.Error()
		}
		if r.Thresholds = append(r.Thresholds, j); j.Verdict != model.Passed {
			failed = append(failed, t.Name)
		}
	}
	r.Invariants = totals.Tally.Findings(r.Declared.Invariants)
	if r.Phase.Ended() {
		r.Result, r.Reason = result(r, failures(failed, r.Invariants))
	}
}

// Windows returns the parts of a run that thresholds judge by themselves.
func Windows(thresholds []*compile.Threshold) (windows []model.Window) {
	for _, t := range thresholds {
		if t.Window != (model.Window{}) {
			windows = append(windows, t.Window)
		}
	}
	return windows
}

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

func judge(t *compile.Threshold, figures value.Value) model.Judgement {
	j := model.Judgement{Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: model.Failed}
	empty := false
	for _, path := range t.Condition.Reads() {
		figure := figureAt(figures, path)
		empty = empty || figure.IsNull()
		if figure.Kind() != value.KindJSON {
			j.Figures = append(j.Figures, model.Figure{Path: strings.Join(path, "."), Value: figure.String()})
		}
	}
	switch held, err := t.Condition.Bool(&expr.Env{Result: figures}); {
	case empty:
		j.Verdict = model.NoData
	case err != nil:
		j.Error = err.Error()
	case held:
		j.Verdict = model.Passed
	}
	return j
}
