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

// Judge evaluates a run's thresholds and invariants on its totals so far, and sets its result if it has ended.
func Judge(r *state.Run, thresholds []*program.Threshold, totals *metrics.Totals) {
	r.Elapsed, r.Thresholds = totals.Elapsed, nil
	var failed []string
	unchecked := findUncheckedFailures(r, thresholds, totals)
	for _, t := range thresholds {
		result := judgeThreshold(r, t, totals, unchecked)
		r.Thresholds = append(r.Thresholds, result)
		if result.Verdict != state.Passed {
			failed = append(failed, t.Name)
		}
	}
	r.Invariants = totals.Metrics.InvariantResults(r.Declared.Invariants)
	if r.Phase.Ended() {
		losses := describeLosses(totals.Metrics.WithAccounts(r.QueueAccounts))
		r.Result, r.Reason = runResult(r, append(describeFailures(failed, r.Invariants), losses...))
	}
}

func judgeThreshold(
	r *state.Run, t *program.Threshold, totals *metrics.Totals, unchecked uncheckedFailures,
) state.ThresholdResult {
	if t.Condition == nil {
		return state.ThresholdResult{
			Name: t.Name, Condition: t.Source, Window: t.Window, Verdict: state.Pending.InPhase(r.Phase),
			Error: "it reads a sensitive value, which is sealed",
		}
	}
	counted, duration := totals.ForWindow(t.Window)
	if t.Window.Until == 0 {
		counted = counted.WithAccounts(r.QueueAccounts)
	}
	summary := counted.Summarize(duration, r.Declared)
	result := judgeSummary(t, &summary)
	if t.BuiltIn && t.Name == program.SessionsThreshold && wasStoppedInOnStart(r, &summary.Sessions) {
		return state.ThresholdResult{
			Name: t.Name, Window: t.Window, Verdict: state.Passed, Condition: "metrics.sessions.failed_starts == 0",
			Figures: []state.Figure{{Path: "sessions.failed_starts", Value: "0"}},
		}
	}
	if t.BuiltIn && result.Verdict != state.Failed {
		// An action with apart = true is in no total, but sessions depend on it, and it is load that must be sent.
		judged := summary
		if t.Name != program.ErrorsThreshold && hasApartActions(&summary) {
			judged = counted.SummarizeSent(duration, r.Declared)
		}
		if broken := firstBrokenRule(t, r, &judged, unchecked); broken != nil {
			result = broken.noteApart(&summary, &judged).result(t)
		}
	}
	if duration == 0 && t.Window != (state.Window{}) {
		result.Verdict = state.NoData // its window has not begun
	}
	if isCustomErrors(t) && result.Verdict != state.Failed {
		if broken := unchecked.firstBrokenRule(r, t, totals); broken != nil {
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

// judgeSummary evaluates a threshold's condition, which passes only if the figures that it reads had data.
func judgeSummary(t *program.Threshold, summary *metrics.Summary) state.ThresholdResult {
	// A threshold reads the same JSON that a report prints, so the two cannot differ.
	text, encodeErr := json.Marshal(summary)
	figures := figure.ParseWithEvidence(text, t.Condition.Reads())
	listed, anyNull := figure.List(figures, t.Condition.Reads())
	result := state.ThresholdResult{Name: t.Name, Condition: t.Source, Window: t.Window, Figures: listed}
	holds, err := t.Condition.StrictBool(&expr.Env{Result: figures})
	switch {
	case encodeErr != nil:
		result.Verdict, result.Error = state.Failed, encodeErr.Error()
	case anyNull:
		result.Verdict = state.NoData
	case expr.IsEmptyListError(err):
		result.Verdict, result.Error = state.NoData, err.Error()
	case err != nil:
		result.Verdict, result.Error = state.Failed, err.Error()
	case holds:
		result.Verdict, result.Error = checkEvidence(t, figures, text)
	default:
		result.Verdict = state.Failed
	}
	return result
}

// checkEvidence passes a threshold whose condition held, or says why that proves nothing. text is the whole summary.
func checkEvidence(t *program.Threshold, figures value.Value, text []byte) (state.Verdict, string) {
	for _, path := range t.Condition.Reads() {
		if !figure.HasEvidence(figures, path) {
			return state.NoData, "nothing happened that " + figure.Path(path...) + " could have counted"
		}
	}
	for _, path := range t.Unverified {
		if hint := misspellingHint(value.Parse(string(text)), path); hint != "" {
			return state.NoData, hint
		}
	}
	return state.Passed, ""
}

// misspellingHint returns a hint if the kind of error at a path did not occur, but one with a similar name did.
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

// Windows returns the time windows of the thresholds that judge only a part of a run.
func Windows(thresholds []*program.Threshold) (windows []state.Window) {
	for _, t := range thresholds {
		if t.Window != (state.Window{}) {
			windows = append(windows, t.Window)
		}
	}
	return windows
}

// describeFailures returns a clause for each way in which thresholds and invariants fail a run.
func describeFailures(thresholds []string, invariants []state.InvariantResult) []string {
	var violated, unmet, unchecked []string
	for _, inv := range invariants {
		switch {
		case inv.Violated > 0:
			violated = append(violated, inv.Name)
		case inv.Verdict == state.NoData:
			unchecked = append(unchecked, inv.Name)
		case inv.Verdict != state.Passed:
			unmet = append(unmet, inv.Name)
		}
	}
	return slices.Concat(
		clause("invariant", violated, "did not hold"),
		clause("invariant", unmet, "never came true"),
		clause("invariant", unchecked, "had nothing to check"),
		clause("threshold", thresholds, "did not hold"),
	)
}

// describeGuardrailsAndFaults is describeFailures for guardrails and faults. It leaves out breaches, since on_breach
// decides what those mean for the run.
func describeGuardrailsAndFaults(r *state.Run) []string {
	var falseAtEnd, unjudged, neverInjected []string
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
			neverInjected = append(neverInjected, f.Name)
		}
	}
	return slices.Concat(
		clause("guardrail", falseAtEnd, "did not hold"),
		clause("guardrail", unjudged, "could never be judged"),
		clause("fault", neverInjected, "touched no call"),
	)
}

// clause returns a clause such as "thresholds a, b did not hold", or nothing if there are no names.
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
