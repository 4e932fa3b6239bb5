//go:build unix

package e2e

import "testing"

func TestArrivalsAreExact(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 50", `duration = "2s"`)
	w.apply(exitOK).prints("work", "100")
	r := w.finalReport()
	w.target.wantEachOnce("/work", 100)
	equal(t, "completed sessions", r.Metrics.Sessions.Completed, 100)
	equal(t, "the result", r.Result, "passed")
	equal(t, "the phase", w.phase(), "finished")
	equal(t, "the plan for a finished simulation", w.changes()["simulation.main"], "create")
}

func TestRequestsUnderWayAtTheEndAreCounted(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("slow", "clients = 10", `duration = "1s"`)
	w.apply(exitOK)
	m := w.finalReport().Metrics
	equal(t, "ok", m.OK, m.Count)
	// A client has time to begin four requests at most.
	if m.Count < 10 || m.Count > 40 || m.Latency.Min < float64(slowDelay.Milliseconds()) {
		t.Errorf("got %d requests, the quickest in %v ms; want 10 to 40, none under %v", m.Count, m.Latency.Min, slowDelay)
	}
}

func TestUnansweredRequestFailsAfterGrace(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("stuck", "clients = 2", `grace = "1s"`)
	w.apply(exitOK)
	w.target.awaitCount("/hang", 2)
	w.run(exitFailed, "destroy", "-auto-approve").prints("unanswered")
	hang := w.finalReport().Metrics.Action["hang"]
	equal(t, "unanswered", hang.Errors["unanswered"], 2)
	if hang.Latency.Min < 1000 {
		t.Errorf("an unanswered request counts as %v ms, less than the grace that it was given", hang.Latency.Min)
	}
	w.target.wantEachOnce("/stop", 2)
}

func TestErrorsFailTheDefaultThreshold(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("failing", "arrivals = 20", `duration = "1s"`)
	w.apply(exitFailed).prints("errors", "500")
	r := w.finalReport()
	equal(t, "the result", r.Result, "failed")
	equal(t, "errors", r.Thresholds["errors"], "failed")
	equal(t, "delivered", r.Thresholds["delivered"], "passed")
	equal(t, "status_500", r.Metrics.Errors["status_500"], 20)
}

func TestThresholdOnAnActionThatNeverRanFails(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("rare.sim.hcl", `
action "http_request" "never" {
  when = self.id < 0
  path = "/never"
}
behavior "rare" {
  step "send" { do = [action.work, action.never] }
}`)
	w.simulate("rare", "arrivals = 10", `duration = "1s"`,
		`threshold "quick" { condition = metrics.action.never.latency_ms.p99 < 500 }`)
	w.apply(exitFailed).prints("quick")
	r := w.finalReport()
	equal(t, "quick", r.Thresholds["quick"], "no_data")
	equal(t, "errors", r.Thresholds["errors"], "passed")
}
