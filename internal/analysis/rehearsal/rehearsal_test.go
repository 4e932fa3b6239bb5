package rehearsal

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

func simulation(t testing.TB, source string) *program.Simulation {
	t.Helper()
	return compiletest.Program(t, `provider "http" { base_url = "http://127.0.0.1:1" }`+"\n"+source).Simulations[0]
}

// working has ten clients send action.work once a second, with more in the action and in the simulation.
func working(t testing.TB, action, more string) *program.Simulation {
	t.Helper()
	return simulation(t, fmt.Sprintf(`
action "http_request" "work" {
  path = "/"
  %s
}
client "c" { state = { n = 0, last = null } }
behavior "b" {
  client = client.c
  step "s" { do = [action.work] }
}
simulation "main" {
  population "p" {
    behaviors  = { b = 1 }
    clients    = 10
    spawn_rate = 1000000
    pace       = "1s"
  }
  %s
}`, action, more))
}

func summary(r Result) metrics.Summary { return r.Metrics.Summarize(r.Run.Elapsed, r.Run.Declared) }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func between(t testing.TB, what string, got, low, high float64) {
	t.Helper()
	if got < low || got > high {
		t.Fatalf("%s is %g, want %g to %g", what, got, low, high)
	}
}

func TestAnActionWithoutAMockSucceeds(t *testing.T) {
	sim := working(t, "", `duration = "20s"`)
	equal(t, "diagnostics", len(sim.MissingMocks()), 0)
	r := Run(sim, Options{})
	equal(t, "result", r.Run.Result, state.ResultPassed)
	between(t, "successes", float64(summary(r).OK), 199, 200)
	between(t, "latency", *summary(r).Latency.P50, 49.9, 50.1)
	equal(t, "peak", r.PeakClients, 10)

	r = Run(sim, Options{Latency: map[string]time.Duration{"work": 200 * time.Millisecond}})
	between(t, "given latency", *summary(r).Latency.P50, 199, 201)
}

func TestReadingWhatNoMockGivesIsADiagnostic(t *testing.T) {
	for action, want := range map[string]string{
		"set = { last = result.json.id }":                          "mock { result = { json = { id = ... } } }",
		"expect = result.status == 200\nmock { latency = \"1s\" }": "mock { result = { status = ... } }",
		"on_message { until = result.data == \"x\" }":              "mock { messages = [{ data = ... }] }",
	} {
		diags := working(t, action, "").MissingMocks()
		if len(diags) != 1 || diags[0].Subject.Start.Line != 5 || !strings.Contains(diags[0].Detail, want) {
			t.Errorf("%s: got %v, want line 5 and %q", action, diags, want)
		}
	}
}

func TestHowMockedAttemptsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		action string
		// The counts are of each session.
		ok, failed int64
		kind       string
	}{
		"timeout":    {`timeout = "100ms"` + "\n" + `mock { latency = "101ms" }`, 0, 1, "timeout"},
		"in time":    {`timeout = "100ms"` + "\n" + `mock { latency = "100ms" }`, 1, 0, ""},
		"retries":    {`retry { attempts = 3 }` + "\n" + `mock { fail_percent = 100 }`, 0, 3, injectedKind},
		"status":     {`mock { result = { status = 503 } }`, 0, 1, "status_503"},
		"expected":   {"expect = result.status == 409\nmock { result = { status = 409 } }", 1, 0, ""},
		"impatience": {`impatience { after = "100ms" }` + "\n" + `mock { latency = "150ms" }`, 2, 0, ""},
		"let":        {"let = { x = uuid() }\nexpect = result.body == let.x\nmock { result = { body = let.x } }", 1, 0, ""},
		"until": {"on_message { until = result.data == \"b\" }\nmock {\nevery = \"10ms\"\n" +
			"messages = [{ data = \"a\" }, { data = \"b\" }, {}]\n}", 1, 0, ""},
		"no until": {"on_message { until = result.data == \"b\" }\nmock { messages = [{ data = \"a\" }] }", 0, 1,
			"stream_ended"},
	} {
		t.Run(name, func(t *testing.T) {
			m := summary(Run(working(t, c.action, `duration = "3s"`), Options{}))
			n := m.Sessions.Started
			between(t, "sessions", float64(n), 29, 30)
			equal(t, "ok, failed and of the kind", [3]int64{m.OK, m.Failed, m.Errors[c.kind]},
				[3]int64{c.ok * n, c.failed * n, c.failed * n})
		})
	}
}

