package coordinator

import (
	"encoding/json"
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
