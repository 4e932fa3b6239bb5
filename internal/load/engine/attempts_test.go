package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// once is one arrival, at 500 ms, that does action "a" and then shows state.v.
func once(action string) string {
	return arrivals(1, fmt.Sprintf(`
		client "c" { state = { v = "unset" } }
		action "http_request" "a" {
			%s
		}
		action "http_request" "show" { path = "/${state.v}" }
		behavior "b" {
			client = client.c
			step "s" { do = [action.a, action.show] }
		}`, action))
}

// inOrder gives action "a" these answers, and all else an empty one.
func inOrder(answers ...answer) func(request) answer {
	return func(r request) (a answer) {
		if r.action == "a" {
			a, answers = answers[0], answers[1:]
		}
		return a
	}
}

func status(code int) answer {
	return answer{
		status: call.StatusRejected, kind: fmt.Sprint("status_", code), result: fmt.Sprintf(`{"status":%d}`, code),
	}
}

const retrying = `
	let  = { key = uuid() }
	path = "/${let.key}"
	retry {
		attempts = 4
		backoff  = "1s"
		when     = result == null || result.status == 503
	}`

func TestRetriesBackOffAndKeepTheirLet(t *testing.T) {
	w := start(t, once(retrying),
		inOrder(status(503), answer{status: call.StatusFailed, kind: "connection_reset"}, status(503), answer{}))
	sum := w.finish()
	same(t, "failed, ok and completed", []int64{sum.Action["a"].Failed, sum.Action["a"].OK, sum.Sessions.Completed}, 3, 1,
		1)
	times, paths := w.times("a"), w.paths("a")
	for i, longest := range []float64{1, 2, 4} {
		near(t, "a back-off", (times[i+1] - times[i]).Seconds(), 0.75*longest, 0.25*longest)
		equal(t, "the key", paths[i+1], paths[0])
	}
}

func TestRetriesEnd(t *testing.T) {
	for want, answers := range map[int][]answer{
		2: {status(503), status(404)}, 4: {status(503), status(503), status(503), status(503)},
	} {
		w := start(t, once(retrying), inOrder(answers...))
		equal(t, "failed sessions", w.finish().Sessions.Failed, 1)
		equal(t, "attempts", len(w.log), want)
	}
}

func TestTheFirstAnswerToAnImpatientClientWins(t *testing.T) {
	body := func(after time.Duration, text string) answer {
		return answer{after: after, result: `{"body":"` + text + `"}`}
	}
	w := start(t, once(`
		path     = "/"
		set      = { v = result.body }
		outcomes = { served = 1 }
		impatience {
			after     = "2s"
			refreshes = 2
		}`), inOrder(body(9*time.Second, "first"), body(5*time.Second, "second"), answer{
		after: ms, status: call.StatusFailed,
	}))
	sum := w.finish()
	near(t, "the refreshes' spacing", (w.times("a")[2] - w.times("a")[0]).Seconds(), 4, 0)
	same(t, "state", w.paths("show"), "/second")
	same(t, "ok and failed", []int64{sum.Action["a"].OK, sum.Action["a"].Failed}, 2, 1)
	equal(t, "served", *sum.Outcome["served"].Total, 1)
}

func TestATimeoutIsOneFailureOfItsOwnLength(t *testing.T) {
	a := start(t, once("path = \"/\"\ntimeout = \"300ms\""), takes(2*time.Second)).finish().Action["a"]
	same(t, "count and timeouts", []int64{a.Count, a.Errors["timeout"]}, 1, 1)
	equal(t, "latency", *a.Latency.Max, 300)
}

func TestForEachKeepsParallelOut(t *testing.T) {
	source := once(`
		for_each = ["a", "skip", "b", "c", "d", "e"]
		parallel = 2
		when     = each.value != "skip"
		path     = "/${each.key}${each.value}"`)
	w := start(t, source, takes(time.Second))
	equal(t, "skipped", w.finish().Skipped, 1)
	same(t, "paths", w.paths("a"), "/0a", "/2b", "/3c", "/4d", "/5e")
	equal(t, "the next action", w.times("show")[0].Round(ms), 3500*ms)

	w = start(t, source, rejects("a"))
	w.finish()
	same(t, "actions after a failure", w.actions(), "a", "a")
}

func TestBehaviorsAreTimedWithAndWithoutThinking(t *testing.T) {
	w := start(t, arrivals(1, gets("x", "y")+`
		client "c" { state = { n = 0 } }
		action "simload_set" "count" {
			set      = { n = state.n + 1 }
			measures = { depth = state.n - 1 }
		}
		behavior "inner" {
			step "s" {
				do    = [[action.x, action.y], action.count]
				think = "2s"
				branch {
					when = state.n < 3
					to   = step.s
				}
			}
		}
		behavior "b" {
			client = client.c
			step "s" {
				do    = [behavior.inner, action.x]
				think = "10s"
			}
		}`), takes(100*ms))
	sum := w.finish()
	inner, outer := sum.Behavior["inner"], sum.Behavior["b"]
	same(t, "durations", []float64{*inner.Duration.Max, *inner.Active.Max, *outer.Duration.Max, *outer.Active.Max}, 6300,
		300, 16400, 400)
	equal(t, "attempts", sum.Count, 7)
	same(t, "the measure's range", []float64{*sum.Measure["depth"].Min, *sum.Measure["depth"].Max}, -1, 1)
}

func TestErrorsNeverQuoteASecret(t *testing.T) {
	source := strings.Replace(once(`path = "/${var.key}/${state.v}"`), `{ state = { v = "unset" } }`,
		"{\nstate = { v = \"to ken\" }\nsensitive = [\"v\"]\n}", 1)
	w := start(t, "variable \"key\" {\ndefault = \"hunter2\"\nsensitive = true\n}"+source, func(r request) answer {
		return answer{status: call.StatusFailed, kind: "odd", message: "no " + r.Path + " for to+ken, nor hunter"}
	})
	w.finish()
	message := w.totals.Metrics.Problems()[0].Message
	if !strings.HasPrefix(message, "no ") || strings.Contains(message, "hunter") || strings.Contains(message, "ken") {
		t.Fatalf("the message is %q", message)
	}
}

func TestActionsBeyondTheLimitWaitForRoom(t *testing.T) {
	skipIfShort(t)
	const beyond = 50
	w := start(t, arrivals(maxInFlight/1000+1, fmt.Sprintf(`
		action "http_request" "get" {
			for_each = range(self.id == 0 ? %d : 1000)
			parallel = 1000
			path     = "/"
		}
		behavior "b" {
			step "get" { do = [action.get] }
		}`, beyond)), takes(5*time.Second))
	w.until(4 * time.Second)
	equal(t, "sent before any answer", len(w.times("get")), 100_000)
	w.finish()
	equal(t, "sent in all", len(w.times("get")), 100_000+beyond)
}
