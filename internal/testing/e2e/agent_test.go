//go:build unix

package e2e

import (
	"os"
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

func TestAFreezePastTheHeartbeatEndsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "10s"`)
	apply := w.start("apply", "-auto-approve")
	w.target.awaitCount("/work", 10)

	agent := w.agent()
	must(t, syscall.Kill(agent, syscall.SIGSTOP))
	time.Sleep(heartbeatTimeout + 1500*time.Millisecond) // the length of the fault, not a wait for simload
	sent := w.target.total()
	must(t, syscall.Kill(agent, syscall.SIGCONT))

	apply.exits(exitStopped)
	if r := w.finalReport(); len(r.Gaps) == 0 {
		t.Error("the report has no gap")
	}
	equal(t, "requests after it woke", w.target.total()-sent, 0)
	equal(t, "the phase", w.phase(), "lost")
}

func TestAFrozenAgentThatStaysRunsTheNextApply(t *testing.T) {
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
	agent := w.agent()
	must(t, syscall.Kill(agent, syscall.SIGSTOP))
	time.Sleep(heartbeatTimeout + time.Second/2)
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
