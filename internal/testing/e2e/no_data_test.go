//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAGuardrailFiresThoughOneOfItsFiguresHasNoSamples(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("pay.sim.hcl", `behavior "pay" {
  step "pay" { do = [action.fail, action.work] }
}`)
	w.simulate("pay", "arrivals = 10", `duration = "1m"`,
		`guardrail "both" { condition = metrics.action.work.latency_ms.p95 < 500 && metrics.error_rate < 0.1 }`)
	w.apply(exitStopped).prints("both broke at", "error_rate is 1", "action.work.latency_ms.p95 has no samples")
	equal(t, "requests after the failing one", w.target.count("/work"), 0)
	if sent := w.target.count("/fail"); sent == 0 || sent > 100 {
		t.Errorf("the target had %d of the 600 requests", sent)
	}
}

func TestARunShorterThanItsGuardrailsWindowIsJudged(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("slow", "arrivals = 10", `duration = "1s"`,
		`guardrail "busy" { condition = metrics.per_second > 2 && metrics.error_rate < 0.1 }`,
		"guardrail \"up\" {\nprobe = action.work\ncondition = result.status == 200\n}")
	w.apply(exitOK).prints("✓ busy", "✓ up")
	equal(t, "probes", w.target.count("/work"), 1)
}

func TestChecksThatJudgedNothingFailARunInEveryFormat(t *testing.T) {
	t.Parallel()
	w, _ := newCallerWorkspace(t)
	w.write("idle.sim.hcl", `