func TestFailPercentIsAShareOfAttempts(t *testing.T) {
	r := Run(working(t, `mock { fail_percent = 20 }`, `duration = "200s"`), Options{Seed: 3})
	between(t, "error rate", *summary(r).ErrorRate, 0.17, 0.23)
	equal(t, "reason", r.Run.Reason, "thresholds errors, sessions did not hold")
}

func TestARunWithNoEndIsBounded(t *testing.T) {
	sim := working(t, "", "")
	r := Run(sim, Options{})
	equal(t, "verdict", string(r.Run.Result)+": "+r.Run.Reason, "passed: rehearsed for 10m")
	between(t, "attempts in 30s", float64(summary(Run(sim, Options{For: 30 * time.Second})).Count), 299, 301)

	r = Run(sim, Options{MaxWork: 1000})
	equal(t, "cut", r.Truncated, true)
	between(t, "seconds", r.Run.Elapsed.Seconds(), 5, 100)
}

func TestGuardrailsStopARehearsal(t *testing.T) {
	for guardrail, want := range map[string]state.Phase{
		"condition = metrics.error_rate < 0.5":                        state.Halted,
		"condition = metrics.error_rate < 0.5\non_breach = \"drain\"": state.Finished,
		"probe = action.health\ncondition = result.json.lag < 5\n":    state.Halted,
	} {
		r := Run(simulation(t, `
action "http_request" "health" {
  path = "/"
  mock { result = { json = { lag = 9 } } }
}
action "http_request" "work" {
  path = "/"
  mock { fail_percent = 100 }
}
behavior "b" {
  step "s" { do = [action.work] }
}
simulation "main" {
  duration = "1h"
  population "p" {
    behaviors = { b = 1 }
    arrivals  = 5
  }
  guardrail "g" {
    `+guardrail+`
  }
}`), Options{})
		equal(t, "phase", r.Run.Phase, want)
		equal(t, "result", r.Run.Result, state.ResultStopped)
		between(t, "seconds", r.Run.Elapsed.Seconds(), 0, 20)
	}
}

func TestAHoldThatNeverLiftsEndsAtFor(t *testing.T) {
	r := Run(working(t, `mock { fail_percent = 100 }`, `duration = "1m"
guardrail "g" {
  condition = metrics.error_rate < 0.5
  on_breach = "hold"
}`), Options{For: 3 * time.Minute})
	between(t, "seconds", r.Run.Elapsed.Seconds(), 180, 181)
}

func TestATargetIsSteeredTo(t *testing.T) {
	r := Run(simulation(t, `
action "http_request" "buy" {
  path     = "/"
  outcomes = { sale = 1 }
  mock { latency = uniform("1s", "3s") }
}
behavior "b" {
  step "s" { do = [action.buy] }
}
simulation "main" {
  duration = "5m"
  population "p" {
    behaviors   = { b = 1 }
    max_clients = 100
    target {
      outcome    = "sale"
      per_minute = 600
      start      = 2
    }
  }
  threshold "held" {
    condition = metrics.outcome.sale.per_minute > 560 && metrics.outcome.sale.per_minute < 640
    after     = "3m"
  }
}`), Options{})
	equal(t, "reason", r.Run.Reason, "ran to its end")
}

// market has a pool with checks, a shared client, a held stream and a route.
const market = `
pool "users" {
  items  = [for n in range(30) : { id = n }]
  key    = "id"
  client = client.user
  check "known" {
    do      = [action.login]
    healthy = state.token != null
  }
}
client "admin" {
  shared   = true
  state    = { token = null }
  on_start = [action.admin_login]
}
action "http_request" "admin_login" {
  path = "/"
  set  = { token = result.body }
  mock { result = { body = "admin" } }
}
client "user" {
  state     = { token = null, asked = null, heard = null }
  sensitive = ["token"]
  on_start  = [action.login]
  background "push" { do = [action.listen] }
}
action "http_request" "login" {
  path = "/"
  set  = { token = result.json.token }
  mock {
    result       = { json = { token = self.item.id == 7 ? null : "secret-${uuid()}" } }
    fail_percent = 10
  }
}
action "http_request" "listen" {
  path = "/"
  on_message { set = { heard = result.data } }
  mock { messages = state.asked == null ? [] : [{ data = state.asked }] }
}
action "http_request" "ask" {
  path   = "/${self.run}"
  bearer = client.admin.state.token
  set    = { asked = uuid() }
  mock { latency = lognormal("40ms", 0.5) }
}
behavior "b" {
  client = client.user
  step "s" {
    do = [action.ask]
    wait {
      until   = state.heard == state.asked
      timeout = "2s"
    }
    think = exponential("1s")
  }
}
simulation "main" {
  duration = "20s"
  population "p" {
    behaviors           = { b = 1 }
    pool                = pool.users
    clients             = 10
    sessions_per_client = 2
  }
  route "canary" { percent = 30 }
  threshold "errors" { condition = metrics.error_rate < 0.5 }
}`

