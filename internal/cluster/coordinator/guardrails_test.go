package coordinator

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

// guarded is a run of a simulation with guardrails, moved on a second at a time.
type guarded struct{ *world }

func simulationWith(t testing.TB, lines ...string) *program.Simulation {
	t.Helper()
	return compiletest.Program(t, `
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "work" { path = "/" }
action "http_request" "rare" { path = "/" }
action "http_request" "health" { path = "/" }
behavior "browse" {
  step "work" { do = [action.work, action.rare] }
}
simulation "main" {
  population "users" {
    behaviors = { browse = 1 }
    arrivals  = 1
  }
`+strings.Join(lines, "\n")+`
}`).Simulation("main")
}

func guardrailBlock(condition, window, response string) string {
	return "guardrail \"g\" {\ncondition = " + condition + "\nwindow = \"" + window +
		"\"\nmin_samples = 20\non_breach = \"" + response + "\"\n}"
}

func guardedBy(t *testing.T, lines ...string) guarded {
	w := running(t)
	w.SetSimulation("r", simulationWith(t, lines...))
	return guarded{w}
}

// seconds passes n seconds, each with those requests.
func (g guarded) seconds(n int, ok, failed int64, edits ...func(*metrics.Sample)) {
	for range n {
		g.pass(time.Second)
		s := g.sample(state.StageSettled, ok, failed)
		s.Second = int64(s.Elapsed/time.Second) - 1
		for _, edit := range edits {
			edit(&s)
		}
		g.add(s)
	}
}

func (g guarded) breaches(phase state.Phase, n int) []state.Breach {
	g.t.Helper()
	breaches := g.want("r", phase).Breaches
	if len(breaches) != n {
		g.t.Fatalf("at %v, got %+v, want %d breaches", g.now.Sub(epoch), breaches, n)
	}
	return breaches
}

func TestEarlierSuccessesDoNotHideErrors(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "10s", "drain"))
	g.seconds(100, 10, 0)
	g.breaches(state.Running, 0)
	g.seconds(1, 0, 10)
	b := g.breaches(state.Draining, 1)[0]
	if b.At != 101*time.Second || !slices.Equal(b.Figures, []state.Figure{{Path: "error_rate", Value: "0.1"}}) {
		t.Errorf("got %+v", b)
	}
	g.reach(state.StageDone)
	if r := g.want("r", state.Finished); r.Result != state.ResultStopped || r.Reason != "guardrail g was breached" {
		t.Errorf("got %s: %s", r.Result, r.Reason)
	}
}

func TestAHaltingGuardrailAsksForTheLatchOnce(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "10s", "halt"))
	g.pass(time.Second)
	g.AddSample(1, g.sample(state.StageSettled, 0, 20))
	if d := g.Decide(g.now); len(d) != 1 || d[0].Halt == nil || !d[0].Halt.Halt || !d[0].Halt.At.Equal(g.now) ||
		d[0].Run.Stop != d[0].Halt {
		t.Fatalf("got %+v", d)
	}
	g.AddSample(2, g.sample(state.StageDone, 0, 0))
	if d := g.Decide(g.now); len(d) != 1 || d[0].Halt != nil || d[0].Run.Phase != state.Halted {
		t.Fatalf("got %+v", d)
	}
}

func TestWhenAGuardrailIsFirstJudged(t *testing.T) {
	for condition, second := range map[string]int{
		"metrics.error_rate < 0.05":                4, // 20 samples
		"metrics.action.work.latency_ms.p99 < 5":   4,
		"metrics.sessions.started < 0":             10, // a whole window
		"metrics.per_second > 6":                   10,
		"metrics.action.rare.count > 0":            10,
		"metrics.sessions.dropped > 0":             4,
		"[metrics.error_rate][metrics.failed] > 0": 6, // three seconds of errors
	} {
		t.Run(condition, func(t *testing.T) {
			g := guardedBy(t, guardrailBlock(condition, "10s", "notify"))
			g.seconds(second-1, 0, 5)
			g.breaches(state.Running, 0)
			g.seconds(1, 0, 5)
			g.breaches(state.Running, 1)
		})
	}
}

func TestWhatNeverHappenedIsNoBreach(t *testing.T) {
	for _, condition := range []string{"metrics.action.rare.error_rate < 0.05", "metrics.errors.timeout < 1"} {
		g := guardedBy(t, guardrailBlock(condition, "3s", "halt"))
		g.seconds(10, 100, 0)
		g.breaches(state.Running, 0)
	}
}

func TestOverdueAttemptsCountAsFailedAndSlow(t *testing.T) {
	for _, condition := range []string{"metrics.error_rate < 0.2", "metrics.action.work.latency_ms.p50 < 3000"} {
		g := guardedBy(t, guardrailBlock(condition, "3s", "drain"))
		overdue := func(window time.Duration) func(*metrics.Sample) {
			return func(s *metrics.Sample) {
				s.Overdue = []state.Overdue{{Window: window, Population: "users", Action: "work", Count: 2}}
			}
		}
		g.seconds(3, 0, 0, overdue(time.Second))
		g.breaches(state.Running, 0)
		g.seconds(1, 0, 0, overdue(3*time.Second))
		if b := g.breaches(state.Draining, 1)[0]; b.Overdue != 2 || b.Error != "" {
			t.Errorf("got %+v", b)
		}
	}
}

