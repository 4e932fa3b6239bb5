package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// pages is a simulation of clients that get one page a session, and nothing else.
func pages(simulation, population string) string {
	return fmt.Sprintf(`
		action "http_request" "get" { path = "/${self.id}" }
		behavior "visit" {
			step "get" { do = [action.get] }
		}
		simulation "s" {
			%s
			population "p" {
				behaviors = { visit = 1 }
				%s
			}
		}`, simulation, population)
}

func seconds(all ...time.Duration) []time.Duration {
	for i := range all {
		all[i] *= time.Second
	}
	return all
}

func TestAFrozenServerShowsInEveryModelThatCanBeCorrected(t *testing.T) {
	frozen := func(r request) answer {
		if r.at >= 3*time.Second && r.at < 6*time.Second {
			return answer{after: 6*time.Second - r.at + ms}
		}
		return answer{after: ms}
	}
	for _, population := range []string{
		"arrivals = 100", "arrivals = 100\nmax_clients = 10", "clients = 10\npace = \"100ms\"",
	} {
		w := start(t, pages(`duration = "9s"`, population), frozen)
		sum := w.finish()
		near(t, "p90 with "+population, *sum.Latency.P90, 2100, 105)
		equal(t, "count", sum.Count, int64(len(w.log)))
		equal(t, "lag, as simload was never late", *sum.Lag.Max, 0)
	}
}

func TestTenArrivalsIn300Seconds(t *testing.T) {
	w := start(t, pages(`duration = "300s"`, "arrivals = 10\nper = \"300s\""), takes(ms))
	w.finish()
	equal(t, "starts", len(w.log), 10)
	for k, r := range w.log {
		equal(t, "a start", r.at.Round(ms), time.Duration(15+30*k)*time.Second)
	}
}

func TestPaceCountsFromStartToStart(t *testing.T) {
	w := start(t, pages(`duration = "10s"`, "clients = 1\npace = \"3s\""), takes(time.Second))
	equal(t, "missed", w.finish().Sessions.Missed, 0)
	same(t, "starts", w.times("get"), seconds(0, 3, 6, 9)...)
}

func TestAPacedClientNeverBurstsToCatchUp(t *testing.T) {
	w := start(t, pages(`duration = "25s"`, "clients = 1\npace = \"5s\""), func(r request) answer {
		if r.at == 0 {
			return answer{after: 12 * time.Second}
		}
		return answer{after: time.Second}
	})
	sum := w.finish()
	same(t, "starts", w.times("get"), seconds(0, 12, 17, 22)...)
	same(t, "count, missed and filled in", []int64{sum.Count, sum.Sessions.Missed, sum.FilledIn}, 4, 1, 1)
}

func TestPhasesAreSpreadAndOutlastReplacement(t *testing.T) {
	w := start(t, pages(`duration = "60s"`, "clients = 100\npace = \"10s\"\nsessions_per_client = 2"), takes(ms))
	w.finish()
	var perSecond [60]int
	for _, r := range w.log {
		perSecond[r.at/time.Second]++
	}
	for _, n := range perSecond[1:] {
		near(t, "starts in a second", float64(n), 10, 2)
	}
	ids := slices.Sorted(slices.Values(w.paths("get")))
	near(t, "clients", float64(len(slices.Compact(ids))), 300, 0)
}

func TestArrivalsWithNoRoomWaitAndAreThenDropped(t *testing.T) {
	w := start(t, pages(`duration = "10s"`, "arrivals = 1\nmax_clients = 1\nmax_wait = \"1500ms\""), takes(4*time.Second))
	sum := w.finish()
	same(t, "who got in", w.paths("get"), "/0", "/3", "/7")
	same(t, "started and dropped", []int64{sum.Sessions.Started, sum.Sessions.Dropped}, 3, 7)
	near(t, "the longest latency", *sum.Latency.Max, 5000, 0.01)
	near(t, "the longest start delay", *sum.Sessions.StartDelay.Max, 1000, 0.01)
}

