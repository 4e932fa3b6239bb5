package forecast

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// A visit views 1/(1 − 0.5) = 2 pages, and a quarter of visits go on to pay, of which a fifth are declined.
const shop = `
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "login" { path = "/" }
action "http_request" "pay" { path = "/" }
action "http_request" "receipt" { path = "/" }
action "http_request" "help" { path = "/" }
action "http_request" "poll" { path = "/" }
action "http_request" "view" {
  path = "/"
  # mock
}
action "http_request" "image" {
  path     = "/"
  for_each = ["a", "b", "c"]
  percent  = 10
}
client "user" {
  state    = { keen = true }
  on_start = [action.login]
  # background
}
behavior "pay" {
  client = client.user
  step "pay" {
    do = [action.pay]
    branch {
      percent = 20
      to      = step.declined
    }
  }
  step "declined" { fail = "declined" }
}
behavior "visit" {
  client = client.user
  step "view" {
    do    = [[action.view, action.image]]
    think = uniform("100ms", "300ms")
    branch {
      percent = 50
      to      = step.view
    }
    branch {
      percent = param.buy
      to      = step.buy
    }
  }
  step "buy" {
    do         = [behavior.pay, action.receipt]
    on_failure = step.help
  }
  step "help" { do = [action.help] }
}
behavior "glance" {
  client = client.user
  step "view" { do = [action.view] }
}
curve "hill" {
  stages = [{ to = 100, over = "40s" }, { hold = "40s" }, { to = 0, over = "40s" }]
}
pool "users" {
  items = [for n in range(500) : { id = n }]
  key   = "id"
}
`

// simulation takes pairs of old and new text for the whole source.
func simulation(t *testing.T, settings, load string, edits ...string) *program.Simulation {
	t.Helper()
	source := fmt.Sprintf(`%s
simulation "s" {
  params = { buy = 12.5 }
  %s
  population "p" {
    behaviors = { visit = 3, glance = 1 }
    %s
  }
}`, shop, settings, load)
	return compiletest.Program(t, strings.NewReplacer(edits...).Replace(source)).Simulations[0]
}

func forecastOf(sim *program.Simulation) state.Forecast {
	return Compute(Input{Simulation: sim}).Figures
}

func wantExact(t *testing.T, what string, got *float64, basis state.Basis, want float64) {
	t.Helper()
	if got == nil || basis != state.Exact || math.Abs(*got-want) > 1e-3 {
		t.Errorf("%s: got %s, want exactly %v", what, show(got, basis), want)
	}
}

func wantUnknown(t *testing.T, what string, got *float64) {
	t.Helper()
	if got != nil {
		t.Errorf("%s: got %v, want it unknown", what, *got)
	}
}

func show(v *float64, basis state.Basis) string {
	if v == nil {
		return "unknown"
	}
	return fmt.Sprint(*v, " (", basis, ")")
}

// simulatedRun is a run of the real engine, as it would be stored.
func simulatedRun(sim *program.Simulation, seed int64) *PastRun {
	result := rehearsal.Run(sim, rehearsal.Options{Seed: seed})
	result.Run.Forecast = Compute(Input{Simulation: sim})
	return &PastRun{result.Run, result.Metrics}
}

// wantLike compares counts with the engine's, allowing a share of them plus four standard deviations.
func wantLike(t *testing.T, f state.Forecast, sim *program.Simulation, basis state.Basis, share float64,
	actions ...string) {
	t.Helper()
	run := simulatedRun(sim, 7)
	actual := run.Metrics.Summarize(run.Run.Elapsed, sim.Declared).Action
	for _, name := range actions {
		e, n := f.Action[name], float64(actual[name].Count)
		if e.Count == nil || e.CountBasis != basis || math.Abs(*e.Count-n) > share*n+4*math.Sqrt(n) {
			t.Errorf("%s: got %s %q, and the engine sent %v", name, show(e.Count, e.CountBasis), f.Notes, n)
		}
	}
}

var perSession = map[string]float64{"view": 1.75, "image": 0.45, "pay": 0.1875, "receipt": 0.15, "help": 0.0375}

