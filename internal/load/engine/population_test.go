package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// visitors is a simulation of clients that log in, get pages and log out.
func visitors(simulation, population string) string {
	return fmt.Sprintf(`
		action "http_request" "login" { path = "/login/${self.id}" }
		action "http_request" "logout" { path = "/logout/${self.id}" }
		action "http_request" "get" { path = "/${self.id}" }
		client "user" {
			on_start = [action.login]
			on_stop  = [action.logout]
		}
		behavior "visit" {
			client = client.user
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

func TestArrivalsKeepTheirTimesWhateverTheRepliesDo(t *testing.T) {
	w := start(t, visitors(`duration = "100s"`, `arrivals = 0.4`), takes(7*time.Second))
	sum := w.finish()
	equal(t, "sessions", sum.Sessions.Completed, 40)
	for k, at := range w.times("login") {
		equal(t, "an arrival's time", at.Round(ms), 1250*ms+time.Duration(k)*2500*ms)
	}
	equal(t, "count", sum.Count, int64(len(w.log)))
}

func TestReapplyingARampChangesNothing(t *testing.T) {
	sim := simulation(t, `curve "up" { stages = [{ to = 4, over = "10s" }] }`+visitors("", `arrivals = curve.up`))
	w := startShare(t, sim, traffic.AllShards(), takes(ms))
	for w.now < 10*time.Second {
		w.until(w.now + 100*ms)
		if w.now == 5*time.Second {
			equal(t, "arrivals in the first half", len(w.times("login")), 5)
		}
		w.update(sim)
	}
	equal(t, "arrivals", w.finish().Sessions.Started, 20)
}

func TestClientsFollowTheirSpawnAndDrainRates(t *testing.T) {
	load := func(n int) string {
		return visitors("", fmt.Sprintf("clients = %d\nspawn_rate = 2\ndrain_rate = 1", n))
	}
	w := start(t, load(3), takes(10*ms))
	w.until(2 * time.Second)
	equal(t, "stage", w.last().Stage, state.StageSettled)
	w.update(simulation(t, load(5)))
	w.until(4 * time.Second)
	same(t, "logins", w.times("login"), 0, 500*ms, 1000*ms, 2000*ms, 2500*ms)

	w.update(simulation(t, load(3)))
	w.until(8 * time.Second)
	same(t, "those who left", w.paths("logout"), "/logout/4", "/logout/3")
	near(t, "seconds between them", (w.times("logout")[1] - w.times("logout")[0]).Seconds(), 1, 0.011)
	equal(t, "level", w.last().Populations["p"], state.Level{Desired: 3, Active: 3})
	w.drain()
	equal(t, "logouts", len(w.times("logout")), 5)
	equal(t, "clients that the provider was told had ended", len(w.ended), 5)
}

func TestClientsFollowACurve(t *testing.T) {
	w := start(t, `curve "hill" { stages = [{ to = 4, over = "4s" }, { to = 0, over = "4s" }] }`+visitors("",
		`clients = curve.hill`), takes(ms))
	w.finish()
	for i := range 4 {
		near(t, "a login", w.times("login")[i].Seconds(), 0.5+float64(i), 0.001)
		near(t, "a logout", w.times("logout")[i].Seconds(), 4.5+float64(i), 0.003)
	}
}

func TestReplacementNeverDoublesTheLoad(t *testing.T) {
	sim := simulation(t, visitors("", `clients = 4`))
	w := startShare(t, sim, traffic.AllShards(), takes(time.Second))
	w.until(2500 * ms)
	rev := w.bind(sim)
	rev.Generations = map[string]int{"p": 1}
	w.engine.reviseNow(w.now, testRun, rev)
	w.until(10 * time.Second)
	w.drain()

	present := 0
	for _, r := range w.log {
		present += map[string]int{"login": 1, "logout": -1}[r.action]
		if present > 4 {
			t.Fatalf("%d clients at %s", present, r.at)
		}
	}
	equal(t, "distinct ids", len(slices.Compact(slices.Sorted(slices.Values(w.paths("login"))))), 8)
}

func TestGraceInterruptsAndOnStopStillRuns(t *testing.T) {
	w := start(t, visitors("duration = \"1s\"\ngrace = \"2s\"", `clients = 1`), func(r request) answer {
		if r.action == "get" {
			return answer{after: time.Hour}
		}
		return answer{}
	})
	sum := w.finish()
	same(t, "logouts", w.times("logout"), 3*time.Second)
	equal(t, "interrupted sessions", sum.Sessions.Interrupted, 1)
	equal(t, "unanswered actions", sum.Action["get"].Errors["unanswered"], 1)
	equal(t, "its age", *sum.Action["get"].Latency.Max, 3000)
}

func TestFailedStartsAreReplacedAfterABackoff(t *testing.T) {
	w := start(t, visitors(`duration = "30s"`, `clients = 1`), func(r request) answer {
		if r.at < 10*time.Second {
			return answer{status: call.StatusRejected, kind: "status_503"}
		}
		return answer{after: time.Second}
	})
	sum := w.finish()
	near(t, "failed starts in 10 s", float64(sum.Sessions.FailedStarts), 10, 2)
	equal(t, "logouts", len(w.times("logout")), 1)
}

func TestAnUnreachableTargetIsNotHammered(t *testing.T) {
	w := start(t, visitors(`duration = "10s"`, `clients = 1`), func(r request) answer {
		if r.action == "get" {
			return answer{status: call.StatusFailed, kind: "connection_refused"}
		}
		return answer{}
	})
	near(t, "attempts", float64(w.finish().Failed), 10, 2)
}

func TestHaltSendsNothingMore(t *testing.T) {
	w := start(t, visitors("", `clients = 5`), takes(300*ms))
	w.until(time.Second)
	sent := len(w.log)
	w.engine.Halt(w.now)
	sum := w.finish()
	equal(t, "requests", len(w.log), sent)
	equal(t, "count", sum.Count, int64(sent))
	equal(t, "interrupted", sum.Interrupted, 5)
}

func TestLoadInAGapIsReportedAndNeverSentLate(t *testing.T) {
	w := start(t, visitors(`duration = "10s"`, `arrivals = 10`), takes(ms))
	w.until(2 * time.Second)
	w.now = 7 * time.Second
	w.engine.Suspend(w.now, AllProviders, "frozen")
	w.engine.Resume(w.now, AllProviders)
	sum := w.finish()
	equal(t, "started", sum.Sessions.Started, 50)
	equal(t, "dropped", sum.Sessions.Dropped, 50)
	equal(t, "the first arrival after", w.times("login")[20].Round(ms), 7050*ms)
	same(t, "gaps", w.last().Gaps, state.Gap{At: 2 * time.Second, For: 5 * time.Second, Reason: "frozen"})
}

func TestRecoveryObeysTheSpawnRate(t *testing.T) {
	w := start(t, "curve \"flat\" {\nfrom = 200\nstages = [{ hold = \"10s\" }]\n}"+visitors("", `clients = curve.flat`),
		takes(time.Second))
	w.until(1500 * ms)
	w.engine.Suspend(w.now, 0, "crashed")
	w.engine.AbandonCalls(w.now, 0)
	w.until(2 * time.Second)
	w.engine.Resume(w.now, 0)
	sum := w.finish()
	logins := w.times("login")
	same(t, "the first and last logins after", []time.Duration{logins[200], logins[399]}, 2*time.Second, 3990*ms)
	equal(t, "interrupted", sum.Interrupted, 200)
	equal(t, "count", sum.Count, int64(len(w.log)))
}

func TestAgentsTogetherSendWhatOneWould(t *testing.T) {
	sim := simulation(t, `curve "up" { stages = [{ to = 250, over = "10s" }] }`+visitors("", `arrivals = curve.up`))
	arrivals := func(agents ...string) (seen []string) {
		cores := map[string]int{}
		for i, agent := range agents {
			cores[agent] = 1 + i
		}
		for _, share := range traffic.Rebalance(nil, cores, 1) {
			w := startShare(t, sim, share, takes(ms))
			w.finish()
			for _, r := range w.log {
				seen = append(seen, fmt.Sprint(r.Path, " ", r.at))
			}
		}
		return slices.Sorted(slices.Values(seen))
	}
	one := arrivals("a")
	equal(t, "requests", len(one), 3*1250)
	same(t, "requests of seven agents", arrivals("a", "b", "c", "d", "e", "f", "g"), one...)
}

func TestLatenessCountsAsLatencyAndLag(t *testing.T) {
	w := start(t, visitors(`duration = "1s"`, `arrivals = 1`), takes(10*ms))
	w.now = 700 * ms // the arrival was due at 500
	login := w.finish().Action["login"]
	same(t, "latency, service and lag", []float64{*login.Latency.Max, *login.Service.Max, *login.Lag.Max}, 210, 10, 200)
}
