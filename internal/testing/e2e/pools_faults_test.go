//go:build unix

package e2e

import (
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestDestroyCleansEveryAccountAfterTheAgentIsKilled(t *testing.T) {
	t.Parallel()
	starting := func(path string) func(*workspace, *bank) *command {
		return func(w *workspace, b *bank) *command {
			b.stall(path, 3)
			apply := w.start("apply", "-auto-approve")
			b.awaitStall()
			return apply
		}
	}
	draining := func(path string) func(*workspace, *bank) *command {
		return func(w *workspace, b *bank) *command {
			w.apply(exitOK)
			b.awaitCount("/use", 20)
			w.awaitPool("accounts", poolCounts{Free: 2, Leased: 6})
			b.stall(path, 2)
			destroy := w.start("destroy", "-auto-approve")
			b.awaitStall()
			return destroy
		}
	}
	// Each function brings the agent to the point at which it is killed, and returns the command that did so.
	for name, reach := range map[string]func(*workspace, *bank) *command{
		"in the first checks": starting("/check"),
		"in the first fixes":  starting("/fix"),
		"in on_start":         starting("/open"),
		"under load": func(w *workspace, b *bank) *command {
			w.simulatePooled("touch", churn(6, 1_000_000))
			apply := w.apply(exitOK, "-detach")
			b.awaitCount("/open", 100)
			return apply
		},
		"in on_stop":        draining("/close"),
		"in the last fixes": draining("/fix"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			b := w.newBank()
			ids := w.poolOf(8, cleanCheck)
			w.simulatePooled("linger", "clients = 6")
			waiting, agent := reach(w, b), w.agent()
			must(t, syscall.Kill(agent, syscall.SIGKILL))
			_ = waiting.cmd.Process.Kill() // or it might do the cleaning; it may have ended
			w.awaitQuiet()
			b.resume()
			load := b.load()

			if slices.Contains(waiting.cmd.Args, "destroy") {
				w.destroy() // the first destroy has already ended the run
			} else {
				w.destroyIncomplete()
			}
			b.wantClean(ids...)
			w.awaitQuiet()
			equal(t, "requests by clients since the kill", b.load()-load, 0)
			w.wantPool("accounts", poolCounts{Free: 8})
			b.wantNoViolation()
		})
	}
}

func TestHaltRestoresNothingAndALaterDestroyDoes(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(8, cleanCheck)
	w.simulatePooled("linger", "clients = 6")
	w.apply(exitOK)
	b.awaitCount("/open", 6)
	w.awaitPool("accounts", poolCounts{Free: 2, Leased: 6})
	checks := b.count("/check")

	w.run(exitOK, "halt")
	w.awaitQuiet()
	equal(t, "checks since the halt", b.count("/check")-checks, 0)
	equal(t, "on_stop", b.count("/close"), 0)
	if got := w.pool("accounts"); got.Free > 2 || got.Free+got.Dirty != 8 {
		t.Errorf("got %+v, want the six that were held dirty", got)
	}

	load := b.load()
	w.destroy()
	b.wantClean(ids...)
	equal(t, "requests by clients since the halt", b.load()-load, 0)
	w.wantPool("accounts", poolCounts{Free: 8})
}

// closeEveryConnection points the workspace at a port that closes every connection unanswered, and counts them.
func (w *workspace) closeEveryConnection() *atomic.Int64 {
	accepted := new(atomic.Int64)
	w.setBaseURL("http://" + serveTCP(w.t, func(net.Conn) { accepted.Add(1) }))
	return accepted
}

// wantAllLeftDirty applies a pool of 100 while the target is down, and requires that no item is freed or quarantined.
func (w *workspace) wantAllLeftDirty(cause string, attempts func() int) {
	w.t.Helper()
	w.poolOf(100, cleanCheck)
	w.apply(exitError).says("accounts", cause)
	w.wantPool("accounts", poolCounts{Dirty: 100})
	// 16 checks start at once. After that they run one at a time, with exponential backoff.
	if n := attempts(); n == 0 || n > 50 {
		w.t.Errorf("the target was tried %d times, want from 1 to 50", n)
	}
}

func TestUnreachableTargetQuarantinesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.newBank()
	accepted := w.closeEveryConnection()
	w.wantAllLeftDirty("connection", func() int { return int(accepted.Load()) })
}

func TestUnavailableTargetQuarantinesNothingAndIsCheckedOnceBack(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	b.locked(func() { b.refusal = http.StatusServiceUnavailable })
	w.wantAllLeftDirty("503", b.total)

	b.locked(func() { b.refusal = 0 })
	w.apply(exitOK)
	w.wantPool("accounts", poolCounts{Free: 100})
}
