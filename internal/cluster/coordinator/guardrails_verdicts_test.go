package coordinator

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// In these tests action.work is sent and action.rare never is.
var shorthand = strings.NewReplacer(
	"HEALTHY", "metrics.action.work.error_rate < 0.05",
	"RARE", "metrics.action.rare.latency_ms.p95 < 1000",
)

func TestAGuardrailIsDecidedByTheFiguresThatItHas(t *testing.T) {
	const never = 0
	// Five requests fail each second, so there are 20 samples at the fourth, and a whole window at the tenth.
	for condition, second := range map[string]int{
		"HEALTHY && RARE":                   4,
		"RARE && HEALTHY":                   4,
		"RARE && (RARE && (HEALTHY))":       4,
		"!(!(HEALTHY) || !(RARE))":          4,
		"HEALTHY && metrics.per_second > 1": 4,
		"RARE && metrics.per_second > 100":  10,
		"HEALTHY || RARE":                   never,
		"HEALTHY || metrics.count < 5":      10,
		"HEALTHY ? RARE : false":            4,
		"RARE ? HEALTHY : HEALTHY":          4,
		"RARE ? HEALTHY : true":             never,
		"alltrue([RARE, HEALTHY])":          4,
		"anytrue([RARE, HEALTHY])":          never,
		"!anytrue([RARE, !(HEALTHY)])":      4,

		"metrics.action.rare.failed == 0 && metrics.failed == 0":                            4,
		"metrics.action.rare.failed + metrics.action.work.failed < 25":                      5,
		"max(metrics.action.rare.error_rate, metrics.error_rate) <= 0.05":                   4,
		"min(metrics.action.rare.latency_ms.p50, metrics.latency_ms.p50) > 50":              4,
		"alltrue([for a in metrics.action : a.error_rate < 0.05])":                          4,
		"alltrue([for a in values(metrics.action) : a.error_rate == 0])":                    4,
		"max([for a in metrics.action : a.error_rate]...) < 0.05":                           4,
		"alltrue([for a in metrics.action : a.per_second > 1])":                             10,
		"alltrue([for a in metrics.action : a.error_rate < 0.05 if a.count > 0])":           4,
		"alltrue([for a in metrics.action : a.error_rate < 0.05 if a.error_rate != null])":  4,
		`alltrue([for name in ["rare", "work"] : metrics.action[name].latency_ms.p99 < 5])`: 4,
		`RARE && lookup(metrics.errors, "status_500", 0) == 0`:                              4,
		"RARE && length(metrics.errors) == 0":                                               4,
		"metrics.action.rare.error_rate != null && metrics.action.rare.error_rate < 0.05":   never,
	} {
		t.Run(condition, func(t *testing.T) {
			g := guardedBy(t, guardrailBlock(shorthand.Replace(condition), "10s", "notify"))
			if second == never {
				g.seconds(20, 0, 5)
				g.breaches(state.Running, 0)
				return
			}
			g.seconds(second-1, 0, 5)
			g.breaches(state.Running, 0)
			g.seconds(1, 0, 5)
			if b := g.breaches(state.Running, 1)[0]; b.Error != "" {
				t.Errorf("got %+v", b)
			}
		})
	}
}

func TestAHoldEndsWhenWhatBrokeItRecovers(t *testing.T) {
	g := guardedBy(t, guardrailBlock(shorthand.Replace("HEALTHY && RARE"), "3s", "hold"))
	g.seconds(1, 0, 100)
	g.seconds(5, 0, 0)
	g.breaches(state.Holding, 1) // silence is no recovery
	g.seconds(1, 100, 0)
	g.breaches(state.Running, 1)
}

// finish ends the run with a last second of healthy requests.
func (g guarded) finish(ok int64) state.Run {
	g.seconds(1, ok, 0, func(s *metrics.Sample) { s.Stage = state.StageDone })
	return g.want("r", state.Finished)
}

