package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/plugin/call"
)

func (w *world) exemplars() []exemplar.Exemplar {
	var log exemplar.Log
	for i, s := range w.samples {
		log.Add(uint64(i+1), s.Exemplars)
	}
	log.Thin()
	return log.Exemplars
}

func (w *world) failedExemplars() []exemplar.Exemplar {
	return slices.DeleteFunc(w.exemplars(), func(x exemplar.Exemplar) bool { return x.Error == "" })
}

// oneSession runs one session of behavior b.
const oneSession = `
	simulation "s" {
		population "p" {
			behaviors      = { b = 1 }
			clients        = 1
			total_sessions = 1
		}
	}`

func TestTheSlowAndTheFailedAttemptAreKept(t *testing.T) {
	w := start(t, `
		action "http_request" "get" {
			path   = "/${self.id}/${self.session}"
			expect = result.json.ok
		}
		behavior "b" {
			step "s" { do = [action.get] }
		}
		simulation "s" {
			duration = "5s"
			population "p" {
				behaviors = { b = 1 }
				clients   = 10
			}
		}`, func(r request) answer {
		a := answer{after: 10 * ms, result: `{"json": {"ok": true}}`}
		a.exchange = call.Exchange{Method: "GET", URL: "http://host" + r.Path + "?q=1", Status: 200, HasStatus: true}
		switch r.Path {
		case "/3/100":
			a.after = 700 * ms
		case "/7/200":
			a.result, a.exchange.Reply = `{"json": {"ok": false}}`, `{"ok": false}`
		}
		return a
	})
	m := w.finish()
	slowest := slices.MaxFunc(w.exemplars(), func(a, b exemplar.Exemplar) int { return cmp.Compare(a.Latency, b.Latency) })
	equal(t, "the slowest", fmt.Sprint(slowest.URL, slowest.Client, slowest.Session), "http://host/3/1003 100")
	near(t, "its latency, against the figures' maximum", slowest.Latency.Seconds()*1000, *m.Latency.Max, 1e-6)
	sent := w.log[slices.IndexFunc(w.log, func(r request) bool { return r.Path == "/3/100" })].at
	equal(t, "when it was sent", time.Unix(0, slowest.SentAt), time.Unix(1e9, 0).Add(sent))
	failed := w.failedExemplars()
	equal(t, "failures", len(failed), 1)
	x := failed[0]
	same(t, "the failure", []string{x.Population, x.Action, x.Error, x.URL, x.Query, x.Reply},
		"p", "get", "expect", "http://host/7/200", "q=1", `{"ok": false}`)
	if n := len(w.exemplars()); n > 6*exemplar.SlowestInStretch+exemplar.SlowestInRun+1 {
		t.Errorf("%d attempts are kept", n)
	}
}

func TestAnAttemptThatWasNeverSentIsKeptWithoutALatency(t *testing.T) {
	w := start(t, `
		client "c" { state = { cart = null } }
		action "http_request" "get" { path = "/${state.cart.id}" }
		behavior "b" {
			client = client.c
			step "s" { do = [action.get] }
		}`+oneSession, takes(ms))
	w.finish()
	kept := w.exemplars()
	if len(kept) != 1 || kept[0].Latency != 0 || kept[0].Error != "main.sim.hcl:4" || kept[0].Message == "" {
		t.Errorf("got %+v", kept)
	}
}

func TestExemplarsMaskSecretsThatTheStateHasLostOrNeverGot(t *testing.T) {
	w := start(t, `
		client "c" {
			state     = { token = null, csrf = null }
			sensitive = ["token", "csrf"]
		}
		action "http_request" "rotate" {
			path = "/rotate/${coalesce(state.token, "none")}"
			set  = { token = result.json.next }
		}
		action "http_request" "form" {
			path   = "/form"
			expect = result.status == 201
			set    = { csrf = regex("value=(\\w+)", result.body)[0] }
		}
		behavior "b" {
			client = client.c
			step "first" {
				do   = [action.rotate]
				next = step.second
			}
			step "second" { do = [action.rotate, action.form] }
		}`+oneSession, func(r request) answer {
		const page = "<p>\n<input value=CANARYcsrf>\n<p>" + "and much more"
		if r.action == "form" {
			result := fmt.Sprintf(`{"status": 200, "body": %q}`, page+".")
			return answer{after: ms, result: result, exchange: call.Exchange{Reply: page}}
		}
		return answer{
			after: ms, result: fmt.Sprintf(`{"json": {"next": "CANARY%d"}}`, r.at),
			exchange: call.Exchange{URL: "http://host" + r.Path},
		}
	})
	w.finish()
	equal(t, "the second rotation sent a secret", strings.Contains(w.paths("rotate")[1], "CANARY"), true)
	equal(t, "attempts kept", len(w.exemplars()), 3)
	if text := fmt.Sprint(w.exemplars()); strings.Contains(text, "CANARY") || !strings.Contains(text, "and much more") {
		t.Errorf("got %s", text)
	}
}

func TestAnActionApartIsInNoTotalButKeepsToTheLimit(t *testing.T) {
	w := start(t, `
		action "http_request" "sign" {
			path  = "/sign"
			apart = true
		}
		action "http_request" "get" { path = "/" }
		behavior "b" {
			step "s" { do = [action.sign, action.get] }
		}
		simulation "s" {
			duration = "10s"
			limits { max_per_second = 20 }
			population "p" {
				behaviors = { b = 1 }
				clients   = 5
			}
		}`, func(r request) answer {
		if r.action == "sign" {
			return answer{after: 90 * ms, counters: []int64{1000, 1000}}
		}
		return answer{after: ms, counters: []int64{3, 5}}
	})
	m := w.finish()
	gets, signs := int64(len(w.times("get"))), int64(len(w.times("sign")))
	near(t, "attempts in all", float64(gets+signs), 200, 15)
	same(t, "counts", []int64{m.Count, m.Population["p"].Count, m.Apart["action.sign"].Count}, gets, gets, signs)
	same(t, "bytes", []int64{*m.Bytes.Sent, *m.Bytes.Received, *m.Apart["action.sign"].Bytes.Sent},
		3*gets, 5*gets, 1000*signs)
	same(t, "the actions in the totals", slices.Collect(maps.Keys(m.Action)), "get")
	equal(t, "the slowest service time in the totals", *m.Service.Max, 1)
	equal(t, "attempts sent", w.totals.Metrics.SummarizeSent(w.totals.Elapsed, w.declared).Count, gets+signs)
	for _, x := range w.exemplars() {
		equal(t, x.Action+" is apart", x.Apart, x.Action == "sign")
	}
}
