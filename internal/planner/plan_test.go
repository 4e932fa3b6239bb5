package planner_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func setting(name, text string) planner.Setting {
	return planner.Setting{Name: name, Text: text, Digest: text}
}

func peak(top float64, length time.Duration) planner.Load {
	return planner.Load{Curve: "peak", Points: []planner.Point{{}, {At: length / 2, Value: top}, {At: length}}}
}

func chicago() planner.Simulation {
	return planner.Simulation{
		Seed: new(int64(42)), Duration: new(time.Hour), Grace: 30 * time.Second,
		Params: []planner.Setting{setting("cancel_percent", "10")},
		Populations: map[string]planner.Population{
			"riders": {
				Model: planner.Clients, Load: planner.Load{Number: 50}, SpawnRate: 10,
				Client: "rider", StateNames: []string{"ride", "token"}, Weights: map[string]float64{"shared": 35, "standard": 65},
			},
			"lookers": {Model: planner.Arrivals, Load: peak(20, 40*time.Minute), Weights: map[string]float64{"look": 1}},
		},
		Definitions: map[string][]planner.Setting{
			"action.login": {setting("path", `"/login"`), setting("timeout", `"10s"`),
				setting("body", strings.Repeat("abc ", 50))},
			"behavior.look":  {setting("step.a.think", `"1s"`)},
			"provider.http":  {{Name: "headers", Text: "(sensitive)", Digest: "1"}},
			"threshold.fast": {setting("condition", "metrics.latency_ms.p99 < 500")},
		},
	}
}

// scenario is chicago, unchanged and 12 minutes into its run, for a case to alter.
type scenario struct {
	want            planner.Simulation
	riders, lookers planner.Population
	run             planner.CurrentRun
	removed, fresh  bool
	halted          bool
}

func plan(t *testing.T, alter func(*scenario)) planner.Plan {
	t.Helper()
	s := scenario{want: chicago(), run: planner.CurrentRun{
		Phase: "running", StartedAt: now.Add(-12*time.Minute - 300*time.Millisecond), Active: map[string]int{"riders": 50},
	}}
	s.riders, s.lookers = s.want.Populations["riders"], s.want.Populations["lookers"]
	stored, _ := json.Marshal(chicago())
	if err := json.Unmarshal(stored, &s.run.Applied); err != nil {
		t.Fatal(err)
	}
	alter(&s)
	s.want.Populations["riders"], s.want.Populations["lookers"] = s.riders, s.lookers
	d, c := planner.Desired{Destinations: []string{"http://127.0.0.1:8080"}}, planner.Current{Halted: s.halted}
	if !s.removed {
		d.Simulations = map[string]planner.Simulation{"chicago": s.want}
	}
	if !s.fresh {
		c.Simulations = map[string]planner.CurrentRun{"chicago": s.run}
	}
	return planner.Diff(d, c, now)
}