func TestSilenceIsABreachButTheCoordinatorsOwnStallIsNot(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "10s", "drain"))
	g.seconds(2, 100, 0)
	g.now = g.now.Add(time.Minute)
	g.decide()
	g.seconds(1, 100, 0)
	g.pass(3 * time.Second)
	g.breaches(state.Running, 0)
	g.pass(Tick)
	if b := g.breaches(state.Draining, 1)[0]; !strings.Contains(b.Error, "no figures came from agent a") {
		t.Errorf("got %+v", b)
	}
}

func TestADrainIsNotJudged(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "10s", "halt"))
	g.seconds(5, 0, 100, func(s *metrics.Sample) { s.Stage = state.StageDraining })
	g.pass(5 * time.Second)
	g.breaches(state.Draining, 0)
}

func TestProbes(t *testing.T) {
	const probe = "guardrail \"g\" {\nprobe = action.health\nevery = \"1s\"\ncondition = result.status == 200\n" +
		"on_breach = \"hold\"\n}"
	gives := func(p state.Probe) func(*metrics.Sample) {
		p.Guardrail = "g"
		return func(s *metrics.Sample) { s.Probes = []state.Probe{p} }
	}
	good, failed := gives(state.Probe{Held: true}), gives(state.Probe{Error: "refused"})
	g := guardedBy(t, probe)
	g.seconds(2, 1, 0, failed)
	g.seconds(1, 1, 0, good)
	g.seconds(2, 1, 0, failed)
	g.breaches(state.Running, 0)
	g.seconds(1, 1, 0, failed)
	g.breaches(state.Holding, 1)
	g.seconds(1, 1, 0, good)
	g.breaches(state.Running, 1)
	g.seconds(1, 1, 0, gives(state.Probe{Figures: []state.Figure{{Path: "result.status", Value: "7"}}}))
	if b := g.breaches(state.Holding, 2); b[0].Error != "3 probes in a row failed: refused" ||
		b[0].Until != 7*time.Second || b[1].Figures[0].Value != "7" {
		t.Errorf("got %+v", b)
	}
}

func TestAHoldLastsUntilItIsTrueAgainOrRemoved(t *testing.T) {
	block := guardrailBlock("metrics.error_rate < 0.05", "3s", "hold")
	g := guardedBy(t, block)
	g.seconds(1, 0, 100)
	g.SetSimulation("r", simulationWith(t, block))
	g.seconds(2, 100, 0)
	g.breaches(state.Holding, 1)
	g.seconds(1, 100, 0)
	g.breaches(state.Running, 1)
	g.seconds(1, 0, 100)
	g.breaches(state.Holding, 2)
	g.SetSimulation("r", simulationWith(t))
	g.decide()
	if b := g.breaches(state.Running, 2); b[0].Until != 4*time.Second || b[1].Until != 5*time.Second {
		t.Errorf("got %+v", b)
	}
}

func TestMaxDuration(t *testing.T) {
	for name, c := range map[string]struct {
		duration string
		failed   int64
		early    bool
	}{
		"no end of its own":     {"", 0, false},
		"its own end":           {`duration = "10s"`, 0, false},
		"held short of its end": {`duration = "8s"`, 100, true},
	} {
		t.Run(name, func(t *testing.T) {
			g := guardedBy(t, c.duration, `limits { max_duration = "10s" }`,
				guardrailBlock("metrics.error_rate < 0.05", "3s", "hold"))
			g.seconds(9, 100, c.failed)
			if !g.stored["r"].Phase.Active() {
				t.Fatal("it stopped too soon")
			}
			g.seconds(1, 100, c.failed, func(s *metrics.Sample) { s.Stage = state.StageDraining })
			if stop := g.want("r", state.Draining).Stop; stop == nil || stop.Early != c.early ||
				stop.Reason != "it reached its max_duration of 10s" {
				t.Errorf("got %+v", stop)
			}
		})
	}
}

func TestARunDoesNotGoOnWithoutItsGuardrails(t *testing.T) {
	w := running(t)
	w.SetCompileError("r", errors.New("no sources"))
	w.decide()
	if stop := w.want("r", state.Draining).Stop; !stop.Error || stop.Reason != "no sources" {
		t.Errorf("got %+v", stop)
	}
}

func TestBreachesAreBounded(t *testing.T) {
	g := guardedBy(t, guardrailBlock("metrics.error_rate < 0.05", "1s", "notify"))
	for range guardrail.MaxBreaches + 10 {
		g.seconds(1, 20, 0)
		g.seconds(1, 0, 20)
	}
	if b := g.breaches(state.Running, guardrail.MaxBreaches); b[0].At != 2*time.Second ||
		b[guardrail.MaxBreaches-1].At != g.now.Sub(epoch) {
		t.Errorf("got %v to %v", b[0].At, b[guardrail.MaxBreaches-1].At)
	}
}
