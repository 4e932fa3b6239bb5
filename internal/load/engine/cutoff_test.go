package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

// hangsFrom is a target that answers after 10 ms until a time, and then never.
func hangsFrom(at time.Duration) func(request) answer {
	return func(r request) answer {
		if r.at >= at {
			return answer{after: time.Hour}
		}
		return answer{after: 10 * ms}
	}
}

func TestAnAttemptThatIsCutOffFailsOnlyAfterALongWait(t *testing.T) {
	for name, c := range map[string]struct {
		grace                   string
		target                  func(request) answer
		unanswered, interrupted int64
	}{
		"it outwaits grace":                   {"1s", hangsFrom(2 * time.Second), 2, 0},
		"no grace, and far longer than usual": {"0s", hangsFrom(3 * time.Second), 2, 0},
		"no grace, and never answered":        {"0s", hangsFrom(0), 2, 0},
		"no grace, and young":                 {"0s", hangsFrom(3700 * ms), 0, 2},
		"no grace, and as slow as usual":      {"0s", takes(2100 * ms), 0, 2},
		"a short grace, and as slow as usual": {"100ms", takes(1500 * ms), 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			source := pages(fmt.Sprintf("duration = \"4s\"\ngrace = %q", c.grace), "clients = 2")
			sum := start(t, source, c.target).finish()
			same(t, "unanswered, failed and interrupted", []int64{sum.Errors["unanswered"], sum.Failed, sum.Interrupted},
				c.unanswered, c.unanswered, c.interrupted)
		})
	}
}

func TestAnActionsFirstAttemptLateInGraceFailsOnlyAfterSeconds(t *testing.T) {
	for think, failed := range map[string]int64{"29s": 0, "20s": 1} {
		sum := start(t, arrivals(1, gets("a")+`
			behavior "b" {
				step "read" {
					think = "`+think+`"
					next  = step.ask
				}
				step "ask" { do = [action.a] }
			}`), takes(time.Hour)).finish()
		same(t, "failed and interrupted after "+think, []int64{sum.Failed, sum.Interrupted}, failed, 1-failed)
	}
}

func TestAHaltOrAnOutageFailsNoAttempt(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"halt":   func(w *world) { w.engine.Halt(w.now) },
		"outage": func(w *world) { w.engine.Suspend(w.now, AllProviders, "lapsed") },
	} {
		w := start(t, pages("duration = \"20s\"\ngrace = \"1s\"", "clients = 2"), hangsFrom(time.Second))
		w.until(10 * time.Second)
		stop(w)
		sum := w.finish()
		same(t, name+": failed and interrupted", []int64{sum.Failed, sum.Interrupted}, 0, 2)
	}
}

func TestAShrinkingPopulationFailsWhatOutlastsGrace(t *testing.T) {
	w := start(t, pages(`grace = "2s"`, "clients = 3"), hangsFrom(time.Second))
	w.until(2 * time.Second)
	w.update(simulation(t, pages(`grace = "2s"`, "clients = 1")))
	w.until(6 * time.Second)
	equal(t, "failed attempts", w.totals.Metrics.Total().Failed, 2)
}

func TestOnStopAndBackgroundAttemptsFailWhenTheyHang(t *testing.T) {
	for _, part := range []string{
		"on_stop = [action.a]", "background \"poll\" {\nevery = \"800ms\"\ndo = [action.a]\n}",
	} {
		sum := start(t, arrivals(1, `
			client "c" {
				`+part+`
			}
			action "http_request" "a" {
				path    = "/"
				timeout = "10m"
			}
			behavior "b" {
				client = client.c
				step "stay" { think = "1s" }
			}`), hangsFrom(0)).finish()
		same(t, "sent and unanswered", []int64{sum.Count, sum.Errors["unanswered"]}, 1, 1)
	}
}

