// Package verdict judges a run by its metrics: it evaluates the thresholds and invariants, and derives the result.
package verdict

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Judge judges a run's thresholds and invariants by its figures so far and, if it has
// ended, gives it its result.
func Judge(r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) {
	r.Elapsed, r.Thresholds = totals.Elapsed, nil
	var failed []string
	unread := findUnreadFailures(r, thresholds, totals)
	for _, t := range thresholds {
		result := judgeThreshold(r, t, totals, unread)
		r.Thresholds = append(r.Thresholds, result)
		if result.Verdict != state.Passed {
			failed = append(failed, t.Name)
		}
	}
	r.Invariants = totals.Metrics.InvariantResults(r.Declared.Invariants)
	if r.Phase.Ended() {
		r.Result, r.Reason = runResult(r, describeFailures(failed, r.Invariants))
	}
}

// judgeThreshold gives a threshold its verdict on the figures so far.
func judgeThreshold(r *state.Run, t *program.Threshold, totals *metrics.Totals, unread unreadFailures) state.ThresholdResult {
	if t.Condition == nil {
		const sealed = "it reads a sensitive value, which is sealed"
		return state.ThresholdResult{Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: state.Pending.InPhase(r.Phase), Error: sealed}
	}
	counted, over := totals.ForWindow(t.Window)
	summary := counted.Summarize(over, r.Declared)
	result := judgeSummary(t, &summary)
	if t.IsDefault() && t.Name == program.SessionsThreshold && wasStoppedInOnStart(r, &summary.Sessions) {
		return state.ThresholdResult{
			Name: t.Name, Window: t.Window, Verdict: state.Passed, Condition: "metrics.sessions.failed_starts == 0",
			Figures: []state.Figure{{Path: "sessions.failed_starts", Value: "0"}},
		}
	}
	if t.IsDefault() && result.Verdict != state.Failed {
		if broken := firstBrokenRule(t, r, &summary, unread); broken != nil {
			result = broken.result(t)
		}
	}
	if over == 0 && t.Window != (state.Window{}) {
		result.Verdict = state.NoData // its window has not begun
	}
	if isCustomErrors(t) && result.Verdict != state.Failed {
		if broken := unread.brokenRule(r, t, totals); broken != nil {
			result = broken.result(t)
			result.Window = builtInWindow(r, t)
			return result
		}
	}
	sum := totals.Windows[t.Window]
	windowIsOver := t.Window.Until > 0 && totals.Elapsed >= t.Window.Until
	switch {
	case sum != nil && sum.Partial:
		result.Error = "it was added after the first seconds of its window had left the history"
	case result.Verdict == state.NoData && !r.Phase.Ended() && !windowIsOver:
		result.Verdict = state.Pending
	}
	return result
}

// judgeSummary evaluates a threshold's condition, which passes only on evidence.
func judgeSummary(t *program.Threshold, summary *metrics.Summary) state.ThresholdResult {
	// A threshold reads the very JSON that a report prints, so the two cannot differ.
	text, err := json.Marshal(summary)
	figures := figure.ParseWithEvidence(text, t.Condition.Reads())
	result := evaluateThreshold(t, figures)
	if err != nil {
		result.Verdict, result.Error = state.Failed, err.Error()
	}
	if result.Verdict != state.Passed {
		return result
	}
	for _, path := range t.Condition.Reads() {
		if !figure.HasEvidence(figures, path) {
			result.Verdict, result.Error = state.NoData, "nothing happened that "+strings.Join(path, ".")+" could have counted"
			return result
		}
	}
	for _, path := range t.Unverified {
		if hint := misspellingHint(value.Parse(string(text)), path); hint != "" {
			result.Verdict, result.Error = state.NoData, hint
			return result
		}
	}
	return result
}

// misspellingHint describes a kind that is read and did not occur, if one of nearly that name did.
func misspellingHint(figures value.Value, path []string) string {
	name := path[len(path)-1]
	var occurred []string
	for key := range figure.At(figures, path[:len(path)-1]...).Elements() {
		kind, _ := key.AsString()
		occurred = append(occurred, kind)
	}
	guess := suggest.DidYouMean(name, occurred)
	if guess == "" || slices.Contains(occurred, name) {
		return ""
	}
	return fmt.Sprintf("Nothing was counted as %q, but something was under a similar name.%s", name, guess)
}

// Windows returns the parts of a run that thresholds judge by themselves.
func Windows(thresholds []*program.Threshold) (windows []state.Window) {
	for _, t := range thresholds {
		if t.Window != (state.Window{}) {
			windows = append(windows, t.Window)
		}
	}
	return windows
}

func evaluateThreshold(t *program.Threshold, figures value.Value) state.ThresholdResult {
	result := state.ThresholdResult{Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: state.Failed}
	var empty bool
	result.Figures, empty = figure.List(figures, t.Condition.Reads())
	held, err := t.Condition.StrictBool(&expr.Env{Result: figures})
	switch {
	case empty:
		result.Verdict = state.NoData
	case expr.IsEmptyListError(err):
		result.Verdict, result.Error = state.NoData, err.Error()
	case err != nil:
		result.Error = err.Error()
	case held:
		result.Verdict = state.Passed
	}
	return result
}
