//go:build unix

package e2e

import (
	"strings"
	"testing"
)

func TestChurnNeverSharesAnAccountOrLeasesADamagedOne(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(8, cleanCheck)
	b.setBroken("a0", true)
	w.simulatePooled("touch", churn(6, 1000), allowShortfall)
	w.apply(exitOK)
	w.awaitQuiet()

	b.wantExclusiveUse()
	b.wantClean(ids[1:]...)
	equal(t, "leases", b.count("/open"), 1000)
	equal(t, "leases of the broken account", b.account("a0").holds, 0)
	equal(t, "fixes: one at first, one after each lease, and three in vain", b.count("/fix"), 7+1000+3)
	equal(t, "the server's count of the load", b.load(), 3000)
	equal(t, "the report's count", w.report().Metrics.Count, 3000)
	w.wantPool("accounts", poolCounts{Free: 7, Quarantined: 1})
	w.run(exitOK, "pool", "status").prints("a0", "is_clean")
}

func TestLoadSpreadsOverTheWholePool(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(40, cleanCheck)
	w.simulatePooled("touch", churn(2, 200), allowShortfall)
	w.apply(exitOK)
	for _, id := range ids {
		if holds := b.account(id).holds; holds < 2 || holds > 10 {
			t.Errorf("%s was leased %d times, want about 5", id, holds)
		}
	}
	b.wantExclusiveUse()
}

func TestTakeLendsAnItemForOneInvocation(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(3, cleanCheck)
	w.write("take.sim.hcl", `
action "http_request" "redeem" {
  take  = { coupon = pool.accounts }
  path  = "/redeem"
  query = { id = let.coupon.id, holder = uuid() }
}
behavior "redeem" {
  step "redeem" { do = [action.redeem] }
}`)
	w.simulate("redeem", "clients = 5\ntotal_sessions = 60")
	w.apply(exitOK)
	w.awaitQuiet()
	b.wantExclusiveUse()
	b.wantClean(ids...)
	equal(t, "requests", b.count("/redeem"), 60)
	equal(t, "the report's count", w.report().Metrics.Count, 60)
	w.wantPool("accounts", poolCounts{Free: 3})
}

func TestSingleUseItemsAreUsedOnceAcrossRunsAndAKill(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(60, "reuse = false", cleanCheck)
	w.simulatePooled("touch", churn(3, 10), allowShortfall)
	w.apply(exitOK)
	w.wantPool("accounts", poolCounts{Free: 50, Spent: 10})
	w.apply(exitOK)
	w.destroy()
	w.wantPool("accounts", poolCounts{Free: 40, Spent: 20})

	w.simulatePooled("linger", "clients = 3")
	w.apply(exitOK)
	b.awaitCount("/open", 23)
	w.killAgent()
	w.destroyIncomplete()
	left := w.pool("accounts")
	if left.Spent < 23 || left.Free == 0 || left.Free+left.Spent != 60 {
		t.Fatalf("got %+v, want the 23 used items spent, and what is not spent free", left)
	}

	w.simulatePooled("touch", churn(1, left.Free), allowShortfall)
	w.apply(exitOK)
	w.wantPool("accounts", poolCounts{Spent: 60})
	equal(t, "leases", b.count("/open"), 23+left.Free)
	for _, id := range ids {
		if holds := b.account(id).holds; holds > 1 {
			t.Errorf("%s was leased %d times", id, holds)
		}
	}
}

func TestQuarantineOutlastsRunsAndDestroyUntilRestored(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(4, cleanCheck)
	b.setBroken("a2", true)
	w.simulatePooled("touch", churn(2, 12), allowShortfall)
	w.apply(exitOK)
	w.wantPool("accounts", poolCounts{Free: 3, Quarantined: 1})
	before := b.account("a2").checks

	b.setBroken("a2", false)
	w.apply(exitOK)
	w.destroy()
	w.run(exitOK, "pool", "status").prints("a2", "is_clean")
	w.apply(exitOK)
	w.wantPool("accounts", poolCounts{Free: 3, Quarantined: 1})
	equal(t, "the quarantined account", b.account("a2"), account{checks: before})

	w.run(exitOK, "pool", "restore", "accounts")
	w.awaitPool("accounts", poolCounts{Free: 4})
	b.wantClean("a2")
	b.wantExclusiveUse()
}

func TestEmptyPoolIsShortfallForClientsAndDropsForArrivals(t *testing.T) {
	t.Parallel()
	type sessions struct {
		Started, Dropped int
		Shortfall        float64
	}
	// run has one account of four in quarantine, and spends the other three.
	run := func(t *testing.T, load string) sessions {
		w := newWorkspace(t)
		b := w.newBank()
		w.poolOf(4, "reuse = false", cleanCheck)
		b.setBroken("a3", true)
		w.simulatePooled("touch", load, `duration = "2s"`)
		w.apply(exitFailed)
		equal(t, "delivered", w.report().Thresholds["delivered"], "failed")
		equal(t, "leases", b.count("/open"), 3)
		b.wantExclusiveUse()
		return decode[struct{ Metrics struct{ Sessions sessions } }](w.run(exitOK, "report", "-json")).Metrics.Sessions
	}
	t.Run("clients", func(t *testing.T) {
		t.Parallel()
		got := run(t, "clients = 2\nsessions_per_client = 1")
		if got.Started != 3 || got.Dropped != 0 || got.Shortfall < 0.5 || got.Shortfall > 1 {
			t.Errorf("got %+v, want 3 sessions, no drops, and most of the time short", got)
		}
	})
	t.Run("arrivals", func(t *testing.T) {
		t.Parallel()
		equal(t, "sessions", run(t, "arrivals = 2\nmax_wait = \"1s\""), sessions{Started: 3, Dropped: 1})
	})
}

func TestPoolTooSmallSaysHowManyAreNeeded(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(8, cleanCheck)
	w.simulatePooled("touch", "clients = 37")
	w.run(exitError, "plan").complains("accounts", "37")
	w.apply(exitError).complains("accounts", "37")
	equal(t, "requests", b.total(), 0)
}

func TestQuarantineReasonIsAboutOneCheck(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.poolOf(1, `check "first" {
    do      = [action.work]
    healthy = self.item.id == ""
  }
  check "second" {
    do      = [action.work]
    healthy = self.item.id == ""
    fix     = [action.fail]
  }`)
	w.apply(exitOK)
	c := w.run(exitOK, "pool", "status")
	c.prints("check first")
	if strings.Contains(c.stdout.String(), "its fix") {
		t.Errorf("blamed a check that has no fix for the fix of another: %s", c)
	}
}
