//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// startUnheard runs simload with its output on a pipe whose reader has left, as
// under `| head`, or under `| tee` after Ctrl-C.
func (w *workspace) startUnheard(args ...string) *command {
	w.t.Helper()
	reader, writer, err := os.Pipe()
	must(w.t, err)
	must(w.t, reader.Close())
	defer writer.Close()
	c := w.command(args...)
	c.cmd.Stdout, c.cmd.Stderr = writer, writer
	return c.start()
}

// slowRamp has no end, and takes minutes to reach its load.
func (w *workspace) slowRamp() { w.simulate("browse", "clients = 1000\nspawn_rate = 5") }

func TestDestroyDrainsThoughNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	w.startUnheard("destroy", "-auto-approve").exits(exitOK)
	w.finalReport()
	w.target.wantEachOnce("/stop", 5)
}

func TestInterruptDrainsThoughNobodyReadsTheOutput(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.slowRamp()
	apply := w.startUnheard("apply", "-auto-approve")
	await(t, "a client, or the end of apply", func() bool { return w.target.count("/work") > 0 || len(w.processes()) == 0 })
	apply.signal(syscall.SIGINT)
	apply.exits(exitStopped)
	equal(t, "the result", w.finalReport().Result, "stopped")
}

func TestApplyDoesNotSucceedWhenDestroyedOnItsWayUp(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.slowRamp()
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 5)
	w.destroy()
	apply.exits(exitStopped)
	w.finalReport()
}

func TestInterruptEndsAFrozenAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.slowRamp()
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
	agent := w.agent()
	for _, p := range w.processes() {
		if p.parent == agent {
			must(t, syscall.Kill(p.pid, syscall.SIGKILL))
		}
	}
	w.target.awaitCount("/start", 10)
	w.target.awaitMore()
	w.run(exitStopped, "destroy", "-auto-approve")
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