client "idle" {
  state = { n = 0 }
  invariant "small" { always = state.n < 5 }
}
behavior "idle" {
  client = client.idle
  step "work" { do = [action.work] }
}`)
	w.simulate("idle", "arrivals = 5", `duration = "1s"`, faultBlock("kind = \"error\"\npercent = 0.000001"),
		"guardrail \"errors\" {\ncondition = metrics.error_rate < 0.1\nmin_samples = 500\n}")
	w.apply(exitFailed).prints("✗ small", "✗ errors", "✗ bad")

	c := w.run(exitOK, "report", "-json", "-junit", "junit.xml", "-markdown", "report.md")
	r := decode[struct {
		Reason                 string
		Invariants, Guardrails map[string]string
		Faults                 []struct{ Verdict string }
	}](c)
	equal(t, "the reason", r.Reason,
		"invariant small had nothing to check; guardrail errors could never be judged; fault bad touched no call")
	equal(t, "verdicts", fmt.Sprintln(r.Invariants["small"], r.Guardrails["errors"], r.Faults[0].Verdict),
		"no_data no_data no_data\n")
	equal(t, "failures in JUnit, with the result's", strings.Count(w.read("junit.xml"), "<failure"), 4)
	equal(t, "failures in Markdown", strings.Count(w.read("report.md"), "- ❌"), 3)
}

func TestAProbeNamesAnAnswerThatHoldsNoNumber(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		`{"data":{"result":[{"metric":{"job":"private"},"value":[1,"NaN"]}]}}`: `this string is "NaN"`,
		`{"data":{"result":[{"value":[1,"+Inf"]}]}}`:                           `this string is "+Inf"`,
		`{"data":{"result":[{"value":[1,"private"]}]}}`:                        "this string does not hold one",
		`{"data":{"result":[]}}`: "result.json.data.result " +
			"has no element [0], as it is empty",
		`{"status":"error","error":"private"}`: `has no attribute "data"`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			var probes atomic.Int64
			w.serve(func(reply http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/start" {
					probes.Add(1)
				}
				reply.Header().Set("Content-Type", "application/json")
				fmt.Fprint(reply, body)
			})
			w.simulate("once", "arrivals = 2", `duration = "1m"`, `guardrail "users" {
  probe     = action.start
  every     = "300ms"
  condition = tonumber(result.json.data.result[0].value[1]) > 0.99
}`)
			w.apply(exitStopped).complains(want)
			if report := w.run(exitOK, "report", "-json").String(); strings.Contains(report, "private") {
				t.Errorf("the report quotes the answer: %s", report)
			}
			if probes.Load() < 3 {
				t.Errorf("it stopped after %d probes", probes.Load())
			}
		})
	}
}

const faultyBehaviors = `
client "poller" {
  background "poll" {
    every = "50ms"
    do    = [action.fail]
  }
}
client "leaver" { on_stop = [action.fail] }
behavior "polls" {
  client = client.poller
  step "s" { do = [action.slow, action.slow, action.slow] }
}
behavior "leaves" {
  client = client.leaver
  step "s" { do = [action.work] }
}
behavior "catches" {
  step "s" {
    do         = [action.fail]
    on_failure = step.sorry
  }
  step "sorry" { do = [action.work] }
}
behavior "waits" {
  step "s" {
    do = [action.work]
    wait {
      until   = false
      timeout = "10ms"
    }
  }
}
behavior "thinks" {
  step "s" { think = "1s" }
}`

func TestTestAndTryFailOnProblemsThatFailNoSession(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("troubled.sim.hcl", faultyBehaviors)
	for behavior, want := range map[string]string{
		"polls":   "failed in background.poll: status_500",
		"leaves":  "failed in on_stop: status_500",
		"catches": "failed: status_500",
		"waits":   "in step waits.s timed out",
		"thinks":  "sent nothing",
	} {
		w.write("a.simtest.hcl", "test \"it\" {\nbehavior = behavior."+behavior+"\nassert { condition = session.ok }\n}")
		w.run(exitFailed, "test").prints(want)
		w.run(exitFailed, "try", behavior).prints(want)
	}

	before := w.target.count("/fail")
	w.write("a.simtest.hcl",
		"test \"it\" {\nbehavior = behavior.catches\nassert { condition = metrics.errors.status_5xx == 1 }\n}")
	w.run(exitOK, "test")
	equal(t, "expected failures", w.target.count("/fail")-before, 1)
}

func TestATestFailsForItsSharedClientsAndItsItems(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("shared.sim.hcl", `
client "admin" {
  shared  = true
  state   = { open = true }
  on_stop = [action.fail]
}
action "http_request" "as_admin" { path = client.admin.state.open ? "/work" : "/" }
behavior "as_admin" {
  step "s" { do = [action.as_admin] }
}
action "http_request" "health" { path = "/health" }
pool "accounts" {
  items = [{ id = "a" }]
  key   = "id"
  check "healthy" { do = [action.health] }
}`)
	w.failAfter("/health", 1)
	w.write("a.simtest.hcl", `test "it" { behavior = behavior.as_admin }`)
	w.run(exitFailed, "test").prints("action.fail of client.admin failed in on_stop")
	w.write("a.simtest.hcl", "test \"it\" {\nbehavior = behavior.once\npool = pool.accounts\n}")
	w.run(exitFailed, "test").prints("An item of pool.accounts could not be restored")
	equal(t, "sessions", w.target.count("/work"), 2)
}

func TestARehearsalSaysThatAProvidersCheckWasNotMade(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	buildExample(t, "provider-rideshare", filepath.Join(w.dir, "bin", "simload-provider-rideshare"))
	w.write("riders.sim.hcl", fmt.Sprintf(`
simload {
  required_providers {
    rideshare = { path = "bin/simload-provider-rideshare" }
  }
}
provider "rideshare" { url = %q }
pool "riders" {
  items = [{ id = "r1", password = "secret" }]
  key   = "id"
  check "card" { uses = "rideshare_valid_card" }
}`, w.target.url))
	w.simulate("once", "clients = 1\npool = pool.riders", `duration = "1s"`)
	w.run(exitOK, "init")
	w.run(exitOK, "rehearse").prints("1 free  check card not made")
	for _, args := range [][]string{{"rehearse"}, {"rehearse", "-seeds", "2"}} {
		w.run(exitOK, args...).prints("Not judged in this rehearsal", "pool.riders.check.card")
		r := decode[struct {
			NotJudged []struct{ Address string } `json:"not_judged"`
		}](w.run(exitOK, append(args, "-json")...))
		equal(t, "what was not judged", fmt.Sprint(r.NotJudged), "[{pool.riders.check.card}]")
	}
	w.target.wantUntouched()
}
