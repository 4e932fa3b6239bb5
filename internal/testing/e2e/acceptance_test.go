//go:build unix

package e2e

import (
	"fmt"
	"syscall"
	"testing"
)

type testResults struct {
	Tests []struct {
		Name, Status string
		Passed       bool
		Cases        int
		Failures     []struct{ Kind string }
	}
}

func TestTestsPassFailAndTimeOut(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run(exitError, "test").complains("no tests")
	w.write("all.simtest.hcl", `
test "browses" {
  behavior = behavior.browse
  assert { condition = session.ok && metrics.action.work.ok == 1 }
}
test "has_a_token" {
  behavior = behavior.browse
  assert {
    condition     = state.token == "<key>"
    error_message = "No token & no luck."
  }
}
test "hangs" {
  behavior = behavior.stuck
  timeout  = "200ms"
}`)
	w.run(exitOK, "test", "-filter", "br*").prints("PASS", "browses", "1 passed, 0 failed")
	equal(t, "requests", w.target.total(), 3)
	w.run(exitError, "test", "-filter", "brwoses").complains("browses")

	c := w.run(exitFailed, "test", "-json", "-junit", "junit.xml")
	c.complains("all.simtest.hcl:9", "state.token is null", "1 passed, 2 failed")
	equal(t, "results", fmt.Sprint(decode[testResults](c).Tests),
		"[{browses passed true 1 []} {has_a_token failed false 1 [{assertion}]} {hangs failed false 1 [{timeout}]}]")
	wantContains(t, "junit.xml", w.read("junit.xml"), `tests="3" failures="2"`, "No token &amp; no luck.")
	equal(t, "processes left", len(w.processes()), 0)
}

func TestABrokenTestBlocksOnlyValidateAndTest(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "clients = 1\ntotal_sessions = 1")
	w.write("broken.simtest.hcl", `test "typo" { behavior = behavior.onse }`)
	w.run(exitError, "validate").complains("broken.simtest.hcl line 1", `"once"`)
	w.run(exitError, "test").complains("broken.simtest.hcl line 1")
	w.target.wantUntouched()
	w.write("broken.simtest.hcl", `test "unclosed" {`)
	w.apply(exitOK)
	w.destroy()
}

const stuckTests = `
test "first" { behavior = behavior.stuck }
test "second" { behavior = behavior.once }`

func TestAHaltStopsTestAndTry(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("stuck.simtest.hcl", stuckTests)
	test, trial := w.start("test"), w.start("try", "stuck")
	w.target.awaitCount("/hang", 2)
	w.run(exitOK, "halt")
	test.exits(exitStopped).prints("halted", "1 stopped, 1 skipped")
	trial.exits(exitStopped).prints("halted")
	w.run(exitError, "test").complains("halted")
	w.awaitQuiet()
	equal(t, "requests, with no on_stop among them", w.target.total(), 4)
}

func TestAnInterruptDrainsATestAndASecondHaltsIt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("wait.sim.hcl", `
client "slow_to_leave" {
  on_start = [action.start]
  on_stop  = [action.stop, action.hang]
}
behavior "waits" {
  client = client.slow_to_leave
  step "wait" {
    do = [action.work]
    wait { until = false }
  }
}`)
	w.write("wait.simtest.hcl", `test "waits" { behavior = behavior.waits }`)
	c := w.start("test")
	w.target.awaitCount("/work", 1)
	c.signal(syscall.SIGINT)
	w.target.awaitCount("/hang", 1)
	c.signal(syscall.SIGINT)
	c.exits(exitStopped).prints("interrupted")
	w.target.wantEachOnce("/stop", 1)
}

func TestRideshareTestsPass(t *testing.T) {
	t.Parallel()
	service := startService(t, "rideshare")
	w := newWorkspace(t)
	w.copyExample("rideshare")
	w.run(exitOK, "test", service).prints("2 passed, 0 failed")
}

func TestATestGetsHealthyItemsAndRestoresThem(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(3, cleanCheck)
	b.setBroken("a0", true)
	w.write("bank.simtest.hcl", `
test "two_at_once" {
  client "one" {
    behavior = behavior.touch
    pool     = pool.accounts
  }
  client "other" {
    behavior = behavior.touch
    pool     = pool.accounts
  }
}`)
	w.run(exitOK, "test")
	b.wantClean("a1", "a2")

	w.apply(exitOK)
	w.run(exitOK, "test")
	w.awaitPool("accounts", poolCounts{Free: 2, Quarantined: 1})
	b.wantClean("a1", "a2")
	b.wantExclusiveUse()
	equal(t, "sessions", b.count("/open"), 4)
	equal(t, "sessions of the broken account", b.account("a0").holds, 0)
}
