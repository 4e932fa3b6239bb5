//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

type guardedReport struct {
	Phase, Result, Reason string
	Breaches              []struct {
		Guardrail string
		Figures   map[string]any
		Overdue   int
	}
}

func (w *workspace) guardedReport() guardedReport {
	w.t.Helper()
	r := decode[guardedReport](w.run(exitOK, "report", "-json"))
	if len(r.Breaches) != 1 {
		w.t.Fatalf("want one breach, got %+v", r)
	}
	return r
}

func errorGuardrail(response string) string {
	return fmt.Sprintf("guardrail \"errors\" {\ncondition = metrics.error_rate < 0.2\nwindow = \"3s\"\non_breach = %q\n}",
		response)
}

// failAfter makes the target answer a path with 500 after the first good requests for it.
func (w *workspace) failAfter(path string, good int) {
	w.serve(func(reply http.ResponseWriter, r *http.Request) {
		w.target.ServeHTTP(reply, r)
		if r.URL.Path == path && w.target.count(path) > good {
			reply.WriteHeader(http.StatusInternalServerError)
		}
	})
}

func TestAGuardrailHaltsAFailingTargetWithinItsWindow(t *testing.T) {
	w := newWorkspace(t)
	w.failAfter("/work", 500)
	w.simulate("once", "arrivals = 200", `duration = "20s"`, errorGuardrail("halt"))
	apply := w.apply(exitStopped)
	apply.prints("Guardrails", "errors broke at", "halted the workspace", "error_rate is 0.")
	equal(t, "notices", strings.Count(apply.stderr.String(), "guardrail errors broke"), 1)

	w.awaitQuiet()
	log := w.target.requests("/work")
	if len(log) <= 500 {
		t.Fatalf("it stopped after %d requests", len(log))
	}
	took := log[len(log)-1].at.Sub(log[500].at)
	t.Logf("traffic stopped %v after the first error", took)
	if took > 3*time.Second {
		t.Error("want at most 3s")
	}
	r := w.guardedReport()
	equal(t, "the phase", r.Phase, "halted")
	equal(t, "the reason", r.Reason, "guardrail errors was breached")
	if rate, _ := r.Breaches[0].Figures["error_rate"].(float64); rate < 0.2 {
		t.Errorf("got %+v", r)
	}
	equal(t, "the latch", w.status().Halted, true)
}

func TestAGuardrailHaltsATargetThatOnlyHangs(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("stuck", "clients = 5", `duration = "5m"`, errorGuardrail("halt"))
	w.apply(exitStopped)
	r := w.guardedReport()
	equal(t, "the phase", r.Phase, "halted")
	if r.Breaches[0].Overdue == 0 {
		t.Errorf("got %+v", r)
	}
}

func TestMaxPerSecondHoldsAgainstClientsThatNeverThink(t *testing.T) {
	w := newWorkspace(t)
	w.simulate("once", "clients = 20", `duration = "5s"`, "limits { max_per_second = 100 }")
	w.apply(exitOK)
	log := w.target.requests("/work")
	rate := float64(len(log)-1) / log[len(log)-1].at.Sub(log[0].at).Seconds()
	t.Logf("%d requests, %.1f a second", len(log), rate)
	if rate < 95 || rate > 105 || len(log) < 475 || len(log) > 525 {
		t.Error("want 500 requests and 100 a second, within 5%")
	}
}

func TestADrainingGuardrailAndASignalRunOnStopOnce(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("stuck", "clients = 5", `duration = "5m"`, `grace = "3s"`, errorGuardrail("drain"))
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/hang", 5)
	w.awaitPhase("draining")
	apply.signal(syscall.SIGINT)
	apply.exits(exitStopped).prints("drained the run")
	w.target.wantEachOnce("/stop", 5)
	equal(t, "the reason", w.guardedReport().Reason, "guardrail errors was breached")
}

func TestAHoldFreezesACurveUntilMaxDuration(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.failAfter("/work", 0)
	w.write("curve.sim.hcl", `curve "up" { stages = [{ to = 30, over = "6s" }] }`)
	w.simulate("browse", "clients = curve.up", errorGuardrail("hold"), `limits { max_duration = "7s" }`)
	w.apply(exitStopped).prints("froze the curves")
	equal(t, "the reason", w.guardedReport().Reason, "it reached its max_duration of 7s")
	if clients := w.target.count("/start"); clients == 0 || clients > 22 {
		t.Errorf("%d clients started, on a curve to 30 that should have frozen near 5 or 10", clients)
	}
}

func TestAProbeStopsTheLoad(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ expect, says string }{
		"false":   {"expect = result.status > 0", "result.status is 500"},
		"failing": {"", "3 probes in a row failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.failAfter("/health", 2)
			w.write("probe.sim.hcl", "action \"http_request\" \"health\" {\npath = \"/health\"\n"+c.expect+"\n}")
			w.simulate("browse", "clients = 2", `duration = "20s"`,
				"guardrail \"health\" {\nprobe = action.health\nevery = \"1s\"\ncondition = result.status == 200\n}")
			w.apply(exitStopped).prints("health broke at", c.says)
			equal(t, "probes", w.target.count("/health"), map[string]int{"false": 3, "failing": 5}[name])
		})
	}
}
