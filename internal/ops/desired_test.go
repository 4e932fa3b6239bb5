package ops

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/traffic"
	"github.com/simload/simload/internal/value"
	"github.com/simload/simload/planner"
)

func programWithSecret(secret string) *compile.Program {
	ramp := traffic.NewCurve([]traffic.Point{{}, {At: time.Minute, Value: 0.4}})
	mix := []compile.Weighted{{Behavior: &compile.Behavior{Name: "visit"}, Weight: 1}}
	return &compile.Program{Simulations: []*compile.Simulation{{
		Name: "smoke", End: traffic.Never,
		ParamNames: []string{"key"}, Params: []value.Value{value.String(secret)}, ParamSensitive: []bool{true},
		Populations: []*compile.Population{
			{Name: "fixed", Model: compile.Closed, Load: traffic.Constant(20), SpawnRate: 10, Client: &compile.Client{}, Mix: mix},
			{Name: "rising", Model: compile.Open, Load: ramp, Curve: "up", Client: &compile.Client{}, Mix: mix},
		},
	}}}
}

func TestDesiredDescribesTheLoad(t *testing.T) {
	text := planner.Diff(desired(programWithSecret("hunter2"), nil), planner.Current{}, time.Time{}).Text(false)
	for _, want := range []string{"runs until destroyed", "20 clients   (2s at 10/s)", "curve.up: 1m, peak 0.4 arrivals/s", "behaviors.visit"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestDesiredComparesASecretWithoutHoldingIt(t *testing.T) {
	stored, err := json.Marshal(desired(programWithSecret("hunter2"), nil).Simulations["smoke"])
	if err != nil || strings.Contains(string(stored), "hunter2") {
		t.Fatalf("stored as %s (%v)", stored, err)
	}
	run := planner.Running{Phase: "running"}
	if err := json.Unmarshal(stored, &run.Applied); err != nil {
		t.Fatal(err)
	}
	current := planner.Current{Simulations: map[string]planner.Running{"smoke": run}}
	for secret, same := range map[string]bool{"hunter2": true, "hunter3": false} {
		if p := planner.Diff(desired(programWithSecret(secret), nil), current, time.Time{}); p.Empty() != same {
			t.Errorf("with %s:\n%s", secret, p.Text(false))
		}
	}
}
