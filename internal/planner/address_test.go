package planner_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/planner"
)

func cities() (planner.Desired, planner.Current) {
	d, c := planner.Desired{Simulations: map[string]planner.Simulation{}}, planner.Current{
		Simulations: map[string]planner.CurrentRun{},
	}
	for _, name := range []string{`city["a.b"]`, `city["c"]`, "cityhall"} {
		d.Simulations[name] = chicago()
		c.Simulations[name] = planner.CurrentRun{Applied: chicago(), Phase: "running", StartedAt: now.Add(-time.Minute)}
	}
	return d, c
}

func TestOnlyTakesWholeSimulations(t *testing.T) {
	for address, want := range map[string]string{
		`simulation.city`:                        `[city["a.b"] city["c"]]`,
		`simulation.city["a.b"]`:                 `[city["a.b"]]`,
		`simulation.city["c"].population.riders`: `[city["c"]]`,
	} {
		_, c := cities()
		d := planner.Desired{Only: []string{address}}
		p := planner.Diff(d, c, now)
		_, touched := p.SimulationAction("cityhall")
		if got := fmt.Sprint(d.SelectedSimulations(c)); got != want || touched || p.Empty() || d.Validate(c) != nil {
			t.Errorf("%s: selected %s, changes %v, %v", address, got, p.Changes, d.Validate(c))
		}
		if text := p.Text(false); strings.Contains(text, "takes in all of") != strings.Contains(address, "population") {
			t.Errorf("%s:\n%s", address, text)
		}
	}
}

func TestReplaceForcesWhatItNames(t *testing.T) {
	d, c := cities()
	d.Replace = []string{"simulation.cityhall", `simulation.city["c"].population.riders`}
	p := planner.Diff(d, c, now)
	_, touched := p.SimulationAction(`city["a.b"]`)
	if action, _ := p.SimulationAction("cityhall"); action != planner.Replace || touched ||
		fmt.Sprint(p.ReplacedPopulations(`city["c"]`)) != "[riders]" {
		t.Errorf("got %v", p.Changes)
	}
	d.Only = []string{"simulation.city"}
	if err := d.Validate(c); err == nil || !strings.Contains(err.Error(), "leaves out") {
		t.Errorf("got %v", err)
	}
	d.Only = []string{"simulation.cityhal"}
	if err := d.Validate(c); err == nil || !strings.Contains(err.Error(), `Did you mean "simulation.cityhall"`) {
		t.Errorf("got %v", err)
	}
}

func TestPlansCountArrivals(t *testing.T) {
	// One a second from 00:00 to 12:00; now is 06:00 in Chicago.
	mornings := planner.Load{Curve: "day", Repeat: true, Timezone: "America/Chicago", Points: []planner.Point{
		{Value: 1}, {At: 12 * time.Hour, Value: 1}, {At: 12 * time.Hour}, {At: 24 * time.Hour},
	}}
	for want, p := range map[string]planner.Population{
		"10 arrivals/5m   (1,200 arrivals)": {Load: planner.Load{Number: 10.0 / 300}, Per: 5 * time.Minute},
		"(7 arrivals)":                      {Load: planner.Load{Number: 1}, TotalSessions: 7},
		"████████▁▁▁▁▁▁▁▁  curve.day: 1d, peak 1 arrival/s\n            (21,600 arrivals if it starts now)": {Load: mornings},
	} {
		p.Model = planner.Arrivals
		s := planner.Simulation{Duration: new(10 * time.Hour), Populations: map[string]planner.Population{"p": p}}
		d := planner.Desired{Simulations: map[string]planner.Simulation{"s": s}}
		if text := planner.Diff(d, planner.Current{}, now).Text(false); !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
		run := planner.CurrentRun{Phase: "running"}
		stored, _ := json.Marshal(s)
		if err := json.Unmarshal(stored, &run.Applied); err != nil {
			t.Fatal(err)
		}
		if again := planner.Diff(d, planner.Current{Simulations: map[string]planner.CurrentRun{"s": run}},
			now); !again.Empty() {
			t.Errorf("after storing:\n%s", again.Text(false))
		}
	}
}
