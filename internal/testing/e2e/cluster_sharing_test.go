//go:build unix

package e2e

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
)

// mixedLoad has a ramp of 39 arrivals, and 600 that draw one of three behaviors.
const mixedLoad = `
curve "ramp" {
  from   = 1
  stages = [{ to = 25, over = "3s" }]
}
action "http_request" "rare" {
  path  = "/rare"
  query = { id = self.id }
}
action "http_request" "common" {
  path  = "/common"
  query = { id = self.id }
}
behavior "rare" {
  step "rare" { do = [action.rare] }
}
behavior "common" {
  step "common" { do = [action.common] }
}
simulation "main" {
  seed     = 7
  duration = "3s"
  population "ramp" {
    behaviors = { once = 1 }
    arrivals  = curve.ramp
  }
  population "mix" {
    behaviors = { visit = 35, common = 55, rare = 10 }
    arrivals  = 200
  }
}`

func sameArrivalsFrom(sizes ...int) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		f := newFleet(t, noRaceBinary, url)
		f.write("main.sim.hcl", mixedLoad)
		var first []string
		for _, size := range sizes {
			f.growTo(size)
			before := f.target.total()
			f.apply(exitOK)
			log := f.target.requests(everything)[before:]
			equal(t, "the report's count, against the target's", f.report().Metrics.Count, len(log))
			wantTheMix(t, log, size)
			sent := make([]string, len(log))
			for i, r := range log {
				sent[i] = r.path + "?" + r.query.Get("id")
			}
			slices.Sort(sent)
			if first == nil {
				first = sent
			} else if !slices.Equal(sent, first) {
				t.Errorf("%d agents sent other arrivals than %d did", size, sizes[0])
			}
		}
	}
}

func wantTheMix(t *testing.T, log []request, agents int) {
	t.Helper()
	byPath, bySender := map[string]int{}, map[string]int{}
	for _, r := range log {
		byPath[r.path]++
		if r.path == "/visit" {
			bySender[r.sender()]++
		}
	}
	equal(t, "all arrivals", len(log), 639)
	equal(t, "arrivals of the ramp", byPath["/work"], 39)
	equal(t, "agents that sent", len(bySender), agents)
	for path, weight := range map[string]float64{"/visit": 0.35, "/common": 0.55, "/rare": 0.1} {
		if deviation := math.Sqrt(600 * weight * (1 - weight)); math.Abs(float64(byPath[path])-600*weight) > 3*deviation {
			t.Errorf("%d agents: got %d of 600 for %s, want about %v", agents, byPath[path], path, 600*weight)
		}
	}
}

func capsAreGlobal(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.growTo(7)
	for _, c := range []struct{ load, limits string }{
		{load: "arrivals = 40\nmax_clients = 10"},
		{load: "clients = 50\nmax_clients = 10"},
		{load: "arrivals = 40", limits: "limits { max_clients = 10 }"},
	} {
		before := f.target.count("/slow")
		f.simulate("slow", c.load, `duration = "2s"`, c.limits, allowShortfall)
		f.apply(exitOK)
		// Each request is held for slowDelay, so those within that span were all there at once.
		equal(t, fmt.Sprintf("%q: clients at the peak", c), maxWithin(f.target.requests("/slow")[before:], slowDelay), 10)
	}
	f.simulate("once", "clients = 10\ntotal_sessions = 101")
	f.apply(exitOK)
	equal(t, "total_sessions", f.target.count("/work"), 101)
}

func rateLimitIsGlobal(t *testing.T, url string) {
	f := newFleet(t, usualBinary, url)
	f.growTo(3)
	f.simulate("visit", "clients = 9", `duration = "3s"`, "limits { max_per_second = 60 }")
	f.apply(exitOK)
	// Each client may finish the action that it had queued at the end.
	if sent := f.gaplessReport().Metrics.Count; sent < 120 || sent > 180+9+3 {
		t.Errorf("got %d requests in 3 s, want about 180", sent)
	}
}

// One agent in three is slow. An average of the agents' percentiles would put every one at 100 ms.
func percentilesAreMerged(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.growTo(3)
	f.replaceIn("fleet.sim.hcl", `"/visit"`, `env("AGENT_NAME") == "agent0" ? "/slow" : "/visit"`)
	f.simulate("visit", steadyLoad, `duration = "2s"`,
		`threshold "median" { condition = metrics.latency_ms.p50 < 100 }`,
		`threshold "tail" { condition = metrics.latency_ms.p90 >= 300 }`)
	f.apply(exitOK)
	equal(t, "requests", f.gaplessReport().Metrics.Count, 200)
}

// Only the sum of the agents' rates breaches the guardrail.
func guardrailIsGlobal(t *testing.T, url string) {
	f := newFleet(t, usualBinary, url)
	f.growTo(3)
	f.simulate("visit", steadyLoad, `duration = "20s"`,
		"guardrail \"rate\" {\ncondition = metrics.per_second < 70\nwindow = \"2s\"\n}")
	f.apply(exitStopped)
	r := f.guardedReport()
	equal(t, "the phase", r.Phase, "halted")
	if rate, _ := r.Breaches[0].Figures["per_second"].(float64); rate < 70 {
		t.Errorf("got %+v, want a breach by the rate", r)
	}
	f.wantSilenceAfter(time.Now())
}

func poolIsGlobal(t *testing.T, url string) {
	f := newFleet(t, usualBinary, url)
	b := f.newBank()
	ids := f.poolOf(8, cleanCheck)
	f.growTo(3)
	f.simulatePooled("touch", churn(6, 120), allowShortfall)
	f.apply(exitOK)
	f.awaitPool("accounts", poolCounts{Free: 8})
	b.wantExclusiveUse()
	b.wantClean(ids...)
	equal(t, "leases", b.count("/open"), 120)
	equal(t, "the report's count, against the server's", f.report().Metrics.Count, b.load())
}

func providerIsShippedOnlyIfAllowed(t *testing.T, url string) {
	const flag = "--allow-provider-download"
	f := newFleet(t, usualBinary, url)
	f.write("unruly.sim.hcl", unrulyActions)
	f.aimUnruly(f.target.url)
	f.rebuildUnruly("")
	f.simulate("hitting", "arrivals = 50", `duration = "2s"`)
	f.run(exitOK, "init")

	f.growTo(1)
	f.apply(exitError).says(flag)
	f.target.wantUntouched()

	f.growTo(2, flag)
	apply := f.start("apply", "-auto-approve")
	f.target.awaitCount("/hit", 1)
	f.run(exitOK, "status").prints(flag)
	if slices.ContainsFunc(f.processes(), func(p process) bool { return p.parent == f.members[0].pid() }) {
		t.Error("the agent that cannot run the plan has started a provider")
	}
	apply.exits(exitOK)
	equal(t, "requests", f.gaplessReport().Metrics.Count, 100)
}
