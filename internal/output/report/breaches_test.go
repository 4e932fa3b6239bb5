package report

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestABreachSaysWhatBrokeWhenAndWithWhatValues(t *testing.T) {
	r := New(&state.Run{Breaches: []state.Breach{
		{
			Guardrail: "errors", OnBreach: state.OnBreachHold, At: 4 * time.Second, Until: 9 * time.Second,
			Condition: "metrics.error_rate < 0.2", Figures: []state.Figure{{Path: "error_rate", Value: "0.25"}}, Overdue: 2,
		},
		{Guardrail: "third", Condition: "metrics.error_rate < 0.3", Figures: []state.Figure{{Path: "error_rate", Value: "0.3333333333333333"}}},
		{Guardrail: "slo", OnBreach: state.OnBreachHalt, At: time.Minute, Figures: []state.Figure{{Path: "result", Value: "{\"cut\x1b"}}},
	}}, new(metrics.Set))
	data, err := json.Marshal(r.Breaches)
	if err != nil {
		t.Fatal(err)
	}
	all := r.Text(false) + string(data)
	for _, want := range []string{
		"errors broke at " + span(4) + " and froze the curves; the breach ended at " + span(9), "metrics.error_rate < 0.2", "error_rate is 0.25", "2 actions out for longer",
		"error_rate is 0.333333…", `{"error_rate":0.3333333333333333}`,
		`"on_breach":"hold","at_s":4,"until_s":9`, `"figures":{"error_rate":0.25}`, `"until_s":null`, `{"result":"{\"cut\u001b"}`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("want %q in %s", want, all)
		}
	}
	if strings.Contains(all, "\x1b") {
		t.Error("a probe's result reached the terminal as a control character")
	}
}