func TestPoolsSharedClientsAndHeldStreams(t *testing.T) {
	r := Run(simulation(t, market), Options{Seed: 1})
	equal(t, "reason", r.Run.Reason, "ran to its end")
	equal(t, "items", r.Pools[0].Counts, state.ItemCounts{Free: 29, Quarantined: 1})
	between(t, "peak of leases", float64(r.PeakLeased["users"]), 10, 12)
	between(t, "sessions", float64(summary(r).Sessions.Completed), 80, 200)
	equal(t, "waits that timed out", summary(r).Sessions.TimedOutWaits, 0)
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	play := func(seed int64) string {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		r := Run(simulation(t, market), Options{
			Seed: seed, Observe: func(e trace.Event) { _ = encoder.Encode(NewTraceLine(e)) },
		})
		if err := encoder.Encode([]any{r.Run, summary(r), r.Pools}); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}
	first := play(5)
	for range 3 {
		equal(t, "the same", play(5) == first, true)
	}
	equal(t, "another seed's the same", play(6) == first, false)
	equal(t, "a secret shown", strings.Contains(first, "secret-"), false)
}

func TestAMockThatFailsEndsTheRehearsal(t *testing.T) {
	r := Run(working(t, "mock { result = { body = state.last.id } }", ""), Options{})
	if !r.Truncated || r.Err == nil || !strings.HasPrefix(r.Err.Error(), "main.sim.hcl:5: ") {
		t.Fatalf("got %v, want an error at line 5", r.Err)
	}
}

func TestAnExpressionThatFailsOnceFailsTheRehearsal(t *testing.T) {
	sim := working(t, "set = { n = self.id == 4 && self.session == 30 ? state.last.id : 1 }", `duration = "1m"`)
	r := Run(sim, Options{})
	equal(t, "result", r.Run.Result, state.ResultFailed)
	equal(t, "client", *r.ClientFailure.Client, trace.ClientRef{Simulation: sim.Name, Population: "p", ID: 4})
	steps := LastEvents(sim, Options{}, r.ClientFailure)
	equal(t, "steps", len(steps), maxLastEvents)
	equal(t, "another client's", slices.ContainsFunc(steps, func(e trace.Event) bool { return e.Client.ID != 4 }), false)
	equal(t, "the last failed", steps[len(steps)-1].Error != "", true)
}

func TestARunThatWaitsOnlyForAnExhaustedPoolStops(t *testing.T) {
	const stopped = "pool.users has no item left after 5 of population.p's 6 sessions: 0 are quarantined and 5 spent"
	const closed, company = "clients = 2\nsessions_per_client = 1\n", "population \"q\" {\nbehaviors = { b = 1 }\n" +
		"arrivals = 1\n"
	for _, c := range []struct {
		population, more, reason string
		lasts                    float64
	}{
		{closed + "total_sessions = 6", "", stopped, 3},
		{"arrivals = 2\ntotal_sessions = 6", "", stopped, 3},
		{closed + "total_sessions = 6", company + "}", stopped, 3},
		{closed + "total_sessions = 6", company + "total_sessions = 20\n}", stopped, 20},
		{closed + "total_sessions = 6", `duration = "30s"`, "", 30},
		{closed + "total_sessions = 5", "", "", 3},
	} {
		r := Run(simulation(t, fmt.Sprintf(`
pool "users" {
  items = [for n in range(5) : { id = n }]
  key   = "id"
  reuse = false
}
behavior "b" {
  step "s" { think = "1s" }
}
simulation "main" {
  population "p" {
    behaviors = { b = 1 }
    pool      = pool.users
    %s
  }
  %s
}`, c.population, c.more)), Options{})
		if equal(t, "stopped", r.Run.Stop != nil, c.reason != ""); r.Run.Stop != nil {
			equal(t, "the stop", *r.Run.Stop, state.Stop{Reason: c.reason, Early: true})
		}
		between(t, "seconds", r.Run.Elapsed.Seconds(), c.lasts, c.lasts+3)
	}
}
