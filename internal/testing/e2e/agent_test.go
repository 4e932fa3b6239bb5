//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/plugins/proto"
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
	sent := w.target.total()

	w.run(exitChanges, "plan", "-detailed-exitcode").prints("simulation.main", "lost")
	equal(t, "the phase", w.phase(), "lost")
	if r := w.report(); len(r.Gaps) == 0 || r.Result == "passed" {
		t.Errorf("the lost run is reported as %q, with %d gaps", r.Result, len(r.Gaps))
	}
	for _, args := range [][]string{{"validate"}, {"status"}, {"report"}, {"halt"}, {"destroy", "-auto-approve"}} {
		w.run(exitOK, args...)
		w.awaitQuiet()
		equal(t, "requests after "+args[0], w.target.total(), sent)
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

func TestAFreezePastTheHeartbeatEndsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "10s"`)
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 10)

	agent := w.freezeAgent(heartbeatTimeout + 1500*time.Millisecond)
	sent := w.target.total()
	must(t, syscall.Kill(agent, syscall.SIGCONT))

	apply.exits(exitStopped)
	if r := w.finalReport(); len(r.Gaps) == 0 {
		t.Error("the report has no gap")
	}
	equal(t, "requests after it woke", w.target.total()-sent, 0)
	equal(t, "the phase", w.phase(), "lost")
}

func TestAnAgentThatSurvivesAFreezeRunsTheNextApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("later.sim.hcl", `simulation "later" {
  duration = "1s"
  schedule { cron = "0 0 29 2 *" }
  population "users" {
    behaviors = { once = 1 }
    arrivals  = 1
  }
}`)
	w.applyBrowsing(2)
	agent := w.freezeAgent(heartbeatTimeout + time.Second/2)
	must(t, syscall.Kill(agent, syscall.SIGCONT))
	w.awaitPhase("lost")
	equal(t, "clients", w.target.count("/start"), 2)

	w.apply(exitOK)
	w.target.awaitCount("/start", 4)
	equal(t, "the agent", w.agent(), agent)
	w.destroy()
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

func TestAProviderExitsIfItsAgentDiedAsItStarted(t *testing.T) {
	t.Parallel()
	unread, handshake, err := os.Pipe()
	must(t, err)
	defer handshake.Close()
	must(t, unread.Close())
	w := newWorkspace(t)
	w.env = append(w.env, proto.CookieKey+"="+proto.CookieValue)
	provider := w.command("serve-provider", "http")
	provider.cmd.Stdout = handshake
	provider.start().exits(exitError).complains("simload is gone")
}

// startWithClosedOutput runs simload with its output on a pipe that has no reader, as under `| head`, or under `| tee`
// after Ctrl-C.
func (w *workspace) startWithClosedOutput(args ...string) *command {
	w.t.Helper()
	reader, writer, err := os.Pipe()
	must(w.t, err)
	must(w.t, reader.Close())
	defer writer.Close()
	c := w.command(args...)
	c.cmd.Stdout, c.cmd.Stderr = writer, writer
	return c.start()
}

// simulateSlowRamp writes an endless simulation that takes minutes to reach its load.
func (w *workspace) simulateSlowRamp() { w.simulate("browse", "clients = 1000\nspawn_rate = 5") }

func TestDestroyDrainsThoughNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	w.startWithClosedOutput("destroy", "-auto-approve").exits(exitOK)
	w.finalReport()
	w.target.wantEachOnce("/stop", 5)
}

func TestInterruptDrainsThoughNobodyReadsTheOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulateSlowRamp()
	apply := w.startWithClosedOutput("apply", "-auto-approve")
	await(t, "a client, or the end of apply", func() bool {
		return w.target.count("/work") > 0 || len(w.processes()) == 0
	})
	apply.signal(syscall.SIGINT)
	apply.exits(exitStopped)
	equal(t, "the result", w.finalReport().Result, "stopped")
}

func TestApplyDoesNotSucceedWhenDestroyedDuringRampUp(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulateSlowRamp()
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 5)
	w.destroy()
	apply.exits(exitStopped)
	w.finalReport()
}

func TestInterruptEndsAFrozenAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulateSlowRamp()
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 5)
	must(t, syscall.Kill(w.agent(), syscall.SIGSTOP))
	apply.signal(syscall.SIGINT)
	apply.exits(exitStopped)
	w.awaitQuiet()
	equal(t, "the phase", w.phase(), "lost")
}

func TestCommandInACopyLeavesTheOriginalReachable(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	clone := t.TempDir()
	must(t, os.Mkdir(filepath.Join(clone, ".simload"), 0o700))
	for _, name := range []string{".simload/lock", ".simload/agent.json"} {
		must(t, os.WriteFile(filepath.Join(clone, name), []byte(w.read(name)), 0o600))
	}
	w.run(exitError, "-chdir", clone, "halt").complains("nothing has been applied")
	w.target.awaitMore()
	w.destroy()
	w.target.wantEachOnce("/stop", 5)
}

func TestAgentThatHaltCouldNotFindHaltsItself(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	must(t, os.Remove(filepath.Join(w.dir, ".simload", "agent.json")))
	if !eventually(20*time.Second, func() bool { return len(w.processes()) == 0 }) {
		t.Fatal("the agent is still running")
	}
	equal(t, "the phase", w.phase(), "lost")
}

func TestKilledProviderLeavesAGapAndIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	for _, pid := range w.providers() {
		must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	w.target.awaitCount("/start", 10)
	w.target.awaitMore()
	w.destroyIncomplete()
	if r := w.report(); len(r.Gaps) != 1 || r.Result != "stopped" {
		t.Errorf("got the result %q with %d gaps, want stopped with one", r.Result, len(r.Gaps))
	}
}

func TestApplyDuringADrainWaitsForIt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("stuck", "clients = 3", `grace = "3s"`)
	w.apply(exitOK)
	w.target.awaitCount("/hang", 3)
	destroy := w.start("destroy", "-auto-approve")
	await(t, "the drain", func() bool { return w.phase() != "running" })

	w.simulate("browse", "clients = 3")
	w.apply(exitOK)
	destroy.exits(exitFailed) // its requests were never answered
	w.target.awaitCount("/start", 6)
	w.target.wantEachOnce("/stop", 3)
	if stops := w.target.requests("/stop"); len(stops) == 3 && w.target.requests("/start")[3].at.Before(stops[2].at) {
		t.Error("the new run began before the old one had drained")
	}
}

func TestHangingUpOneOfTwoAttachedAppliesDrains(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	first := w.startAttached("browse", "/work")
	w.simulate("browse", "clients = 8", `duration = "5m"`, `grace = "5m"`)
	second := w.start("apply", "-auto-approve")
	w.target.awaitCount("/start", 8)
	second.signal(syscall.SIGHUP)
	second.exits(exitKilled)
	first.exits(exitStopped)
	w.finalReport()
	w.target.wantEachOnce("/stop", 8)
}
