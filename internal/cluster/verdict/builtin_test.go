package verdict

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// twoPopulations is a finished run in which a large population and a small one were both healthy.
type twoPopulations struct {
	run      state.Run
	totals   metrics.Totals
	action   *metrics.Series
	sessions *metrics.Sessions
}

func healthyPair() *twoPopulations {
	p := &twoPopulations{run: state.Run{Phase: state.Finished}}
	p.run.Declared.Actions = map[string][]string{"large": {"work"}, "small": {"work", "rare"}}
	p.run.Declared.Behaviors = []string{"b"}
	p.run.Declared.Edges = map[string][]state.Edge{"b": {{To: "s", Kind: state.EdgeStart}}}
	p.totals.Elapsed = time.Minute
	counters := &p.totals.Metrics
	counters.Series(metrics.Key{Population: "large", Action: "work"}).OK = 1_000_000
	*counters.Sessions("large") = metrics.Sessions{Started: 1_000_000, Completed: 1_000_000, Clients: 1000, Wanted: 60_000}
	p.action, p.sessions = counters.Series(metrics.Key{Population: "small", Action: "work"}), counters.Sessions("small")
	p.action.OK = 1000
	*p.sessions = metrics.Sessions{Started: 1000, Completed: 1000, Clients: 10, Ticks: 1000, Wanted: 600}
	return p
}

func (p *twoPopulations) failSessions(n int64, reason string) {
	p.sessions.Completed, p.sessions.Failed = p.sessions.Completed-n, n
	for range n {
		p.sessions.RecordFailure(reason)
	}
}

// judge returns the thresholds that did not pass.
func (p *twoPopulations) judge(t *testing.T, blocks string) []state.ThresholdResult {
	t.Helper()
	sim := compiletest.Program(t, `
		provider "http" { base_url = "http://127.0.0.1:1" }
		action "http_request" "work" { path = "/" }
		action "http_request" "rare" { path = "/" }
		behavior "b" {
			step "s" {
				do   = [action.work, action.rare]
				fail = "no ${self.id}"
			}
		}
		simulation "s" {
			population "large" {
				behaviors = { b = 1 }
				clients   = 1000
			}
			population "small" {
				behaviors      = { b = 1 }
				clients        = 10
				total_sessions = 1000
			}
			`+blocks+`
		}`).Simulations[0]
	for _, w := range Windows(sim.Thresholds) {
		p.totals.Track(w, new(metrics.Sum))
	}
	Judge(&p.run, sim.Thresholds, &p.totals)
	return slices.DeleteFunc(p.run.Thresholds, func(j state.ThresholdResult) bool { return j.Verdict == state.Passed })
}

