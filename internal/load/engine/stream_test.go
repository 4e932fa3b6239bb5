package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/call"
)

// words is a stream of these messages, 100 ms apart, that ends after a time.
func words(lasts time.Duration, all ...string) answer {
	a := answer{after: lasts, result: `{"status":200}`}
	for _, word := range all {
		a.messages = append(a.messages, fmt.Sprintf(`{"data":%q}`, word))
	}
	return a
}

const listening = `
	path = "/"
	on_message {
		when     = result.data != "noise"
		set      = { v = "${state.v}-${result.index}${result.data}" }
		measures = { first_ms = result.index == 0 ? result.elapsed_ms : null }
		until    = result.data == "end"
	}`

func TestUntilEndsAStreamAsASuccess(t *testing.T) {
	w := start(t, once(listening), inOrder(words(time.Hour, "a", "noise", "end", "late")))
	sum := w.finish()
	same(t, "state", w.paths("show"), "/unset-0a-2end")
	a := sum.Action["a"]
	same(t, "count and ok", []int64{a.Count, a.OK}, 1, 1)
	same(t, "its latency and first message", []float64{*a.Latency.Max, *sum.Measure["first_ms"].Max}, 300, 100)
}

func TestAStreamFailsIfItEndsEarlyOrAnExpressionDoes(t *testing.T) {
	sum := start(t, once(listening), inOrder(words(time.Second, "a"))).finish()
	equal(t, "streams that ended early", sum.Errors["stream_ended"], 1)

	w := start(t, once(strings.Replace(listening, "result.elapsed_ms", "result.json.nothing", 1)),
		inOrder(words(time.Hour, "a", "b")))
	sum = w.finish()
	same(t, "failed actions and sessions", []int64{sum.Failed, sum.Sessions.Failed, sum.Interrupted}, 1, 1, 0)
	equal(t, "the end", w.now, time.Second)
}

func TestAHeldStreamIsOpenedAgainAndClosedBeforeOnStop(t *testing.T) {
	w := start(t, arrivals(1, gets("show", "logout")+`
		client "c" {
			state   = { v = null }
			on_stop = [action.logout]
			background "feed" { do = [action.a] }
		}
		action "http_request" "a" {
			path = "/"
			on_message { set = { v = result.data } }
		}
		behavior "b" {
			client = client.c
			step "wait" {
				wait { until = state.v == "go" }
				next = step.show
			}
			step "show" { do = [action.show] }
		}`), inOrder(words(time.Second, "no"), words(time.Hour, "no", "go")))
	sum := w.finish()
	same(t, "actions", w.actions(), "a", "a", "show", "logout")
	near(t, "the pause before it was opened again", (w.times("a")[1] - w.times("a")[0] - time.Second).Seconds(), 0.075,
		0.025)
	equal(t, "the wait's end", w.times("show")[0], w.times("a")[1]+200*ms)
	same(t, "ok and interrupted", []int64{sum.Action["a"].OK, sum.Interrupted}, 2, 0)
	equal(t, "its latency", sum.Action["a"].Latency.Max, nil)
}

func TestAProvidersCheckDecidesAndItsErrorsDoNot(t *testing.T) {
	const source = `
		pool "users" {
			items = [{ user = "ann" }]
			key   = "user"
			check "credit" { uses = "bank_has_credit" }
		}`
	poor, rich, broken := answer{result: `{"healthy":false,"reason":"too little"}`}, answer{result: `{"healthy":true}`},
		answer{status: call.StatusFailed, kind: "oops"}
	replay := func(answers ...answer) *fakeLedger {
		w, s := startRestoring(t, source, func(request) (a answer) {
			a, answers = answers[0], answers[1:]
			return a
		})
		w.finishPool(s)
		equal(t, "answers left over", len(answers), 0)
		return s
	}
	s := replay(broken, poor, answer{}, rich)
	same(t, "outcomes", []pool.Outcome{s.returns[0].Outcome, s.returns[1].Outcome}, pool.Inconclusive, pool.Healthy)
	same(t, "fixes", s.returns[1].Fixed, "credit")

	s = replay(poor, broken, poor, broken, poor, broken, poor)
	if reason := s.verdicts(pool.Unhealthy)[0].Reason; !strings.HasPrefix(reason, "check credit: too little; its fix: ") {
		t.Fatalf("the reason is %q", reason)
	}
}
