package forecast

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// afterRunning is the forecast of a simulation that has one earlier run.
func afterRunning(past, sim *program.Simulation) state.Forecast {
	return Compute(Input{Simulation: sim, Past: simulatedRun(past, 1)}).Figures
}

func wantNote(t *testing.T, f state.Forecast, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(f.Notes, " "), text) {
		t.Errorf("want %q among the notes %q", text, f.Notes)
	}
}

func TestPopulationsThatMayDependOnEachOtherMustGrowAlike(t *testing.T) {
	at := func(condition string, own, others int) *program.Simulation {
		settings := fmt.Sprintf(`duration = "30s"
  population "q" {
    behaviors = { glance = 1 }
    arrivals  = %d
  }`, others)
		return simulation(t, settings, fmt.Sprint("arrivals = ", own), "percent = param.buy", "when = "+condition)
	}
	const onState, onID = "state.keen", "self.id % 2 == 0"
	for _, others := range []int{0, 5, 13} {
		f := afterRunning(at(onState, 10, 10), at(onState, 10, others))
		wantUnknown(t, "a count that state decides", f.Action["pay"].Count)
		wantExact(t, "logins", f.Action["login"].Count, f.Action["login"].CountBasis, float64(300+30*others))
		wantNote(t, f, "population.p are not estimated: it may depend")
	}
	woken := afterRunning(at(onState, 10, 0), at(onState, 10, 10))
	wantUnknown(t, "beside a population that was idle", woken.Action["pay"].Count)

	alike := at(onState, 50, 50)
	wantLike(t, afterRunning(at(onState, 10, 10), alike), alike, state.FromLastRun, 0.1, "pay")
	independent := at(onID, 50, 10)
	wantLike(t, afterRunning(at(onID, 10, 10), independent), independent, state.FromLastRun, 0.1, "pay")
}

func TestTheTargetsSpeedIsNotScaledFar(t *testing.T) {
	skipIfShort(t)
	for _, c := range []struct {
		latency, think string
		from, to       int
		estimated      bool
	}{
		{`"100ms"`, `"1ms"`, 10, 10, true},
		{`"100ms"`, `"1ms"`, 10, 11, true},
		{`"100ms"`, `"1ms"`, 10, 20, false},
		{`"10ms"`, `"2s"`, 10, 30, true},
		{`"10ms"`, `"2s"`, 10, 100, false},
		// A latency that never varied had no queue in it, which a lower load could shorten.
		{`"10ms"`, `"1ms"`, 4, 1, true},
		{`uniform("1ms", "200ms")`, `"1ms"`, 10, 2, false},
	} {
		at := func(clients int) *program.Simulation {
			return simulation(t, `duration = "60s"`, fmt.Sprint("clients = ", clients),
				"# mock", "mock { latency = "+c.latency+" }", `uniform("100ms", "300ms")`, c.think)
		}
		f := afterRunning(at(c.from), at(c.to))
		wantExact(t, "logins", f.Action["login"].Count, f.Action["login"].CountBasis, float64(c.to))
		if c.estimated {
			wantLike(t, f, at(c.to), state.FromLastRun, 0.1, "view")
			continue
		}
		wantUnknown(t, fmt.Sprint("the count of ", c), f.Action["view"].Count)
		wantUnknown(t, fmt.Sprint("the rate of ", c), f.PeakPerSecond)
		wantNote(t, f, "too different a load")
	}
}

func TestCountsBySessionNeedNoSpeed(t *testing.T) {
	skipIfShort(t)
	for _, load := range []string{"pace = \"5s\"", "total_sessions = 1000"} {
		at := func(clients int) *program.Simulation {
			settings := ""
			if strings.HasPrefix(load, "pace") {
				settings = `duration = "100s"`
			}
			return simulation(t, settings, fmt.Sprintf("clients = %d\n%s", clients, load),
				"percent  = 10", "when = state.keen")
		}
		wantLike(t, afterRunning(at(20), at(200)), at(200), state.FromLastRun, 0.15, "image")
	}
}

func TestTooFewSamplesGiveNoFigure(t *testing.T) {
	at := func(length string) *program.Simulation {
		return simulation(t, "duration = "+length, "clients = 2")
	}
	f := afterRunning(at(`"40s"`), at(`"10m"`))
	wantUnknown(t, "a rare action", f.Action["help"].Count)
	wantNote(t, f, "Too few of these were seen")
	wantLike(t, f, at(`"10m"`), state.FromLastRun, 0.25, "view")
	if f.Count == nil {
		t.Error("rare actions left the sum of all unknown")
	}

	f = afterRunning(at(`"1s"`), at(`"10m"`))
	wantUnknown(t, "after a few sessions", f.Action["view"].Count)
	wantNote(t, f, "too few of its sessions")
}

func TestWhatClientsDoOnlyAtFirstIsNotScaledByTime(t *testing.T) {
	at := func(length string) *program.Simulation {
		return simulation(t, "duration = "+length, "clients = 100", "percent  = 10", "when = self.session == 0")
	}
	wantUnknown(t, "in a longer run", afterRunning(at(`"5s"`), at(`"50s"`)).Action["image"].Count)
	wantLike(t, afterRunning(at(`"5s"`), at(`"5s"`)), at(`"5s"`), state.FromLastRun, 0.1, "image")
}

func TestAFigureThatTheLastRunContradictsIsNotExact(t *testing.T) {
	declining := simulation(t, `duration = "100s"`, "arrivals = 20",
		`"pay" { path = "/" }`, "\"pay\" {\npath = \"/\"\nmock { fail_percent = 60 }\n}")
	f := afterRunning(declining, declining)
	wantUnknown(t, "what follows an action that fails", f.Action["receipt"].Count)
	wantUnknown(t, "what follows its failure", f.Action["help"].Count)
	wantExact(t, "the action itself", f.Action["pay"].Count, f.Action["pay"].CountBasis, 375)

	overrun := simulation(t, `duration = "200s"`, "clients = 10\npace = \"5s\"", "# mock", `mock { latency = "5s" }`)
	wantLike(t, afterRunning(overrun, overrun), overrun, state.FromLastRun, 0.1, "view")
}

func TestARehearsalDoesNotGuessAtTheTargetsSpeed(t *testing.T) {
	f := forecastOf(simulation(t, `duration = "1m"`, "clients = 5", "# mock", "mock { result = { status = 200 } }"))
	wantUnknown(t, "a count that latency decides", f.Action["view"].Count)
	wantNote(t, f, "whose latency no mock gives")
}

func TestFaultsLeaveCountsOpen(t *testing.T) {
	sim := simulation(t, `duration = "100s"`, "arrivals = 10")
	sim.Faults = []state.Fault{{Percent: 100, Lasts: 5 * time.Second}}
	f := forecastOf(sim)
	wantExact(t, "with a short fault", f.Action["view"].Count, f.Action["view"].CountBasis, 1750)
	sim.Faults[0].Lasts = 0
	f = forecastOf(sim)
	wantUnknown(t, "with a long one", f.Action["view"].Count)
	wantExact(t, "the peak", f.Action["view"].PeakPerSecond, f.Action["view"].PeakBasis, 17.5)
}