func TestALargeHealthyPopulationHidesNothing(t *testing.T) {
	const ownErrors = `threshold "errors" { condition = metrics.error_rate < 0.5 }`
	failedAction := metrics.ActionFailed("work")
	for name, c := range map[string]struct {
		change func(*twoPopulations)
		blocks string
		// threshold is the one that must not pass, on a figure of the small population.
		threshold, figure string
	}{
		"healthy":      {change: func(*twoPopulations) {}},
		"a few errors": {change: func(p *twoPopulations) { p.action.Failed = 10 }},
		"errors":       {func(p *twoPopulations) { p.action.Failed = 11 }, "", program.ErrorsThreshold, "error_rate"},
		"time on failures": {
			func(p *twoPopulations) { p.sessions.Failing = 60 }, "", program.ErrorsThreshold, "sessions.failing_time",
		},
		"a rare action never works": {func(p *twoPopulations) {
			p.totals.Metrics.Series(metrics.Key{Population: "small", Action: "rare"}).Failed = 2
		}, "", program.ErrorsThreshold, "action.rare.ok"},

		"failed sessions": {
			func(p *twoPopulations) { p.failSessions(11, failedAction) }, "", program.SessionsThreshold, "sessions.failure_rate",
		},
		"failed starts": {
			func(p *twoPopulations) { p.sessions.FailedStarts = 5 }, "", program.SessionsThreshold, "sessions.failed_starts",
		},
		"own errors excuse failed actions": {
			change: func(p *twoPopulations) { p.failSessions(300, failedAction) }, blocks: ownErrors,
		},
		"but not a fail step": {
			func(p *twoPopulations) { p.failSessions(300, "no ride") },
			ownErrors, program.SessionsThreshold, "sessions.behavior_failure_rate",
		},
		"nor every session": {
			func(p *twoPopulations) { p.failSessions(1000, failedAction) },
			ownErrors, program.SessionsThreshold, "sessions.failure_rate",
		},
		"endless sessions": {
			change: func(p *twoPopulations) { p.sessions.Completed, p.sessions.Interrupted = 0, 1000 },
		},
		"stuck sessions": {func(p *twoPopulations) {
			p.sessions.Completed, p.sessions.Interrupted, p.sessions.Stuck = 0, 1000, 1000
		}, "", program.SessionsThreshold, "sessions.stuck"},
		"nothing answered": {func(p *twoPopulations) {
			p.sessions.Completed, p.sessions.Interrupted, p.action.OK = 0, 1000, 0
		}, "", program.SessionsThreshold, "ok"},

		"refused": {
			func(p *twoPopulations) { p.action.Failed, p.action.Refused = 1, 1 }, "", program.DeliveredThreshold, "refused",
		},
		"shortfall": {
			func(p *twoPopulations) { p.sessions.Denied = 300 }, "", program.DeliveredThreshold, "sessions.shortfall",
		},
		"a few missed": {change: func(p *twoPopulations) { p.sessions.Missed, p.sessions.MissedTicks = 10, 10 }},
		"missed": {func(p *twoPopulations) { p.sessions.Missed = 11 }, "", program.DeliveredThreshold,
			"sessions.missed"},
		"missed ticks": {
			func(p *twoPopulations) { p.sessions.MissedTicks = 11 }, "", program.DeliveredThreshold, "sessions.missed_ticks",
		},
		"too few": {
			func(p *twoPopulations) { p.sessions.Started = 999 }, "", program.DeliveredThreshold, "sessions.started",
		},
		"own delivered": {
			change: func(p *twoPopulations) { p.sessions.Missed = 500 },
			blocks: `threshold "delivered" { condition = metrics.sessions.dropped == 0 }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := healthyPair()
			c.change(p)
			var got, want []string
			for _, j := range p.judge(t, c.blocks) {
				got = append(got, j.Name+" on "+j.Figures[0].Path)
			}
			if c.threshold != "" {
				want = []string{c.threshold + " on population.small." + c.figure}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestARunWithoutSessionsPassesOnlyIfItWasStoppedFirst(t *testing.T) {
	for stop, want := range map[*state.Stop]state.Result{
		nil: state.ResultFailed, {Reason: "destroyed"}: state.ResultPassed,
	} {
		p := healthyPair()
		p.run.Stop, p.run.StartedAt = stop, time.Unix(1, 0)
		for _, sessions := range p.totals.Metrics.EachSessions() {
			sessions.Started, sessions.Completed = 0, 0
		}
		p.judge(t, `threshold "delivered" { condition = true }`)
		if p.run.Result != want {
			t.Errorf("with the stop %v, got %s (%s)", stop, p.run.Result, p.run.Reason)
		}
	}
}

func TestAThresholdPassesOnlyOnEvidence(t *testing.T) {
	const passed, failed, noData = state.Passed, state.Failed, state.NoData
	for body, want := range map[string]state.Verdict{
		`metrics.action.rare.failed == 0`:                       noData,
		`metrics.action.rare.interrupted == 0`:                  noData,
		`lookup(metrics.action.rare.errors, "timeout", 0) == 0`: noData,
		`length(metrics.action.rare.errors) == 0`:               noData,
		`metrics.flow.b.steps.s == 0`:                           noData,
		`metrics.action.rare.count == 0`:                        passed,
		`metrics.action.rare.count > 0`:                         failed,
		"metrics.failed == 0\nafter = \"10s\"":                  noData,
		"metrics.count < 5\nafter = \"10s\"":                    noData,
		"metrics.sessions.failed == 0\nafter = \"10s\"":         noData,

		`metrics.errors.status_5xx == 3`:                      passed,
		`metrics.errors["status_5xx"] == 0`:                   failed,
		`try(metrics.errors.status_5xx, 0) == 0`:              failed,
		`lookup(metrics.errors, "status_5xx", 0) == 0`:        failed,
		`metrics.population.small.errors.status_4xx == 1`:     passed,
		`metrics.population.large.errors.status_5xx == 0`:     passed,
		`metrics.errors.status_502 == 0`:                      passed,
		`metrics.sessions.failures["no driver"] == 0`:         noData,
		`metrics.sessions.failures["the card was void"] == 0`: passed,
	} {
		p := healthyPair()
		p.failSessions(1, "no drivers")
		for _, kind := range []string{"status_500", "status_503", "status_503", "status_404"} {
			p.action.Failed++
			p.action.RecordError(kind, "", time.Second)
		}
		got := passed
		for _, j := range p.judge(t, "threshold \"mine\" {\ncondition = "+body+"\n}") {
			got = j.Verdict
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestAThresholdIsPendingUntilItHasSomethingToJudge(t *testing.T) {
	for body, want := range map[string]state.Verdict{
		"metrics.failed == 0\nafter = \"2m\"":  state.Pending,
		"metrics.action.rare.failed == 0":      state.Pending,
		"metrics.failed == 0\nuntil = \"10s\"": state.NoData,
	} {
		p := healthyPair()
		p.run.Phase = state.Running
		got := p.judge(t, "threshold \"mine\" {\ncondition = "+body+"\n}")
		if len(got) != 1 || got[0].Verdict != want {
			t.Errorf("%s: got %+v, want %s", body, got, want)
		}
	}
}
