//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestStoppingWhereNothingWasAppliedIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	checkout, bare := *w, *w
	checkout.env = append([]string{"SIMLOAD_DATA_DIR=" + filepath.Join(t.TempDir(), "other")}, w.env...)
	bare.dir = t.TempDir()
	for _, elsewhere := range []*workspace{&checkout, &bare} {
		// The first halt leaves a record, which must not make the next command believe in it.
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
	for name, address := range map[string]string{"empty": "", "cut short": `{"pid": 1`, "no agent": `{"socket": "/none"}`} {
		inParallel(t, name, func(t *testing.T) {
			w := newWorkspace(t)
			w.applyBrowsing(2)
			w.write(".simload/agent.json", address)
			w.run(exitOK, "halt").prints("Halted.")
			equal(t, "the result", w.finalReport().Result, "stopped")
		})
	}
}

func TestHaltClaimsNothingOfAnAgentThatItCannotFind(t *testing.T) {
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

func TestDestroyExitsByTheRunsThatItEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		behavior, setting string
		// over waits for the run to end in the background.
		over bool
		code int
	}{
		"healthy":                {behavior: "once", code: exitOK},
		"failing":                {behavior: "broken", code: exitFailed},
		"healthy, cut short":     {behavior: "once", setting: `duration = "5m"`, code: exitOK},
		"failing, cut short":     {behavior: "broken", setting: `duration = "5m"`, code: exitFailed},
		"failed unseen":          {behavior: "broken", setting: `duration = "1s"`, over: true, code: exitFailed},
		"failed at max_duration": {behavior: "broken", setting: `limits { max_duration = "1s" }`, over: true, code: exitFailed},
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
		said := c.stdout.String() + c.stderr.String()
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