func TestShortfallIsTheClientTimeThatWasDenied(t *testing.T) {
	w := start(t, "curve \"flat\" {\nfrom = 10\nstages = [{ hold = \"10s\" }]\n}"+pages("",
		"clients = curve.flat\nscale = 2\nmax_clients = 15"), takes(time.Second))
	near(t, "shortfall", w.finish().Sessions.Shortfall, 0.25, 1e-9)
	equal(t, "requests", len(w.log), 150)
}

func TestTotalSessionsAreExactAndAllFinish(t *testing.T) {
	for _, population := range []string{"clients = 3", "clients = 50", "clients = 2\npace = \"2m\"", "arrivals = 5"} {
		w := start(t, visitors(`grace = "1s"`, population+"\ntotal_sessions = 7"), takes(20*time.Second))
		sum := w.finish()
		equal(t, "completed with "+population, sum.Sessions.Completed, 7)
		equal(t, "requests", len(w.times("get")), 7)
		equal(t, "logouts", len(w.times("logout")), len(w.times("login")))
		if logins := len(w.times("login")); logins > 7 {
			t.Fatalf("%d clients logged in for 7 sessions", logins)
		}
	}
}

func TestTheLastSessionEndsPopulationsWithoutAnEnd(t *testing.T) {
	w := start(t, pages(`population "company" {
		behaviors = { visit = 1 }
		clients   = 1
	}`, "clients = 1\ntotal_sessions = 3"), takes(time.Second))
	equal(t, "sessions", w.finish().Population["p"].Sessions.Completed, 3)
	near(t, "the end", w.now.Seconds(), 3.5, 0.5)
}

func TestPoissonArrivalsAreIrregularAndExact(t *testing.T) {
	w := start(t, pages(`duration = "100s"`, "arrivals = 100\nspacing = \"poisson\""), takes(0))
	w.finish()
	equal(t, "arrivals", len(w.log), 10000)
	long := 0
	for i := range w.log[1:] {
		if w.log[i+1].at-w.log[i].at > 10*ms {
			long++
		}
	}
	near(t, "gaps longer than the mean, of which there are 1/e", float64(long), 3679, 200)
}

func TestThresholdWindowsSumTheirOwnSeconds(t *testing.T) {
	w := start(t, pages(`duration = "10s"`, "arrivals = 10"), takes(ms))
	part := state.Window{After: 2 * time.Second, Until: 5 * time.Second}
	w.totals.Track(part, new(metrics.Sum))
	w.finish()
	counted, over := w.totals.ForWindow(part)
	sum := counted.Summarize(over, w.declared)
	equal(t, "count", sum.Count, 30)
	equal(t, "rate", sum.PerSecond, 10)
}

func TestStartDelayKeepsTheWaitForRoomThroughOnStart(t *testing.T) {
	sum := start(t, gets("login")+`
		client "c" { on_start = [action.login] }
		behavior "b" {
			client = client.c
			step "read" { think = "2s" }
		}
		simulation "s" {
			duration = "2s"
			population "p" {
				behaviors   = { b = 1 }
				arrivals    = 1
				max_clients = 1
			}
		}`, takes(time.Second)).finish()
	equal(t, "the longest start delay", *sum.Sessions.StartDelay.Max, 2000)
}

func TestAPacedActionsLatencyIncludesItsWaitForAnItem(t *testing.T) {
	page := pageWith("take = { user = pool.users }\npath = \"/\"", "", "clients = 2\ntotal_sessions = 2\npace = \"1ms\"")
	w, s := startRestoring(t, users(1, "")+page, func(r request) answer {
		return answer{after: map[string]time.Duration{"get": time.Second}[r.action], result: `{"json":false}`}
	})
	w.finishPool(s)
	near(t, "the longest latency", *w.totals.Metrics.Summarize(0, w.declared).Latency.Max, 2000, 20)
}
