package report

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func passedRun() (*state.Run, *metrics.Set) {
	var recorded metrics.Set
	for action, n := range map[string]int64{"login": 400, "request_ride": 12000} {
		s := recorded.Series(metrics.Key{Population: "riders", Action: action})
		s.OK = n
		for i := range n {
			took := time.Duration(i+50) * 20 * time.Microsecond
			s.Latency.Record(took)
			s.Service.Record(took - 400*time.Microsecond)
			s.Lag.Record(400 * time.Microsecond)
		}
	}
	riders := recorded.Sessions("riders")
	riders.Started, riders.Completed = 12000, 12000
	*recorded.Outcome("dropoff") = 11480
	return &state.Run{
		ID: "r-7f3a", Simulation: "chicago", Seed: 42, Phase: state.Finished, Result: state.ResultPassed,
		StartedAt: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC), Elapsed: 10*time.Minute + 250*time.Millisecond,
		Thresholds: []state.ThresholdResult{{
			Name: "fast", Verdict: state.Passed, Condition: "metrics.action.request_ride.latency_ms.p99 <\n  500",
			Figures: []state.Figure{{Path: "metrics.action.request_ride.latency_ms.p99", Value: "238.682"}},
		}},
	}, &recorded
}

func failedRun() (*state.Run, *metrics.Set) {
	run, recorded := passedRun()
	run.Result, run.Reason = state.ResultFailed, "thresholds failed: errors, cancels"
	run.Declared.Actions = map[string][]string{"riders": {"cancel"}, "drivers": nil}
	run.Thresholds = append(run.Thresholds,
		state.ThresholdResult{
			Name: "errors", Verdict: state.Failed, Condition: "metrics.error_rate <= 0.01",
			Figures: []state.Figure{{Path: "metrics.error_rate", Value: "0.0885"}},
		},
		state.ThresholdResult{
			Name: "cancels", Verdict: state.NoData, Condition: "metrics.action.cancel.latency_ms.p99 < 100",
			Figures: []state.Figure{{Path: "metrics.action.cancel.latency_ms.p99", Value: "null"}},
		})
	run.Gaps = []state.Gap{{At: 61 * time.Second, For: 4 * time.Second, Reason: "the agent lost its heartbeat"}}
	run.Revisions = []state.Revision{{At: 2 * time.Minute, Changes: []state.Change{
		{Address: "simulation.chicago", Action: "update"},
		{Address: "simulation.chicago.population.riders", Action: "update"},
	}}}
	run.Revisions[0].Values = state.ChangedValues{Omitted: 2, Listed: []state.ChangedValue{
		{Name: "population.riders.clients", Action: "update", Old: "10", New: "20"},
		{Name: "action.cancel", Action: "update", Sealed: true},
	}}
	s := recorded.Series(metrics.Key{Population: "riders", Action: "request_ride"})
	s.Failed, s.Interrupted, s.Skipped = 1204, 1, 30
	for i := range time.Duration(1200) {
		s.RecordError("status_503", "503 Service Unavailable: \x1b[2J"+strings.Repeat("try later ", 9), (i+60)*100*ms)
	}
	for range 4 {
		s.RecordError("generator_no_ports", "no local ports are left; turn keep_alive on", time.Second)
	}
	riders := recorded.Sessions("riders")
	riders.Completed, riders.Failed, riders.TimedOutWaits, riders.Wanted, riders.Denied = 11999, 1, 2, 100, 3
	riders.RecordFailure("no driver came")
	return run, recorded
}