func TestArrivalsAreExact(t *testing.T) {
	sim := simulation(t, "", "arrivals = curve.hill")
	f := forecastOf(sim)
	for name, each := range perSession {
		wantExact(t, name, f.Action[name].Count, f.Action[name].CountBasis, 8000*each)
		wantExact(t, name+" a second", f.Action[name].PeakPerSecond, f.Action[name].PeakBasis, 100*each)
	}
	wantExact(t, "login", f.Action["login"].Count, f.Action["login"].CountBasis, 8000)
	wantExact(t, "duration", f.DurationS, state.Exact, 120)
	wantUnknown(t, "clients", f.PeakClients)
	wantLike(t, f, sim, state.Exact, 0, "login", "view", "image", "pay", "receipt", "help")
}

func TestPacedClientsAreExact(t *testing.T) {
	sim := simulation(t, `duration = "200s"`, "clients = 100\npace = \"5s\"\nspawn_rate = 10\npool = pool.users")
	f := forecastOf(sim)
	// The ramp leaves out 100 × 99 / 20 client-seconds.
	wantExact(t, "view", f.Action["view"].Count, f.Action["view"].CountBasis, (20000-495)/5.0*1.75)
	wantExact(t, "view a second", f.Action["view"].PeakPerSecond, f.Action["view"].PeakBasis, 35)
	wantExact(t, "login", f.Action["login"].Count, f.Action["login"].CountBasis, 100)
	wantExact(t, "login a second", f.Action["login"].PeakPerSecond, f.Action["login"].PeakBasis, 10)
	wantExact(t, "clients", f.PeakClients, f.ClientsBasis, 100)
	wantExact(t, "items", f.Pool["users"].Needed, f.Pool["users"].Basis, 100)
	wantLike(t, f, sim, state.Exact, 0, "login", "view", "pay")
}

func TestEndsAndTheirAbsence(t *testing.T) {
	f := forecastOf(simulation(t, "", "arrivals = 10"))
	wantUnknown(t, "a count without an end", f.Action["view"].Count)
	wantExact(t, "a rate without an end", f.Action["view"].PeakPerSecond, f.Action["view"].PeakBasis, 17.5)

	f = forecastOf(simulation(t, "", "clients = 5\ntotal_sessions = 400"))
	wantExact(t, "of total_sessions", f.Action["view"].Count, f.Action["view"].CountBasis, 700)
	wantUnknown(t, "the time that they take", f.DurationS)

	f = forecastOf(simulation(t, `duration = "1200s"`, "clients = curve.hill", "  stages = [",
		"repeat = true\nstages = ["))
	wantExact(t, "logins in ten cycles", f.Action["login"].Count, f.Action["login"].CountBasis, 1000)

	f = forecastOf(simulation(t, `duration = "8000h"`, "arrivals = curve.hill", "  stages = [",
		"repeat = true\nstages = ["))
	wantExact(t, "logins in 240,000 cycles", f.Action["login"].Count, f.Action["login"].CountBasis, 240_000*8000)
	wantExact(t, "their peak", f.Action["login"].PeakPerSecond, f.Action["login"].PeakBasis, 100)
}

func TestPeaksAtDifferentTimesDoNotAddUp(t *testing.T) {
	const late = "population \"late\" {\nbehaviors = { glance = 1 }\narrivals = curve.late\n}"
	const curve = `curve "late" { stages = [{ to = 0, over = "80s" }, { to = 120, over = "40s" }] }` + "\npool "
	f := forecastOf(simulation(t, late, "arrivals = curve.hill", "pool ", curve))
	wantExact(t, "login a second", f.Action["login"].PeakPerSecond, f.Action["login"].PeakBasis, 120)
}