var cases = map[string]func(*scenario){
	"unchanged":       func(*scenario) {},
	"create":          func(s *scenario) { s.fresh = true },
	"delete":          func(s *scenario) { s.removed = true },
	"seed":            func(s *scenario) { s.want.Seed, s.want.Duration = nil, new(time.Minute) },
	"finished":        func(s *scenario) { s.run.Phase = "finished" },
	"draining":        func(s *scenario) { s.run.Phase = "draining" },
	"lost":            func(s *scenario) { s.run.Phase = "lost" },
	"halted":          func(s *scenario) { s.halted = true },
	"duration_passed": func(s *scenario) { s.want.Duration = new(10 * time.Minute) },
	"curve_jump": func(s *scenario) {
		s.lookers.Load, s.riders.Load = peak(40, 40*time.Minute), peak(1000, time.Hour)
	},
	"curve_over":       func(s *scenario) { s.lookers.Load = peak(20, time.Minute) },
	"curve_to_number":  func(s *scenario) { s.lookers.Load = planner.Load{Number: 0.4} },
	"fewer_mid_ramp":   func(s *scenario) { s.run.Active["riders"], s.riders.Load.Number, s.riders.DrainRate = 30, 20, 4 },
	"escapes_are_text": func(s *scenario) { s.want.Params = []planner.Setting{setting("a\x1b[2J", "b\nc")} },
	"in_place": func(s *scenario) {
		s.want.Params, s.want.Duration, s.want.Grace = []planner.Setting{setting("cancel_percent", "25")}, nil, time.Minute
		s.riders.Load.Number, s.riders.Weights = 400, map[string]float64{"standard": 60, "luxury": 5}
		s.riders.Area = setting("area", "500 m round 41.88, -87.63")
		s.want.Populations["tourists"] = s.lookers
	},
	"replace_populations": func(s *scenario) {
		s.riders.StateNames = []string{"coupon", "token"}
		s.lookers.Model, s.lookers.Client, s.lookers.Load = planner.Clients, "phone", planner.Load{Number: 1}
	},
	"definitions": func(s *scenario) {
		d := s.want.Definitions
		d["action.login"] = []planner.Setting{
			setting("path", `"/v2/login"`), setting("method", `"POST"`),
			setting("body", strings.Repeat("abc ", 40)+"xyz "+strings.Repeat("abc ", 9)),
		}
		d["provider.http"][0].Digest = "2"
		d["threshold.faster"] = d["threshold.fast"]
		delete(d, "threshold.fast")
	},
}

func TestText(t *testing.T) {
	colour := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for name, alter := range cases {
		t.Run(name, func(t *testing.T) {
			p := plan(t, alter)
			got, file := p.Text(false), filepath.Join("testdata", name+".txt")
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(file); err != nil || got != string(want) {
				t.Errorf("got\n%s\nwant\n%s%v", got, want, err)
			}
			for line := range strings.Lines(got) {
				if termfmt.Width(strings.TrimSuffix(line, "\n")) > 80 {
					t.Errorf("over 80 columns: %s", line)
				}
			}
			if painted := p.Text(true); painted == got || colour.ReplaceAllString(painted, "") != got {
				t.Errorf("colour is missing, or changes the text:\n%s", painted)
			}
		})
	}
}

func TestChanges(t *testing.T) {
	for name, want := range map[string]string{
		"unchanged":           "",
		"create":              "create; create.population.lookers; create.population.riders",
		"lost":                "create; create.population.lookers; create.population.riders",
		"delete":              "delete; delete.population.lookers; delete.population.riders",
		"seed":                "replace; replace.population.lookers; replace.population.riders",
		"in_place":            "update; update.population.riders; create.population.tourists",
		"replace_populations": "update; replace.population.lookers; replace.population.riders",
		"definitions":         "update",
	} {
		p := plan(t, cases[name])
		var out struct {
			Version int `json:"format_version"`
			Changes []struct{ Address, Action string }
		}
		data, _ := p.JSON("default")
		if err := json.Unmarshal(data, &out); err != nil || out.Version != 1 || out.Changes == nil {
			t.Fatalf("%s: %s, %v", name, data, err)
		}
		var got []string
		for _, c := range out.Changes {
			got = append(got, strings.Replace(c.Address, "simulation.chicago", c.Action, 1))
		}
		action, changes := p.SimulationAction("chicago")
		if strings.Join(got, "; ") != want || changes == p.Empty() || string(action) != strings.Split(want, ";")[0] {
			t.Errorf("%s: %q with changes %q, want %s", name, action, got, want)
		}
	}
}

func TestReplacedIsOnlyForARunThatGoesOn(t *testing.T) {
	if got := plan(t, cases["replace_populations"]).ReplacedPopulations("chicago"); !slices.Equal(got,
		[]string{"lookers", "riders"}) {
		t.Errorf("in an updated run: %v", got)
	}
	if got := plan(t, cases["seed"]).ReplacedPopulations("chicago"); got != nil {
		t.Errorf("in a replaced run: %v", got)
	}
}

