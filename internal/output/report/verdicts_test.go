package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/simload/simload/internal/state"
)

// formats returns a run in each format that shows verdicts.
func formats(t *testing.T, r Report) map[string]string {
	t.Helper()
	var markdown, junit strings.Builder
	text, err := json.Marshal(r)
	for _, err := range []error{err, r.Markdown(&markdown), r.JUnit(&junit)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return map[string]string{"text": r.Text(false), "json": string(text), "markdown": markdown.String(), "junit": junit.String()}
}

func TestChecksThatJudgedNothingAreNeverShownAsPassed(t *testing.T) {
	for _, c := range []struct {
		phase   state.Phase
		result  state.Result
		verdict state.Verdict
		// marks are shown once for each of the four checks.
		marks map[string]string
	}{
		{state.Running, state.ResultRunning, state.Pending, map[string]string{"text": "\n  - ", "markdown": "- ⏳", "junit": "<skipped"}},
		{state.Finished, state.ResultFailed, state.NoData, map[string]string{"text": "✗", "markdown": "- ❌", "junit": "</failure>"}},
	} {
		run, tally := passed()
		run.Phase, run.Result = c.phase, c.result
		run.Thresholds = []state.ThresholdResult{{Name: "t", Verdict: c.verdict}}
		run.Invariants = []state.InvariantResult{{Invariant: state.Invariant{InvariantKey: state.InvariantKey{Name: "i"}}, Verdict: state.NoData}}
		run.Guardrails = []state.GuardrailStatus{{Name: "g", Verdict: state.Pending}}
		run.Declared.Faults = []state.Fault{{Name: "f"}}
		r := New(run, tally)
		for _, got := range []state.Verdict{r.Thresholds["t"], r.Invariants["i"], r.Guardrails["g"], r.Faults[0].Verdict} {
			if got != c.verdict {
				t.Errorf("%s: got %s, want %s", c.phase, got, c.verdict)
			}
		}
		for format, text := range formats(t, r) {
			if strings.ContainsAny(text, "✓✅") || strings.Contains(text, `"passed"`) {
				t.Errorf("%s shows a pass:\n%s", format, text)
			}
			if mark := c.marks[format]; mark != "" && strings.Count(text, mark) < 4 {
				t.Errorf("%s: want %q for each check:\n%s", format, mark, text)
			}
		}
	}
}

func TestARecordWithoutGuardrailVerdictsSaysOnlyWhatItKnows(t *testing.T) {
	run, tally := passed()
	run.Guardrails = []state.GuardrailStatus{{Name: "held", Holds: new(true)}, {Name: "broke", Holds: new(true)}, {Name: "unknown"}}
	run.Breaches = []state.Breach{{Guardrail: "broke", OnBreach: state.OnBreachNotify}}
	r := New(run, tally)
	if len(r.Guardrails) != 2 || r.Guardrails["held"] != state.Passed || r.Guardrails["broke"] != state.Failed {
		t.Errorf("got %v", r.Guardrails)
	}
	if junit := formats(t, r)["junit"]; r.Result != state.ResultPassed || strings.Contains(junit, "<failure") {
		t.Errorf("the run passed, but got %s:\n%s", r.Result, junit)
	}
}
