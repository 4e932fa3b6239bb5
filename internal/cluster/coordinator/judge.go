package coordinator

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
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
		j := judgeThreshold(r, t, totals, unread)
		r.Thresholds = append(r.Thresholds, j)
		if j.Verdict != state.Passed {
			failed = append(failed, t.Name)
		}
	}
	r.Invariants = totals.Metrics.InvariantResults(r.Declared.Invariants)
	if r.Phase.Ended() {
		r.Result, r.Reason = result(r, failures(failed, r.Invariants))
	}
}

// judgeThreshold gives a threshold its verdict on the figures so far.
func judgeThreshold(r *state.Run, t *program.Threshold, totals *metrics.Totals, unread unreadFailures) state.ThresholdResult {
	if t.Condition == nil {
		const sealed = "it reads a sensitive value, which is sealed"
		return state.ThresholdResult{Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: state.Pending.InPhase(r.Phase), Error: sealed}
	}
	tally, over := totals.ForWindow(t.Window)
	summary := tally.Summarize(over, r.Declared)
	j := judgeSummary(t, &summary)
	if t.IsDefault() && t.Name == program.SessionsThreshold && stoppedInOnStart(r, &summary.Sessions) {
		return state.ThresholdResult{
			Name: t.Name, Window: t.Window, Verdict: state.Passed, Condition: "metrics.sessions.failed_starts == 0",
			Figures: []state.Figure{{Path: "sessions.failed_starts", Value: "0"}},
		}
	}
	if t.IsDefault() && j.Verdict != state.Failed {
		if broken := firstBrokenRule(t, r, &summary, unread); broken != nil {
			j = broken.judgement(t)
		}
	}
	if over == 0 && t.Window != (state.Window{}) {
		j.Verdict = state.NoData // its window has not begun
	}
	if isOwnErrors(t) && j.Verdict != state.Failed {
		if broken := unread.brokenRule(r, t, totals); broken != nil {
			j = broken.judgement(t)
			j.Window = builtInWindow(r, t)
			return j
		}
	}
	sum := totals.Windows[t.Window]
	windowIsOver := t.Window.Until > 0 && totals.Elapsed >= t.Window.Until
	switch {
	case sum != nil && sum.Partial:
		j.Error = "it was added after the first seconds of its window had left the history"
	case j.Verdict == state.NoData && !r.Phase.Ended() && !windowIsOver:
		j.Verdict = state.Pending
	}
	return j
}

// judgeSummary evaluates a threshold's condition, which passes only on evidence.
func judgeSummary(t *program.Threshold, summary *metrics.Summary) state.ThresholdResult {
	// A threshold reads the very JSON that a report prints, so the two cannot differ.
	text, err := json.Marshal(summary)
	figures := thresholdFigures(text, t.Condition.Reads())
	j := evaluateThreshold(t, figures)
	if err != nil {
		j.Verdict, j.Error = state.Failed, err.Error()
	}
	if j.Verdict != state.Passed {
		return j
	}
	for _, path := range t.Condition.Reads() {
		if !hasEvidence(figures, path) {
			j.Verdict, j.Error = state.NoData, "nothing happened that "+strings.Join(path, ".")+" could have counted"
			return j
		}
	}
	for _, path := range t.Unverified {
		if doubt := misspelling(value.Parse(string(text)), path); doubt != "" {
			j.Verdict, j.Error = state.NoData, doubt
			return j
		}
	}
	return j
}

// misspelling describes a kind that is read and did not occur, if one of nearly that name did.
func misspelling(figures value.Value, path []string) string {
	name := path[len(path)-1]
	var occurred []string
	for key := range figureAt(figures, path[:len(path)-1]).Elements() {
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
	j := state.ThresholdResult{Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: state.Failed}
	empty := false
	for _, path := range t.Condition.Reads() {
		figure := figureAt(figures, path)
		empty = empty || figure.IsNull()
		if figure.Kind() != value.KindJSON {
			j.Figures = append(j.Figures, state.Figure{Path: strings.Join(path, "."), Value: figure.String()})
		}
	}
	switch held, err := t.Condition.StrictBool(&expr.Env{Result: figures}); {
	case empty:
		j.Verdict = state.NoData
	case expr.IsEmptyListError(err):
		j.Verdict, j.Error = state.NoData, err.Error()
	case err != nil:
		j.Error = err.Error()
	case held:
		j.Verdict = state.Passed
	}
	return j
}