func TestAGuardrailsVerdictAtTheEnd(t *testing.T) {
	for _, c := range []struct {
		condition string
		// The run has that many seconds of so many healthy requests.
		seconds   int
		perSecond int64
		want      state.Verdict
	}{
		{"HEALTHY", 30, 5, state.Passed},
		{"HEALTHY", 1, 20, state.Passed},
		{"HEALTHY", 30, 1, state.NoData},
		{"RARE", 30, 5, state.NoData},
		{"HEALTHY && RARE", 30, 5, state.NoData},
		{"HEALTHY || RARE", 30, 5, state.Passed},
		{"metrics.action.rare.count == 0 || RARE", 3, 5, state.Passed},
		{"alltrue([for a in metrics.action : a.error_rate == null || a.error_rate < 0.05])", 30, 5, state.Passed},
		{"alltrue([for a in metrics.action : a.error_rate == null || a.error_rate < 0.05])", 30, 1, state.NoData},
		{"metrics.per_second > 4", 3, 5, state.Passed},
		{"metrics.per_second > 4", 10, 5, state.Passed},
		{"metrics.per_second > 6", 3, 5, state.Failed},
		{"metrics.count > 10", 3, 5, state.Passed},
		{"metrics.count > 40", 3, 5, state.NoData},
		{"metrics.latency_ms.p50 < 5", 4, 5, state.Failed},
	} {
		t.Run(c.condition, func(t *testing.T) {
			g := guardedBy(t, guardrailBlock(shorthand.Replace(c.condition), "10s", "halt"))
			g.seconds(c.seconds-1, c.perSecond, 0)
			r := g.finish(c.perSecond)
			want := state.ResultFailed
			if c.want == state.Passed {
				want = state.ResultPassed
			}
			if r.Guardrails[0].Verdict != c.want || r.Result != want {
				t.Errorf("got %+v and %s (%s), want %s", r.Guardrails[0], r.Result, r.Reason, c.want)
			}
		})
	}
}

func TestALongDrainDoesNotLowerTheRateOfAShortRun(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.per_second > 4", "10s", "halt"))
	draining := func(s *metrics.Sample) { s.Stage = state.StageDraining }
	g.seconds(2, 5, 0)
	g.seconds(1, 5, 0, draining)
	g.seconds(20, 0, 0, draining)
	if r := g.finish(0); r.Result != state.ResultPassed {
		t.Errorf("got %s: %s", r.Result, r.Reason)
	}
}