func TestWhatTheConfigurationLeavesOpenIsUnknown(t *testing.T) {
	const minute, open = `duration = "1m"`, "arrivals = 10"
	for name, sim := range map[string]*program.Simulation{
		"unpaced clients":       simulation(t, minute, "clients = 5"),
		"a pace that is missed": simulation(t, minute, "clients = 5\npace = \"300ms\""),
		"a branch on state":     simulation(t, minute, open, "percent = param.buy", "when = state.keen"),
		"sessions beyond grace": simulation(t, minute, open, `uniform("100ms", "300ms")`, `"40s"`),
		"no room":               simulation(t, minute, "arrivals = 100\nmax_clients = 5"),
		"a rate limit":          simulation(t, minute+"\nlimits { max_per_second = 12 }", open),
		"items that run out": simulation(t, minute, open+"\npool = pool.users", `key   = "id"`,
			"key = \"id\"\nreuse = false"),
	} {
		wantUnknown(t, name, forecastOf(sim).Action["pay"].Count)
	}
	endless := simulation(t, minute, open, "percent = 50", "percent = 100", "12.5", "0")
	wantUnknown(t, "an endless loop", forecastOf(endless).Action["view"].Count)
}

var polling = []string{"# background", "background \"poll\" {\nevery = \"1s\"\ndo = [action.poll]\n}"}

func TestTheLastRunIsScaledToAnotherLoad(t *testing.T) {
	skipIfShort(t)
	const turnover = "\nsessions_per_client = 3"
	past := simulatedRun(simulation(t, `duration = "100s"`, "clients = 90"+turnover, polling...), 1)
	sim := simulation(t, "", "clients = curve.hill"+turnover, polling...)
	if run, why := ChoosePastRun(sim, []*state.Run{past.Run}); run == nil {
		t.Fatal(why)
	}
	f := Compute(Input{Simulation: sim, Past: past}).Figures
	wantLike(t, f, sim, state.FromLastRun, 0.03, "login", "view", "poll", "pay")
	wantExact(t, "polls a second", f.Action["poll"].PeakPerSecond, f.Action["poll"].PeakBasis, 100)
}

func TestARehearsalIsScaledToTheLoad(t *testing.T) {
	sim := simulation(t, "", "clients = curve.hill", "# mock", `mock { latency = "1s" }`)
	wantLike(t, forecastOf(sim), sim, state.FromRehearsal, 0.03, "view", "pay")

	// 100 a second stay for ¾ × (2 × 1.2 s + 25 ms) + ¼ × 1 s.
	f := forecastOf(simulation(t, "", "arrivals = curve.hill", "# mock", `mock { latency = "1s" }`))
	if f.PeakClients == nil || f.ClientsBasis != state.FromRehearsal || math.Abs(*f.PeakClients-207) > 15 {
		t.Errorf("got %s clients, want about 207", show(f.PeakClients, f.ClientsBasis))
	}
}

func TestAnUnusableRunIsSkipped(t *testing.T) {
	sim := simulation(t, `duration = "5s"`, "clients = 2")
	good := simulatedRun(sim, 1).Run
	other := Compute(Input{Simulation: simulation(t, `duration = "5s"`, "clients = 2", `"300ms"`, `"3s"`)})
	for why, change := range map[string]func(*state.Run){
		"were different":     func(r *state.Run) { r.Forecast = other },
		"weights were":       func(r *state.Run) { r.Forecast = Revise(other, r.Forecast) },
		"its actions failed": func(r *state.Run) { r.Live.Failed = r.Live.Count / 2 },
		"cut short":          func(r *state.Run) { r.Phase = state.Halted },
		"changed while":      func(r *state.Run) { r.Revisions = []state.Revision{{}} },
		"injected faults":    func(r *state.Run) { r.Declared.Faults = []state.Fault{{Percent: 50}} },
		"provider settings": func(r *state.Run) {
			r.Forecast = &state.RunForecast{BehaviorDigest: r.Forecast.BehaviorDigest}
		},
		"less than 10s": func(r *state.Run) { r.Phase = state.Running },
		"gaps":          func(r *state.Run) { r.Gaps = []state.Gap{{}} },
	} {
		bad := *good
		change(&bad)
		if run, note := ChoosePastRun(sim, []*state.Run{&bad, good}); run != good || !strings.Contains(note, why) {
			t.Errorf("want the older run and %q, got %q", why, note)
		}
	}
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("simulates long runs")
	}
}
