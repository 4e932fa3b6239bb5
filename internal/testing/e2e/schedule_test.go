//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	everySecond = `schedule { cron = "* * * * * *" }`
	fiveTimes   = "clients = 5\ntotal_sessions = 5"
)

// scheduleInHours is a schedule that does not fire during a test.
func scheduleInHours(hours int) string {
	return fmt.Sprintf(`schedule { cron = "0 %d * * *" }`, (time.Now().UTC().Hour()+hours)%24)
}

func (w *workspace) skippedFirings() int {
	w.t.Helper()
	type scheduled struct{ Schedule struct{ Skipped int } }
	c := w.run(exitOK, "status", "-json")
	return decode[struct{ Simulations map[string]scheduled }](c).Simulations["main"].Schedule.Skipped
}

func TestEachFiringIsANewRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", fiveTimes, everySecond)
	w.apply(exitOK).prints("is scheduled")
	w.target.awaitCount("/work", 5)
	first := w.report().Run
	w.target.awaitCount("/work", 15)
	w.run(exitOK, "plan", "-detailed-exitcode").prints("No changes", "Next firings")
	if w.report().Run == first {
		t.Errorf("a later firing is still run %s", first)
	}
	w.destroy()
	w.awaitQuiet()
	equal(t, "the first run's count", decode[report](w.run(exitOK, "report", "-json", first)).Metrics.Count, 5)
}

func TestArmingChangingAndDisarmingSendNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5", `duration = "1m"`, scheduleInHours(5))
	w.apply(exitOK).prints("schedule.cron", "Next firings")
	equal(t, "the phase", w.phase(), "scheduled")
	w.run(exitOK, "plan", "-detailed-exitcode").prints("No changes")

	w.simulate("browse", "clients = 6", `duration = "1m"`, scheduleInHours(7))
	equal(t, "the change", w.changes()["simulation.main"], "update")
	w.apply(exitOK).prints("5 -> 6", "schedule.cron")
	w.run(exitOK, "plan", "-detailed-exitcode")

	w.simulate("browse", "clients = 6", `duration = "1m"`)
	w.run(exitOK, "plan").prints("Without its schedule, it runs now")

	w.write("main.sim.hcl", "")
	equal(t, "the change", w.changes()["simulation.main"], "delete")
	w.apply(exitOK)
	w.awaitQuiet()
	equal(t, "simulations", len(w.status().Simulations), 0)
	w.target.wantUntouched()
}

func TestOverlappingFiringsAreSkippedAndTheRunChangesInPlace(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 2", `duration = "5m"`, everySecond)
	w.apply(exitOK)
	w.target.awaitCount("/start", 2)
	await(t, "a skipped firing", func() bool { return w.skippedFirings() > 0 })
	w.simulate("browse", "clients = 4", `duration = "5m"`, everySecond)
	w.apply(exitOK)
	w.target.awaitCount("/start", 4)
	w.destroy()
	equal(t, "revisions", len(w.finalReport().Revisions), 1)
	w.target.wantEachOnce("/start", 4)
}

func TestADeadAgentLosesItsSchedule(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", fiveTimes, scheduleInHours(5))
	w.apply(exitOK)
	must(t, syscall.Kill(w.status().Agents[0].PID, syscall.SIGKILL))
	w.awaitQuiet()
	w.run(exitOK, "status").prints("was lost with its agent")
	w.run(exitChanges, "plan", "-detailed-exitcode").prints("Drift")
	w.apply(exitOK)
	equal(t, "the phase", w.phase(), "scheduled")
}

func TestFiringsGetRestoredItems(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(4, cleanCheck)
	w.simulatePooled("touch", churn(2, 4), allowShortfall, everySecond)
	w.apply(exitOK)
	b.awaitCount("/use", 12)
	w.destroy()
	w.awaitQuiet()
	b.wantNoViolation()
}

func TestAnotherFolderMustTakeOver(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.env = append(w.env, "SIMLOAD_DATA_DIR="+t.TempDir())
	w.applyBrowsing(2)
	other := *w
	other.dir = t.TempDir()
	must(t, os.CopyFS(other.dir, os.DirFS(w.dir)))

	other.apply(exitError).complains("-take-over", filepath.Base(w.dir))
	equal(t, "the phase", other.phase(), "running")
	other.run(exitOK, "report")
	other.apply(exitOK, "-take-over")
	other.apply(exitOK)
	w.apply(exitError).complains("-take-over")
	w.destroy()
	w.run(exitOK, "halt")
}

func TestAFolderMayMoveWithItsData(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", fiveTimes)
	w.apply(exitOK)
	w.awaitQuiet()
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(w.dir, moved))
	w.dir = moved
	w.apply(exitOK)
}

func TestHaltRecordsWhoWhenAndWhy(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	host, err := os.Hostname()
	must(t, err)
	began := time.Now()
	w.run(exitOK, "halt", "--reason", "database", "\x1b[31mdown")
	w.run(exitOK, "status").prints("database", "down", "@"+host)
	w.run(exitOK, "report").prints("halted: database", "@"+host)
	type asked struct {
		By, Reason string
		At         time.Time
	}
	for _, name := range []string{"report", "status"} {
		h := decode[struct{ Halt asked }](w.run(exitOK, name, "-json")).Halt
		if !strings.HasSuffix(h.By, "@"+host) || h.Reason != "database \x1b[31mdown" || h.At.Before(began) ||
			h.At.After(time.Now()) {
			t.Errorf("%s has the halt %+v", name, h)
		}
	}
}
