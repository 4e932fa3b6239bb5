//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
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
	w := newWorkspaceWith(t, noRaceBinary, t.TempDir())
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
	await(t, "the data folder to be deleted", func() bool { return os.RemoveAll(filepath.Join(w.dir, ".simload")) == nil })
	w.awaitQuiet()
	equal(t, "on_stop", w.target.count("/stop"), 0)
}

func TestStoppingWhereNothingWasAppliedIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	checkout, bare := *w, *w
	checkout.env = append([]string{"SIMLOAD_DATA_DIR=" + filepath.Join(t.TempDir(), "other")}, w.env...)
	bare.dir = t.TempDir()
	for _, elsewhere := range []*workspace{&checkout, &bare} {
		// The first halt leaves a record, which the next command must not mistake for an applied workspace.
		for _, command := range []string{"destroy", "halt", "halt", "destroy"} {
			c := elsewhere.run(exitError, command)
			c.complains("nothing has been applied")
			equal(t, "what "+command+" printed", c.stdout.String(), "")
		}
	}
	w.target.awaitMore()
	w.destroy()
	w.destroy()
	w.run(exitOK, "halt").prints("no simulation running")
}

func TestHaltStopsAnAgentWhoseAddressIsDamaged(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]string{
		"empty": "", "cut short": `{"pid": 1`, "no agent": `{"socket": "/none"}`,
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newWorkspace(t)
			w.applyBrowsing(2)
			w.write(".simload/agent.json", address)
			w.run(exitOK, "halt").prints("Halted.")
			equal(t, "the result", w.finalReport().Result, "stopped")
		})
	}
}

func TestHaltFailsIfItCannotFindTheAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	agent := w.agent()
	must(t, syscall.Kill(agent, syscall.SIGSTOP))
	w.write(".simload/agent.json", "")
	w.run(exitError, "halt").complains("not recorded", "may still be sent")
	sent := w.target.total()
	must(t, syscall.Kill(agent, syscall.SIGCONT))
	w.awaitQuiet()
	equal(t, "requests after it woke", w.target.total()-sent, 0)
	equal(t, "the phase", w.phase(), "lost")
}

func TestDestroysExitCodeFollowsTheRunsThatItEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		behavior, setting string
		// over waits for the run to end in the background.
		over bool
		code int
	}{
		"healthy":            {behavior: "once", code: exitOK},
		"failing":            {behavior: "broken", code: exitFailed},
		"healthy, cut short": {behavior: "once", setting: `duration = "5m"`, code: exitOK},
		"failing, cut short": {behavior: "broken", setting: `duration = "5m"`, code: exitFailed},
		"failed unseen":      {behavior: "broken", setting: `duration = "1s"`, over: true, code: exitFailed},
		"failed at max_duration": {behavior: "broken", setting: `limits { max_duration = "1s" }`, over: true,
			code: exitFailed},
	} {
		inParallel(t, name, func(t *testing.T) {
			w := newWorkspace(t)
			w.write("broken.sim.hcl", `
action "http_request" "broken" {
  path   = "/work"
  expect = result.status == 201
}
behavior "broken" {
  step "only" { do = [action.broken] }
}`)
			w.simulate(c.behavior, slowLoad, c.setting)
			w.apply(exitOK, "-detach")
			w.target.awaitCount("/work", 5)
			if c.over {
				w.awaitPhase("finished")
			}
			w.run(c.code, "destroy").prints("simulation.main", "Thresholds")
			w.destroy() // a result is given once
		})
	}
}

func TestStatusShowsNoLoadOnAFullDisk(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	disk := smallDisk(t)
	w.env = append(w.env, "SIMLOAD_DATA_DIR="+filepath.Join(disk, "data"), "SIMLOAD_MIN_FREE_DISK=1MiB")
	w.simulate("once", slowLoad)
	w.apply(exitOK)
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, smallDiskBytes), 0o600); err == nil {
		t.Fatal("the disk did not fill up")
	}
	sent := w.target.awaitSilence()
	await(t, "status to show no load", func() bool {
		c := w.start("status").wait()
		said := c.output()
		return strings.Contains(said, "disk") && !strings.Contains(said, "/s ")
	})

	must(t, os.Remove(filler))
	equal(t, "requests once there was room", w.target.awaitSilence()-sent, 0)
	w.run(exitOK, "halt")
	equal(t, "the result", w.report().Result, "stopped")
}

func TestAnEndlessRunIsNotReachedWhileItsTargetHangs(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("silent.sim.hcl", `
action "http_request" "silent" {
  path    = "/hang"
  timeout = "2500ms"
}
behavior "silent" {
  step "only" { do = [action.silent] }
}`)
	w.simulate("silent", "clients = 2", `grace = "0s"`)
	w.apply(exitError).complains("has not answered at all")
	w.awaitQuiet()
}

func TestAnEmptyVariablesFileIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 1")
	w.write("staging.simvars", "\n")
	w.run(exitError, "plan", "-var-file", "staging.simvars").complains("staging.simvars is empty")
	w.write("staging.simvars", "# The defaults are meant.\n")
	w.run(exitOK, "plan", "-var-file", "staging.simvars")
}

// haltDuringRace halts, waits for the racing commands and the agent to exit, and requires that the server's count has
// not changed since the halt.
func (w *workspace) haltDuringRace(count func() int, racers ...*command) {
	w.t.Helper()
	w.run(exitOK, "halt")
	pause(transitTime) // the bound under test: no request may arrive later
	before := count()
	for _, c := range racers {
		c.wait()
	}
	w.awaitQuiet()
	equal(w.t, "requests after the halt", count()-before, 0)
	equal(w.t, "halted", w.status().Halted, true)
}

func TestHaltWinsARaceWithAnApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5", `duration = "5m"`)
	w.run(exitOK, "plan", "-out=first")
	w.run(exitError, "halt").complains("nothing has been applied")
	w.run(exitError, "apply", "first").complains("stale")
	w.apply(exitOK, "-detach")
	w.haltDuringRace(w.target.total)
	// The halt follows the apply by each of these many milliseconds, to meet it at a different stage.
	for _, lead := range []time.Duration{0, 20, 50, 90, 150, 300} {
		w.run(exitOK, "plan", "-out=saved")
		apply := w.start("apply", "saved")
		pause(lead * time.Millisecond)
		w.haltDuringRace(w.target.total, apply)
		if apply.code != exitStopped {
			apply.exits(exitError).complains("stale")
		}
	}
}

func TestHaltWinsARaceWithAFiring(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5", `duration = "5m"`, everySecond)
	// The halt starts these many milliseconds after a firing is due.
	for _, offset := range []time.Duration{-40, -15, 0, 60} {
		w.apply(exitOK)
		pause(time.Until(time.Now().Truncate(time.Second).Add(time.Second + offset*time.Millisecond)))
		w.haltDuringRace(w.target.total)
		equal(t, "the change", w.changes()["simulation.main"], "create")
	}
}

func TestHaltWinsARaceWithARestoration(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(5000, cleanCheck)
	w.simulatePooled("touch", churn(2, 4), allowShortfall, scheduleInHours(5))
	b.stall("/check", 50)
	w.apply(exitOK)
	b.awaitStall()
	w.haltDuringRace(func() int { return b.count("/check") + b.count("/fix") + b.load() })
	if n := w.pool("accounts"); n.Dirty == 0 || n.Restoring > 0 {
		t.Errorf("got %+v, want items left dirty and none being restored", n)
	}
}
