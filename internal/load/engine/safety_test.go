package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/override"
	"github.com/simload/simload/internal/state"
)

func TestMaxPerSecondHoldsAgainstClientsThatNeverPause(t *testing.T) {
	w := start(t, pages("duration = \"10s\"\nlimits { max_per_second = 100 }", "clients = 20\nspawn_rate = 1000"),
		takes(ms))
	sum := w.finish()
	var perSecond [11]float64
	for _, r := range w.log {
		perSecond[r.at/time.Second]++
	}
	for _, n := range perSecond[:10] {
		near(t, "requests in a second", n, 100, 1)
	}
	near(t, "latency, which counts the wait", *sum.Latency.P50, 200, 2)
	equal(t, "lag, which does not", *sum.Lag.Max, 0)
}

func TestMaxClientsCoversEveryPopulation(t *testing.T) {
	w := start(t, pages(`duration = "10s"
		limits { max_clients = 5 }
		population "closed" {
			behaviors = { visit = 1 }
			clients   = 3
		}`, "arrivals = 10\nmax_wait = \"0s\""), takes(time.Second))
	sum := w.finish()
	for i := range w.log[5:] {
		if w.log[i+5].at-w.log[i].at < time.Second {
			t.Fatalf("more than 5 requests were out at %s", w.log[i+5].at)
		}
	}
	near(t, "dropped", float64(sum.Sessions.Dropped), 80, 2)
}

func TestAHoldFreezesTheCurveButNotMaxDuration(t *testing.T) {
	source := func(limits string) string {
		return `curve "up" { stages = [{ to = 100, over = "10s" }] }` + pages(limits, "arrivals = curve.up")
	}
	w := start(t, source(""), takes(0))
	w.until(4 * time.Second)
	w.engine.overrideNow(w.now, testRun, override.Request{Hold: true})
	w.until(24 * time.Second)
	equal(t, "arrivals after 20 s at 40 a second", len(w.log), 80+800)
	w.engine.overrideNow(w.now, testRun, override.Request{})
	equal(t, "arrivals in all", w.finish().Count, 500+800)
	equal(t, "the end", w.now, 30*time.Second)

	w = start(t, source(`limits { max_duration = "15s" }`), takes(0))
	w.until(4 * time.Second)
	w.engine.overrideNow(w.now, testRun, override.Request{Hold: true})
	w.finish()
	equal(t, "the end of a run that is held for good", w.now, 15*time.Second)
}

func TestAHoldStopsARamp(t *testing.T) {
	w := start(t, visitors("", "clients = 10\nspawn_rate = 1"), takes(100*ms))
	w.until(2500 * ms)
	w.engine.overrideNow(w.now, testRun, override.Request{Hold: true})
	w.until(10 * time.Second)
	equal(t, "clients while held", len(w.times("login")), 3)
	w.engine.overrideNow(w.now, testRun, override.Request{})
	w.until(20 * time.Second)
	equal(t, "clients after", len(w.times("login")), 10)
}

func TestAPopulationWithATargetFollowsItsSteering(t *testing.T) {
	w := start(t,
		strings.Replace(pages("", "max_clients = 50\ntarget {\noutcome = \"seen\"\nper_minute = 600\nstart = 2\n}"),
			`{ path = "/${self.id}" }`, "{\npath = \"/\"\noutcomes = { seen = 1 }\n}", 1), takes(100*ms))
	for _, c := range []struct{ asked, want int }{{0, 2}, {30, 30}, {90, 50}, {4, 4}} {
		if c.asked > 0 {
			w.engine.overrideNow(w.now, testRun, override.Request{Clients: map[string]int{"p": c.asked}})
		}
		w.until(w.now + 2*time.Second)
		equal(t, "clients", w.last().Populations["p"].Active, c.want)
	}
}

func TestAttemptsOutForLongerThanAWindowAreOverdue(t *testing.T) {
	w := start(t, pages("guardrail \"g\" {\ncondition = metrics.error_rate < 0.1\nwindow = \"3s\"\n}", "clients = 4"),
		takes(time.Hour))
	w.until(3 * time.Second)
	equal(t, "kinds overdue within the window", len(w.last().Overdue), 0)
	w.until(4 * time.Second)
	same(t, "overdue", w.last().Overdue, state.Overdue{Window: 3 * time.Second, Population: "p", Action: "get", Count: 4})
}

func TestProbesAreReportedAtOnceAndCountedApart(t *testing.T) {
	w := start(t, gets("a")+pages("duration = \"5s\"\nguardrail \"g\" {\nprobe = action.a\nevery = \"2s\"\n"+
		"condition = result.json.up\n}", "arrivals = 1"),
		inOrder(answer{result: `{"json":{"up":true}}`}, status(503), answer{result: `{"json":{"up":false}}`}))
	sum := w.finish()
	var probes []state.Probe
	for _, s := range w.samples {
		probes = append(probes, s.Probes...)
	}
	up := func(text string) []state.Figure { return []state.Figure{{Path: "result.json.up", Value: text}} }
	want := []state.Probe{
		{Guardrail: "g", Held: true, Figures: up("true")}, {Guardrail: "g", Error: "status_503"},
		{Guardrail: "g", Figures: up("false")},
	}
	if !reflect.DeepEqual(probes, want) {
		t.Errorf("got the probes %+v, want %+v", probes, want)
	}
	same(t, "their times", w.times("a"), seconds(0, 2, 4)...)
	same(t, "load and apart", []int64{sum.Count, sum.Apart["guardrail.g"].Count}, 5, 3)
}

func TestARouteTakesAStickyShareWithItsParams(t *testing.T) {
	source := func(percent int) string {
		return strings.Replace(pages(fmt.Sprintf(
			"params = { branch = \"main\" }\nroute \"mine\" {\npercent = %d\nparams = { branch = \"fix\" }\n}", percent),
			"clients = 100\nspawn_rate = 1000"), "${self.id}", "${param.branch}/${self.id}", 1)
	}
	distinct := func(paths []string) int { return len(slices.Compact(slices.Sorted(slices.Values(paths)))) }
	w := start(t, source(10), takes(time.Second))
	w.until(5 * time.Second)
	near(t, "routed clients", float64(distinct(w.paths("get by mine"))), 10, 1)
	equal(t, "clients in all", distinct(w.paths("get by mine"))+distinct(w.paths("get")), 100)
	equal(t, "the route's param", strings.HasPrefix(w.paths("get by mine")[0], "/fix/"), true)

	w.update(simulation(t, source(50)))
	w.until(10 * time.Second)
	seen := map[uint64]string{}
	for _, r := range w.log {
		equal(t, "a client keeping to its route", seen[r.client] == "" || seen[r.client] == r.action, true)
		seen[r.client] = r.action
	}
	w.log = nil
	w.until(11 * time.Second)
	near(t, "routed clients after a change", float64(len(w.paths("get by mine"))), 50, 4)
}