func TestAStreamThatIsCutOffFailsOnlyIfItHasStalled(t *testing.T) {
	talking := make([]string, 100)
	for name, c := range map[string]struct {
		until    string
		messages []string
		failed   int64
	}{
		"messages keep coming":     {`until = result.data == "end"`, talking, 0},
		"it is meant to stay open": {`outcomes = { heard = 1 }`, talking[:2], 0},
		"its end never comes":      {`until = result.data == "end"`, talking[:2], 1},
	} {
		source := pageWith("path = \"/\"\non_message { "+c.until+" }",
			"duration = \"1s\"\ngrace = \"2s\"", "clients = 1")
		sum := start(t, source, func(request) answer { return words(time.Hour, c.messages...) }).finish()
		same(t, name+": failed and interrupted", []int64{sum.Failed, sum.Interrupted}, c.failed, 1-c.failed)
	}
}

func TestACallThatItsProviderNeverAnswersTimesOut(t *testing.T) {
	w := start(t, pageWith("path = \"/\"\ntimeout = \"1s\"", "", "clients = 1\ntotal_sessions = 1"), takes(time.Hour))
	w.until(500 * ms)
	w.pending = nil
	equal(t, "timeouts", w.finish().Errors["timeout"], 1)
}

func TestArrivalsThatAreStillQueuedAfterGraceAreRefused(t *testing.T) {
	const limited = "duration = \"2s\"\ngrace = \"1s\"\nlimits { max_per_second = 10 }"
	w := start(t, pageWith("path = \"/\"\nfor_each = range(20)\nparallel = 20", limited, "arrivals = 2"), takes(ms))
	sum := w.finish()
	same(t, "sent and unsent", []int64{sum.Count, sum.Errors["unsent"]}, int64(len(w.log)), 80-int64(len(w.log)))

	closed := start(t, pages(limited, "clients = 50"), takes(ms)).finish()
	equal(t, "failures of clients that the limit is meant to hold back", closed.Failed, 0)
}

func TestSessionsInAWaitThatNobodyPassesAreStuck(t *testing.T) {
	for until, stuck := range map[string]int64{"param.go": 4, "param.go || self.id == 0": 0, "false": 0} {
		sum := start(t, arrivals(4, gets("a")+`
			behavior "b" {
				step "s" {
					do = [action.a]
					wait { until = `+until+` }
				}
			}`), takes(ms)).finish()
		equal(t, "stuck sessions under "+until, sum.Sessions.Stuck, stuck)
	}
}

func TestPacedSessionsThatAreNotSentAreMissed(t *testing.T) {
	for name, target := range map[string]func(request) answer{
		"each overruns by less than a pace": takes(190 * ms),
		"the last never ends":               hangsFrom(5 * time.Second),
	} {
		source := pages("duration = \"10s\"\ngrace = \"1s\"", "clients = 2\npace = \"100ms\"")
		s := start(t, source, target).finish().Sessions
		near(t, name+": started and missed", float64(s.Started+s.Missed), 200, 2)
	}
}

func TestPacedSessionsLostToReplacingAClientAreMissed(t *testing.T) {
	source := visitors(`duration = "10s"`, "clients = 1\npace = \"100ms\"\nsessions_per_client = 1")
	s := start(t, source, takes(70*ms)).finish().Sessions
	near(t, "started", float64(s.Started), 48, 1)
	near(t, "missed", float64(s.Missed), 52, 2)
}

func TestClosedClientsCountTheTimeThatFailuresCost(t *testing.T) {
	skipIfShort(t)
	for name, failure := range map[string]answer{
		"hung": {after: time.Hour},
		"dead": {status: call.StatusFailed, kind: "connection_refused"},
		"slow": {after: time.Second, status: call.StatusRejected, kind: "status_504"},
	} {
		sum := start(t, pages("duration = \"20s\"\ngrace = \"0s\"", "clients = 2"), func(r request) answer {
			if r.at >= 10*time.Second {
				return failure
			}
			return answer{after: ms}
		}).finish()
		near(t, name+": error rate", *sum.ErrorRate, 0, 0.002)
		near(t, name+": failing time", sum.Sessions.FailingTime, 0.5, 0.01)
	}
}

