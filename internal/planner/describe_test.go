package planner_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/testing/compiletest"
)

func programWithSecret(secret string) *program.Program {
	ramp := traffic.NewCurve([]traffic.Point{{}, {At: time.Minute, Value: 0.4}})
	mix := []program.WeightedBehavior{{Behavior: &program.Behavior{Name: "visit"}, Weight: 1}}
	return &program.Program{Simulations: []*program.Simulation{{
		Name: "smoke", End: traffic.Never,
		ParamNames: []string{"key"}, Params: []value.Value{value.String(secret)}, ParamSensitive: []bool{true},
		Populations: []*program.Population{
			{Name: "fixed", Model: program.Closed, Load: traffic.Constant(20), SpawnRate: 10, Client: &program.Client{},
				Mix: mix},
			{Name: "rising", Model: program.Open, Load: ramp, Curve: "up", Client: &program.Client{}, Mix: mix},
		},
	}}}
}

func TestDesiredDescribesTheLoad(t *testing.T) {
	text := planner.Diff(planner.NewDesired(programWithSecret("hunter2"), nil), planner.Current{}, time.Time{}).Text(false)
	for _, want := range []string{
		"runs until destroyed", "20 clients   (2s at 10/s)", "curve.up: 1m, peak 0.4 arrivals/s", "behaviors.visit",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestDesiredComparesASecretWithoutHoldingIt(t *testing.T) {
	stored, err := json.Marshal(planner.NewDesired(programWithSecret("hunter2"), nil).Simulations["smoke"])
	if err != nil || strings.Contains(string(stored), "hunter2") {
		t.Fatalf("stored as %s (%v)", stored, err)
	}
	run := planner.CurrentRun{Phase: "running"}
	if err := json.Unmarshal(stored, &run.Applied); err != nil {
		t.Fatal(err)
	}
	current := planner.Current{Simulations: map[string]planner.CurrentRun{"smoke": run}}
	for secret, same := range map[string]bool{"hunter2": true, "hunter3": false} {
		if p := planner.Diff(planner.NewDesired(programWithSecret(secret), nil), current, time.Time{}); p.Empty() != same {
			t.Errorf("with %s:\n%s", secret, p.Text(false))
		}
	}
}

func TestEveryPopulationSettingIsCompared(t *testing.T) {
	before := planner.NewDesired(programWithSecret(""), nil).Simulations["smoke"]
	current := planner.Current{Simulations: map[string]planner.CurrentRun{"smoke": {Phase: "running", Applied: before}}}
	for want, alter := range map[string]func(closed, open *program.Population){
		"pace":                func(p, _ *program.Population) { p.Pace = time.Second },
		"sessions_per_client": func(p, _ *program.Population) { p.SessionsPerClient = 2 },
		"total_sessions":      func(p, _ *program.Population) { p.TotalSessions = 2 },
		"max_clients":         func(p, _ *program.Population) { p.MaxClients = 2 },
		"max_wait":            func(_, p *program.Population) { p.MaxWait = time.Second },
		"spacing":             func(_, p *program.Population) { p.Poisson = true },
		"per":                 func(_, p *program.Population) { p.Per = time.Minute },
		"repeat":              func(_, p *program.Population) { p.Load = p.Load.Repeat(nil) },
		"timezone":            func(_, p *program.Population) { p.Load = p.Load.Repeat(time.UTC) },
	} {
		prog := programWithSecret("")
		alter(prog.Simulations[0].Populations[0], prog.Simulations[0].Populations[1])
		if text := planner.Diff(planner.NewDesired(prog, nil), current, time.Time{}).Text(false); !strings.Contains(text,
			" "+want+" ") {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestAPlanLeavesOutDefaults(t *testing.T) {
	prog := compiletest.Program(t, `
behavior "b" {
  step "s" { think = "1s" }
}
simulation "s" {
  population "closed" {
    behaviors = { b = 1 }
    clients   = 1
  }
  population "open" {
    behaviors = { b = 1 }
    arrivals  = 1
  }
}`)
	for name, p := range planner.NewDesired(prog, nil).Simulations["s"].Populations {
		if len(p.Settings) > 0 {
			t.Errorf("%s shows %v", name, p.Settings)
		}
	}
}