// fullRun has every section, and names and numbers that strain the page.
func fullRun() (*state.Run, *metrics.Set) {
	run, recorded := passedRun()
	run.Declared = state.Declared{
		Behaviors: []string{"refund"}, Measures: []string{"tip"}, Unpaced: []string{"riders"},
		Timings: map[string][]string{"login": {"tls"}},
	}
	run.Workspace, run.Declared.Hosts = "staging", []string{"api.test:443", "db.test:5432"}
	run.Thresholds[0].Window = state.Window{After: 30 * time.Second}
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(`simulation "s" {}`)}}, hclspec.Options{})
	defaults, _ := compile.Thresholds(cfg, "s")
	for _, t := range defaults {
		run.Thresholds = append(run.Thresholds, state.ThresholdResult{
			Name: t.Name, Condition: t.Source, Verdict: state.Passed,
		})
	}
	long := recorded.Series(metrics.Key{Population: "riders", Action: "look_up_the_nearest_drivers_and_their_prices"})
	recordAttempts(long, 10, 12*ms, 11*ms, ms)
	long.Timing("first_byte").Record(9 * ms)
	recordAttempts(recorded.Series(metrics.Key{Auxiliary: "client.oauth", Action: "token"}), 3, 40*ms, 39*ms, ms)
	*long.Counter(metrics.BytesSent), *long.Counter(metrics.BytesReceived), *long.Counter("rows") = 999_500, 1.25e9, 7
	health := recorded.Series(metrics.Key{Auxiliary: "action.health", Action: "health"})
	health.Failed = 1
	health.RecordError("timeout", "no answer", 3*time.Second)
	ride := recorded.Behavior("ride")
	ride.Count, ride.Failed = 12000, 3
	ride.Duration.Record(95 * time.Second)
	ride.Active.Record(310 * ms)
	for _, v := range []float64{-2.5, 0, 240, 1200} {
		recorded.Measure("eta_s").Record(v)
	}
	recorded.Measure("extreme").Record(-1.234e-300)
	recorded.Measure("extreme").Record(1.234e300)
	return run, recorded
}

func emptyRun() (*state.Run, *metrics.Set) {
	return &state.Run{ID: "r-1", Simulation: "smoke", Phase: state.Halted, Result: state.ResultStopped, Reason: "halted"},
		new(metrics.Set)
}

func TestText(t *testing.T) {
	colour := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for name, r := range map[string]Report{
		"passed": New(passedRun()), "troubled": New(failedRun()), "empty": New(emptyRun()), "full": New(fullRun()),
		"stalled": New(stalledRun()),
	} {
		got, file := r.Text(false), filepath.Join("testdata", name+".txt")
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("%s: got\n%s\nwant\n%s%v", name, got, want, err)
		}
		if termfmt.Width(got) > textWidth || strings.Contains(got, "\x1b") {
			t.Errorf("%s is %d columns wide, or holds an escape", name, termfmt.Width(got))
		}
		if painted := r.Text(true); painted == got || colour.ReplaceAllString(painted, "") != got {
			t.Errorf("%s: colour is missing, or changes the text:\n%s", name, painted)
		}
	}
}

func TestJSON(t *testing.T) {
	for _, tc := range []struct {
		report     Report
		path, want string
	}{
		{New(emptyRun()), "[format_version,started_at,gaps,revisions,problems,thresholds,invariants]",
			"[1,null,[],[],[],{},{}]"},
		{New(passedRun()), "notes", "[]"},
		{New(stalledRun()), "notes.#.kind", `["latency_above_service","generator_lag","uncorrected_stall"]`},
		{New(passedRun()), "[run,simulation,seed,duration_s,result,phase]",
			`["r-7f3a","chicago",42,600.25,"passed","finished"]`},
		{New(passedRun()), "[started_at,metrics.count]", `["2030-01-01T12:00:00Z",12400]`},
		{New(failedRun()), "thresholds", `{"cancels":"no_data","errors":"failed","fast":"passed"}`},
		{New(failedRun()), "[gaps.0.at_s,gaps.0.for_s,revisions.0.at_s,problems.0.count]", "[61,4,120,1200]"},
	} {
		data, err := json.Marshal(tc.report)
		if got := gjson.GetBytes(data, tc.path).Raw; err != nil || got != tc.want {
			t.Errorf("%s is %s, want %s (%v)", tc.path, got, tc.want, err)
		}
	}
}

func TestPercentHidesNeitherAFailureNorASuccess(t *testing.T) {
	for share, want := range map[float64]string{
		0: "0%", 1e-7: "<0.01%", 0.00123: "0.12%", 0.125: "12.5%", 0.99999: ">99.9%", 1: "100%",
	} {
		if got := formatPercent(&share); got != want {
			t.Errorf("percent(%v) = %s, want %s", share, got, want)
		}
	}
}

func TestAForecastIsComparedWithActionsThatAreCountedApartToo(t *testing.T) {
	run, recorded := passedRun()
	recorded.Series(metrics.Key{Population: "riders", Action: "poll", Auxiliary: "action.poll"}).OK = 40
	run.Forecast = &state.RunForecast{Figures: state.Forecast{
		HasTotals: true, Action: map[string]state.ActionForecast{"poll": {Count: new(50.0)}},
	}}
	r := New(run, recorded)
	if got := r.Forecast.Action["poll"]; got.ActualCount != 40 || *got.OffBy != 0.25 || r.Metrics.Count != 12400 {
		t.Errorf("got %+v, and a total of %d", got, r.Metrics.Count)
	}
}