func TestClosedClientsAreDeniedTheTimeForWhichSimloadStandsStill(t *testing.T) {
	for stall, shortfall := range map[time.Duration]float64{500 * ms: 0, 2 * time.Second: 0.2} {
		w := start(t, pages(`duration = "10s"`, "clients = 2"), takes(10*ms))
		w.until(3 * time.Second)
		w.now += stall
		near(t, fmt.Sprint("shortfall after a stall of ", stall), w.finish().Sessions.Shortfall, shortfall, 0.002)
	}
}

func TestARefusedActionIsAFailureWithNoCountAndNoTimes(t *testing.T) {
	for name, c := range map[string]struct {
		path   string
		answer answer
	}{
		"an expression": {`"/${["a"][self.id + 1]}"`, answer{}},
		"a host":        {`"/"`, answer{status: call.StatusFailed, kind: "host_not_allowed"}},
		"an argument":   {`"/"`, answer{status: call.StatusFailed, kind: "invalid_argument"}},
	} {
		source := pageWith("path = "+c.path, `duration = "2s"`, "arrivals = 10")
		sum := start(t, source, func(request) answer { return c.answer }).finish()
		same(t, name+": sent, failed and refused", []int64{sum.Count, sum.Failed, sum.Refused}, 0, 20, 20)
		same(t, name+": rate and error rate", []float64{sum.PerSecond, *sum.ErrorRate}, 0, 1)
		same(t, name+": times", []*float64{sum.Latency.Max, sum.Service.Max}, nil, nil)
	}
}

func TestExpectAcceptsARejectionOnlyIfItReadsTheStatus(t *testing.T) {
	for expect, failed := range map[string]int64{
		`!strcontains(result.body, "error")`: 1,
		`result.json.status == "ok"`:         1,
		`true`:                               1,
		`result.status == 200`:               1,
		`result.status == 503`:               0,
		`result["status"] == 503`:            0,
	} {
		source := pageWith("path = \"/\"\nexpect = "+expect, "", "clients = 1\ntotal_sessions = 1")
		unavailable := status(503)
		unavailable.result = `{"status":503,"body":"","json":{"status":"ok"}}`
		sum := start(t, source, func(request) answer { return unavailable }).finish()
		same(t, expect+": failed and 503s", []int64{sum.Failed, sum.Errors["status_503"]}, failed, failed)
	}
}

func TestAShortenedGraceFailsOnlyAttemptsThatAreOverdue(t *testing.T) {
	slowThenHung := func(r request) answer {
		if r.at >= 2*time.Second {
			return answer{after: time.Hour}
		}
		return answer{after: 2500 * ms}
	}
	for name, c := range map[string]struct {
		target     func(request) answer
		unanswered int64
		endsBy     time.Duration
	}{
		"as slow as usual":             {takes(2900 * ms), 0, 6 * time.Second},
		"a slow first answer":          {takes(4500 * ms), 0, 5 * time.Second},
		"never answered":               {hangsFrom(0), 2, 6 * time.Second},
		"quick, then hung":             {hangsFrom(time.Second), 2, 5 * time.Second},
		"slow, then hung, is not lost": {slowThenHung, 2, 11 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			sim := simulation(t, pages("duration = \"3s\"\ngrace = \"1s\"", "clients = 2"))
			sim.FullGrace = 30 * time.Second
			w := startShare(t, sim, traffic.AllShards(), c.target)
			w.until(c.endsBy)
			_, calls := w.leftovers()
			equal(t, "attempts still out", calls, 0)
			sum := w.finish()
			same(t, "unanswered, failed and interrupted", []int64{sum.Errors["unanswered"], sum.Failed, sum.Interrupted},
				c.unanswered, c.unanswered, 0)
		})
	}
}
