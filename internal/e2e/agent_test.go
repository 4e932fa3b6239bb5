//go:build unix

package e2e

import (
	"strconv"
	"syscall"
	"testing"
	"time"
)

const heartbeatTimeout = 3 * time.Second

func TestKilledAgentStaysDeadUntilApplied(t *testing.T) {
	w := newWorkspace(t)
	w.applyBrowsing(5)
	must(t, syscall.Kill(w.agent(), syscall.SIGKILL))
	if !eventually(time.Second, func() bool { return len(w.processes()) == 0 }) {
		t.Errorf("a second after the agent died, these remain: %+v", w.processes())
	}
	w.awaitQuiet()
	sent := w.target.count(everything)

	w.run(exitChanges, "plan", "-detailed-exitcode").prints("simulation.main", "lost")
	equal(t, "the phase", w.phase(), "lost")
	if r := w.report(); len(r.Gaps) == 0 || r.Result == "passed" {
		t.Errorf("the lost run is reported as %q, with %d gaps", r.Result, len(r.Gaps))
	}
	for _, args := range [][]string{{"validate"}, {"status"}, {"report"}, {"halt"}, {"destroy", "-auto-approve"}} {
		w.run(exitOK, args...)
		w.awaitQuiet()
		equal(t, "requests after "+args[0], w.target.count(everything), sent)
	}

	w.apply(exitOK)
	w.target.awaitCount("/start", 10)
}

func TestKilledAgentEndsAnAttachedApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	apply := w.startAttached("browse", "/work")
	must(t, syscall.Kill(w.agent(), syscall.SIGKILL))
	apply.exits(exitStopped)
	w.awaitQuiet()
	w.target.wantEachOnce("/start", 5)
}

func TestFrozenAgentReportsAGapAndSendsNothingLate(t *testing.T) {
	t.Parallel()
	const interval = 50 * time.Millisecond
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "10s"`)
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 10)

	agent := w.agent()
	must(t, syscall.Kill(agent, syscall.SIGSTOP))
	frozen := time.Now()
	time.Sleep(heartbeatTimeout + 1500*time.Millisecond) // the length of the fault, not a wait for simload
	woken := time.Now()
	must(t, syscall.Kill(agent, syscall.SIGCONT))

	apply.exits(exitStopped)
	if r := w.finalReport(); len(r.Gaps) == 0 {
		t.Error("the report has no gap")
	}

	// Arrival k is due k intervals after arrival 0. None is early, so the most
	// punctual one shows when that was, to within the margin.
	const margin = 500 * time.Millisecond
	log, zero := w.target.requests("/work"), woken
	offsets := make([]time.Duration, len(log))
	for i, r := range log {
		k, err := strconv.Atoi(r.query.Get("id"))
		must(t, err)
		offsets[i] = time.Duration(k) * interval
		if at := r.at.Add(-offsets[i]); at.Before(zero) {
			zero = at
		}
	}
	for i, r := range log {
		if due := zero.Add(offsets[i]); due.After(frozen.Add(margin)) && due.Before(woken.Add(-margin)) {
			t.Fatalf("arrival %s fell in the gap, and was sent %v late", r.query.Get("id"), r.at.Sub(due))
		}
	}
}

func TestHaltKillsAFrozenAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	must(t, syscall.Kill(w.agent(), syscall.SIGSTOP))
	w.run(exitOK, "halt")
	w.awaitQuiet()
	equal(t, "on_stop", w.target.count("/stop"), 0)
	w.run(exitChanges, "plan", "-detailed-exitcode")
}
