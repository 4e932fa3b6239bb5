//go:build unix

package e2e

import (
	"testing"
	"time"
)

// inTransit allows for a request that was sent before a halt, and that a busy
// server has yet to count when the halt returns.
const inTransit = 100 * time.Millisecond

// haltForGood halts, waits for the racers and for quiet, and requires that the
// server's count has not moved.
func (w *workspace) haltForGood(count func() int, racers ...*command) {
	w.t.Helper()
	w.run(exitOK, "halt")
	time.Sleep(inTransit)
	before := count()
	for _, c := range racers {
		c.wait()
	}
	w.awaitQuiet()
	equal(w.t, "requests after the halt", count()-before, 0)
	equal(w.t, "halted", decode[struct{ Halted bool }](w.run(exitOK, "status", "-json")).Halted, true)
}

func (s *target) total() int { return s.count(everything) }

func TestHaltWinsARaceWithAnApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5", `duration = "5m"`)
	w.run(exitOK, "plan", "-out=first")
	w.run(exitError, "halt").complains("nothing has been applied")
	w.run(exitError, "apply", "first").complains("stale")
	w.apply(exitOK, "-detach")
	w.haltForGood(w.target.total)
	for _, lead := range []time.Duration{0, 20, 50, 90, 150, 300} {
		w.run(exitOK, "plan", "-out=saved")
		apply := w.start("apply", "saved")
		time.Sleep(lead * time.Millisecond)
		w.haltForGood(w.target.total, apply)
		if apply.code != exitStopped {
			apply.exits(exitError).complains("stale")
		}
	}
}

func TestHaltWinsARaceWithAFiring(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5", `duration = "5m"`, everySecond)
	for _, offset := range []time.Duration{-40, -15, 0, 60} {
		w.apply(exitOK)
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + offset*time.Millisecond)))
		w.haltForGood(w.target.total)
		equal(t, "the change", w.changes()["simulation.main"], "create")
	}
}

func TestHaltWinsARaceWithARestoration(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(5000, cleanCheck)
	w.simulatePooled("touch", churn(2, 4), anyShortfall, muchLater(5))
	b.stall("/check", 50)
	w.apply(exitOK)
	b.awaitStall()
	w.haltForGood(func() int { return b.count("/check") + b.count("/fix") + b.load() })
	if n := w.pool("accounts"); n.Dirty == 0 || n.Restoring > 0 {
		t.Errorf("got %+v, want items left dirty and none being restored", n)
	}
}
