//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// startAttached leaves an apply attached to five clients of the behavior.
func (w *workspace) startAttached(behavior, path string) *command {
	w.t.Helper()
	w.simulate(behavior, "clients = 5", `duration = "5m"`, `grace = "5m"`)
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/start", 5)
	w.target.awaitCount(path, 5)
	return apply
}

func TestSignalDrains(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			apply := w.startAttached("browse", "/work")
			apply.signal(signal)
			apply.exits(exitStopped).prints("work", "p99")
			equal(t, "the result", w.finalReport().Result, "stopped")
			w.target.wantEachOnce("/stop", 5)
		})
	}
}

func TestSecondInterruptHalts(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	apply := w.startAttached("stuck", "/hang")
	apply.signal(syscall.SIGINT)
	w.awaitPhase("draining")
	apply.signal(syscall.SIGINT)
	apply.exits(exitStopped)
	equal(t, "interrupted", w.finalReport().Metrics.Interrupted, 5)
	equal(t, "on_stop", w.target.count("/stop"), 0)
	equal(t, "the phase", w.phase(), "halted")
}

func TestKilledApplyDrainsWithinFiveSeconds(t *testing.T) {
	w := newWorkspace(t)
	apply := w.startAttached("browse", "/work")
	killed := time.Now()
	apply.signal(syscall.SIGKILL)
	apply.exits(exitKilled)
	w.finalReport()
	w.target.wantEachOnce("/stop", 5)
	if stops := w.target.requests("/stop"); len(stops) > 0 && stops[0].at.Sub(killed) > 5*time.Second {
		t.Errorf("the drain began after %v", stops[0].at.Sub(killed))
	}
}

func TestHaltStopsTrafficWithin250msDespiteBrokenFiles(t *testing.T) {
	w := newWorkspaceWith(t, plainBinary, t.TempDir())
	w.applyBrowsing(20)
	w.write("main.sim.hcl", `simulation "main" {{{`)

	began := time.Now()
	w.run(exitOK, "halt")
	w.awaitQuiet()
	log := w.target.requests(everything)
	last := log[len(log)-1].at.Sub(began)
	t.Logf("the last request arrived %v after halt was started", last)
	if last > 250*time.Millisecond {
		t.Error("want at most 250ms")
	}
	equal(t, "on_stop", w.target.count("/stop"), 0)
	equal(t, "the phase", w.phase(), "halted")
	equal(t, "the result", w.report().Result, "stopped")
}

func TestHaltEndsAnAttachedApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	apply := w.startAttached("stuck", "/hang")
	w.run(exitOK, "halt")
	apply.exits(exitStopped)
	equal(t, "interrupted", w.finalReport().Metrics.Interrupted, 5)
	equal(t, "on_stop", w.target.count("/stop"), 0)
}

func TestStoppingNeedsNoFilesOrVariables(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("variables.sim.hcl", `variable "clients" { type = number }`)
	w.simulate("browse", "clients = var.clients")
	w.apply(exitOK, "-var", "clients=4")
	w.write("common.sim.hcl", "}{")

	equal(t, "the phase", w.phase(), "running")
	w.run(exitOK, "status").prints("main", "running")
	w.run(exitOK, "report").prints("main")
	w.destroy()
	w.finalReport()
	w.target.wantEachOnce("/stop", 4)
}

func TestDeletingTheDataFolderHalts(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	// The agent may write a file into a folder that is being emptied.
	await(t, "the folder to go", func() bool { return os.RemoveAll(filepath.Join(w.dir, ".simload")) == nil })
	w.awaitQuiet()
	equal(t, "on_stop", w.target.count("/stop"), 0)
}