func TestAGuardrailIsPendingUntilItIsJudged(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "10s", "halt"))
	for _, want := range []state.Verdict{state.Pending, state.Passed} {
		g.seconds(1, 10, 0)
		if got := g.want("r", state.Running).Guardrails[0].Verdict; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAProbeThatNeverGaveAVerdictFailsTheRun(t *testing.T) {
	const probe = "guardrail \"g\" {\nprobe = action.health\ncondition = result.status == 200\n}"
	for want, p := range map[state.Verdict]state.Probe{
		state.Passed: {Guardrail: "g", Held: true},
		state.Failed: {Guardrail: "g"},
		state.NoData: {Guardrail: "g", Error: "refused"},
	} {
		g := guardedBy(t, probe)
		g.seconds(1, 1, 0, func(s *metrics.Sample) { s.Stage, s.Probes = state.StageDone, []state.Probe{p} })
		r := g.want("r", state.Finished)
		got := r.Guardrails[0]
		if got.Verdict != want || got.Error != p.Error || (r.Result == state.ResultPassed) != p.Held {
			t.Errorf("got %+v and %s, want %s", got, r.Result, want)
		}
	}
}

func TestInvariantsAndFaultsThatJudgedNothingFailTheRun(t *testing.T) {
	always := state.Declared{
		Invariants: []state.Invariant{{InvariantKey: state.InvariantKey{Name: "i", Kind: state.Always}}},
	}
	fault := state.Declared{Faults: []state.Fault{{Name: "f"}}}
	for want, declared := range map[string]state.Declared{
		"invariant i had nothing to check": always,
		"fault f touched no call":          fault,
		"ran to its end":                   always.Merge(fault).Merge(state.Declared{}), // later applies removed both
	} {
		w := running(t)
		w.edit(func(o *state.RunSpec) { o.Config, o.Declared = "changed", o.Declared.Merge(declared) })
		if r := (guarded{w}).finish(10); r.Reason != want {
			t.Errorf("got %s (%s), want %q", r.Result, r.Reason, want)
		}
	}
}

func TestAnEmptyListPassesOnlyAsAListOfOffenders(t *testing.T) {
	const none = `[for k, a in metrics.action : a.count > 0 if k == "other"]`
	for condition, want := range map[string]state.Verdict{
		"alltrue(NONE)":                        state.NoData,
		"!anytrue(NONE)":                       state.NoData,
		"anytrue(NONE) == false":               state.NoData,
		"try(alltrue(NONE), false)":            state.NoData,
		"metrics.failed == 0 && alltrue(NONE)": state.NoData,
		"alltrue(NONE) || metrics.failed == 0": state.Passed,
		"length(NONE) == 0 || alltrue(NONE)":   state.Passed,
		"anytrue(NONE)":                        state.Failed,
		"alltrue(NONE) && metrics.failed > 0":  state.Failed,

		"length([for a in metrics.action : a if a.failed > 0]) == 0":              state.Passed,
		"alltrue([for a in metrics.action : a.error_rate < 0.1 if a.failed > 0])": state.Passed,
		"!anytrue([for a in metrics.action : true if a.interrupted > 0])":         state.Passed,
		"alltrue([for n in metrics.errors : n < 5])":                              state.Passed,
	} {
		full := strings.ReplaceAll(condition, "NONE", none)
		g := guardedBy(t, guardrailBlock(full, "10s", "notify"))
		g.SetThresholds("r", thresholds(t, full))
		g.seconds(12, 5, 0, func(s *metrics.Sample) {
			for key := range maps.Collect(s.Metrics.EachSeries()) {
				key.Action = "rare"
				s.Metrics.Series(key).OK = 5
			}
		})
		r := g.finish(5)
		mine := slices.IndexFunc(r.Thresholds, func(j state.ThresholdResult) bool { return j.Name == "mine" })
		if got, guard := r.Thresholds[mine].Verdict, r.Guardrails[0]; got != want || guard.Verdict != want {
			t.Errorf("%s: got %s as a threshold and %+v as a guardrail, want %s", condition, got, guard, want)
		}
	}
}

const probeGuardrail = "guardrail \"g\" {\nprobe = action.health\ncondition = result.status == 200\n}"

func TestAnUnjudgedGuardrailNamesItsOwnCause(t *testing.T) {
	over := func(condition string) string { return guardrailBlock(shorthand.Replace(condition), "10s", "halt") }
	for block, want := range map[string]string{
		over("HEALTHY"): "min_samples is 20, and action.work.error_rate had at most 10 in a window of 10s",
		over("RARE"):    "action.rare.latency_ms.p95 has no samples",
		over(`alltrue([for k, a in metrics.action : a.count > 0 if k == ""])`): "alltrue() had an empty list",
		probeGuardrail: "before its probe was answered",
	} {
		g := guardedBy(t, block)
		g.seconds(30, 1, 0)
		if got := g.finish(0).Guardrails[0]; got.Verdict != state.NoData || !strings.Contains(got.Error, want) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestEmptyAnswersBreachAProbeOnceItHasBeenJudged(t *testing.T) {
	answer := func(p state.Probe) func(*metrics.Sample) {
		return func(s *metrics.Sample) { s.Probes = []state.Probe{p} }
	}
	empty := answer(state.Probe{Guardrail: "g", Error: "empty", Empty: true})
	g := guardedBy(t, strings.Replace(probeGuardrail, "\n}", "\non_breach = \"notify\"\n}", 1))
	g.seconds(5, 1, 0, empty)
	g.breaches(state.Running, 0)
	g.seconds(1, 1, 0, answer(state.Probe{Guardrail: "g", Held: true}))
	g.seconds(guardrail.MaxMisses, 1, 0, empty)
	g.breaches(state.Running, 1)
}