func TestWhatNeedsNoChange(t *testing.T) {
	for _, phase := range []string{"finished", "halted", "lost", "draining"} {
		if p := plan(t, func(s *scenario) { s.removed, s.run.Phase = true, phase }); !p.Empty() {
			t.Errorf("a %s run that left the files plans %v", phase, p.Changes)
		}
	}
	if p := plan(t, func(s *scenario) { s.lookers.Load.Curve, s.run.Phase = "renamed", "starting" }); !p.Empty() {
		t.Errorf("a renamed curve plans %v", p.Changes)
	}
}

func TestTheForecastSaysInWordsWhatIsNotKnown(t *testing.T) {
	rate := state.ActionForecast{PeakPerSecond: new(20.0), PeakBasis: state.Exact}
	for want, f := range map[string]state.Forecast{
		"20 actions/s, ~3 clients.": {ActionForecast: rate, PeakClients: new(3.0),
			ClientsBasis: state.FromLastRun},
		"20 actions/s; clients are known after apply.":                 {ActionForecast: rate},
		"3 clients; actions/s are known after apply.":                  {PeakClients: new(3.0), ClientsBasis: state.Exact},
		"actions/s (now 7) and clients (now 2) are known after apply.": {Now: &state.CurrentLoad{PerSecond: 7, Clients: 2}},
		"actions/s and clients are known after apply; pool.p has 9, and its need is known after apply.": {
			Pool: map[string]state.PoolNeed{"p": {Usable: 9}},
		},
	} {
		p := plan(t, cases["create"])
		p.Forecasts = map[string]state.Forecast{"chicago": f}
		if got := p.Text(false); !strings.Contains(strings.Join(strings.Fields(got), " "), "Forecast at peak: "+want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func steer(p planner.Population, start float64, perMinute planner.Load, settle time.Duration,
	maxClients string) planner.Population {
	p.Load, p.Settings = planner.Load{Number: start}, []planner.Setting{setting("max_clients", maxClients)}
	p.Target = &planner.Target{Outcome: "dropoffs", PerMinute: perMinute, Settle: settle}
	return p
}

func addRunWideBlocks(s planner.Simulation, perSecond string) {
	s.Definitions["limits"] = []planner.Setting{setting("max_per_second", perSecond)}
	s.Definitions["guardrail.errors"] = []planner.Setting{setting("condition", "metrics.error_rate < 0.05")}
	s.Definitions["route.branch"] = []planner.Setting{setting("percent", "10")}
	s.Definitions["notify.slack"] = []planner.Setting{{Name: "url", Text: "(sensitive)", Digest: perSecond}}
}

func init() {
	plain := planner.Load{Number: 3000}
	cases["target_create"] = func(s *scenario) {
		s.fresh, s.riders = true, steer(s.riders, 5, plain, time.Minute, "500")
		addRunWideBlocks(s.want, "100")
	}
	cases["target_gained"] = func(s *scenario) { s.riders = steer(s.riders, 50, plain, time.Minute, "500") }
	cases["target_lost"] = func(s *scenario) {
		s.run.Applied.Populations["riders"] = steer(s.riders, 50, plain, time.Minute, "500")
	}
	cases["target_changed"] = func(s *scenario) {
		s.run.Applied.Populations["riders"] = steer(s.riders, 5, plain, time.Minute, "500")
		s.riders = steer(s.riders, 10, peak(4000, time.Hour), 2*time.Minute, "900")
	}
	cases["governing_changed"] = func(s *scenario) {
		addRunWideBlocks(s.run.Applied, "100")
		addRunWideBlocks(s.want, "200")
		delete(s.want.Definitions, "guardrail.errors")
		delete(s.run.Applied.Definitions, "route.branch")
	}
}
