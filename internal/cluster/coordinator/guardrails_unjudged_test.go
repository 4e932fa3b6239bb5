package coordinator

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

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
