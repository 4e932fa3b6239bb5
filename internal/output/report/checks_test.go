package report

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// renderAll returns a run in each format that shows verdicts.
func renderAll(t *testing.T, r Report) map[string]string {
	t.Helper()
	var markdown, junit strings.Builder
	text, err := json.Marshal(r)
	for _, err := range []error{err, r.Markdown(&markdown), r.JUnit(&junit)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return map[string]string{
		"text": r.Text(false), "json": string(text), "markdown": markdown.String(), "junit": junit.String(),
	}
}

func TestChecksThatJudgedNothingAreNeverShownAsPassed(t *testing.T) {
	for _, c := range []struct {
		phase   state.Phase
		result  state.Result
		verdict state.Verdict
		// marks are shown once for each of the four checks.
		marks map[string]string
	}{
		{state.Running, state.ResultRunning, state.Pending, map[string]string{
			"text": "\n  - ", "markdown": "- ⏳", "junit": "<skipped",
		}},
		{state.Finished, state.ResultFailed, state.NoData, map[string]string{
			"text": "✗", "markdown": "- ❌", "junit": "</failure>",
		}},
	} {
		run, recorded := passedRun()
		run.Phase, run.Result = c.phase, c.result
		run.Thresholds = []state.ThresholdResult{{Name: "t", Verdict: c.verdict}}
		run.Invariants = []state.InvariantResult{
			{Invariant: state.Invariant{InvariantKey: state.InvariantKey{Name: "i"}}, Verdict: state.NoData},
		}
		run.Guardrails = []state.GuardrailStatus{{Name: "g", Verdict: state.Pending}}
		run.Declared.Faults = []state.Fault{{Name: "f"}}
		r := New(run, recorded)
		for _, got := range []state.Verdict{r.Thresholds["t"], r.Invariants["i"], r.Guardrails["g"], r.Faults[0].Verdict} {
			if got != c.verdict {
				t.Errorf("%s: got %s, want %s", c.phase, got, c.verdict)
			}
		}
		for format, text := range renderAll(t, r) {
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
	run, recorded := passedRun()
	run.Guardrails = []state.GuardrailStatus{
		{Name: "held", Holds: new(true)}, {Name: "broke", Holds: new(true)}, {Name: "unknown"},
	}
	run.Breaches = []state.Breach{{Guardrail: "broke", OnBreach: state.OnBreachNotify}}
	r := New(run, recorded)
	if len(r.Guardrails) != 2 || r.Guardrails["held"] != state.Passed || r.Guardrails["broke"] != state.Failed {
		t.Errorf("got %v", r.Guardrails)
	}
	if junit := renderAll(t, r)["junit"]; r.Result != state.ResultPassed || strings.Contains(junit, "<failure") {
		t.Errorf("the run passed, but got %s:\n%s", r.Result, junit)
	}
}

func TestABreachSaysWhatBrokeWhenAndWithWhatValues(t *testing.T) {
	r := New(&state.Run{Breaches: []state.Breach{
		{
			Guardrail: "errors", OnBreach: state.OnBreachHold, At: 4 * time.Second, Until: 9 * time.Second,
			Condition: "metrics.error_rate < 0.2", Figures: []state.Figure{{Path: "error_rate", Value: "0.25"}}, Overdue: 2,
		},
		{Guardrail: "third", Condition: "metrics.error_rate < 0.3",
			Figures: []state.Figure{{Path: "error_rate", Value: "0.3333333333333333"}}},
		{Guardrail: "slo", OnBreach: state.OnBreachHalt, At: time.Minute,
			Figures: []state.Figure{{Path: "result", Value: "{\"cut\x1b"}}},
	}}, new(metrics.Set))
	data, err := json.Marshal(r.Breaches)
	if err != nil {
		t.Fatal(err)
	}
	all := r.Text(false) + string(data)
	for _, want := range []string{
		"errors broke at " + formatSeconds(4) + " and froze the curves; the breach ended at " + formatSeconds(9),
		"metrics.error_rate < 0.2", "error_rate is 0.25", "2 actions in flight for longer",
		"error_rate is 0.333333…", `{"error_rate":0.3333333333333333}`,
		`"on_breach":"hold","at_s":4,"until_s":9`, `"figures":{"error_rate":0.25}`, `"until_s":null`,
		`{"result":"{\"cut\u001b"}`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("want %q in %s", want, all)
		}
	}
	if strings.Contains(all, "\x1b") {
		t.Error("a probe's result reached the terminal as a control character")
	}
}

func TestANameFailsIfAnyClientsInvariantDoes(t *testing.T) {
	run, recorded := passedRun()
	result := func(client string, kind state.InvariantKind, verdict state.Verdict) state.InvariantResult {
		return state.InvariantResult{
			Invariant: state.Invariant{InvariantKey: state.InvariantKey{Name: "i", Client: client, Kind: kind}},
			Verdict:   verdict,
		}
	}
	run.Invariants = []state.InvariantResult{
		result("driver", state.Sometimes, state.Failed), result("rider", state.Always, state.Passed),
	}
	r := New(run, recorded)
	if r.Invariants["i"] != state.Failed {
		t.Errorf("got %v, want i to have failed", r.Invariants)
	}
	for _, want := range []string{"✗ i of client.driver", "never checked: no client.rider set its state"} {
		if text := r.Text(false); !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
