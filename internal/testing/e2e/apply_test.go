//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"testing"
)

func TestGrowingARunKeepsItsClients(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 20")
	w.run(exitChanges, "plan", "-detailed-exitcode").prints("simulation.main", w.target.url)
	w.target.wantUntouched()

	w.applyBrowsing(20)
	w.run(exitOK, "plan", "-detailed-exitcode")
	run := w.runID()

	w.simulate("browse", "clients = 40")
	w.run(exitChanges, "plan", "-detailed-exitcode").prints("20 -> 40")
	w.target.wantEachOnce("/start", 20)
	w.apply(exitOK)
	w.run(exitOK, "plan", "-detailed-exitcode")
	users := w.status().Simulations["main"].Populations["users"]
	equal(t, "desired clients", users.Desired, 40)
	equal(t, "active clients", users.Active, 40)
	equal(t, "on_stop before destroy", w.target.count("/stop"), 0)

	w.destroy().prints("work")
	r := w.finalReport()
	w.target.wantEachOnce("/start", 40)
	w.target.wantEachOnce("/stop", 40)
	equal(t, "the run", r.Run, run)
	equal(t, "revisions", len(r.Revisions), 1)
}

func TestParamsChangeLive(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("tagged.sim.hcl", `
action "http_request" "tagged" { path = "/${param.tag}" }
behavior "tagged" {
  client = client.user
  step "send" {
    do    = [action.tagged]
    think = "50ms"
  }
}`)
	w.simulate("tagged", "clients = 3", `params = { tag = "old" }`)
	w.apply(exitOK)
	w.target.awaitCount("/old", 10)

	w.simulate("tagged", "clients = 3", `params = { tag = "new" }`)
	w.apply(exitOK)
	w.target.awaitCount("/new", 30)
	old := w.target.count("/old")
	w.target.awaitMore()
	equal(t, "requests with the old value", w.target.count("/old"), old)
	w.target.wantEachOnce("/start", 3)
	equal(t, "on_stop", w.target.count("/stop"), 0)
}

func TestNewStateNamesReplaceThePopulation(t *testing.T) {
	t.Parallel()
	const phone = `
client "phone" {
  state    = { %s = null }
  on_start = [action.start]
  on_stop  = [action.stop]
}
behavior "tap" {
  client = client.phone
  step "tap" {
    do    = [action.work]
    think = "50ms"
  }
}`
	w := newWorkspace(t)
	w.simulate("tap", "clients = 4")
	w.write("phone.sim.hcl", fmt.Sprintf(phone, "before"))
	w.apply(exitOK)

	w.write("phone.sim.hcl", fmt.Sprintf(phone, "after"))
	equal(t, "the planned action", w.changes()["simulation.main.population.users"], "replace")
	w.apply(exitOK)
	w.target.awaitCount("/start", 8)
	w.target.awaitCount("/stop", 4)
	w.target.awaitMore()
	w.target.wantEachOnce("/stop", 4)

	w.destroy()
	w.finalReport()
	equal(t, "on_start", w.target.count("/start"), 8)
	equal(t, "on_stop", w.target.count("/stop"), 8)
}

func TestRemovingASimulationDrainsIt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(5)
	w.write("main.sim.hcl", "")
	equal(t, "the planned action", w.changes()["simulation.main"], "delete")
	w.apply(exitOK)
	w.finalReport()
	w.target.wantEachOnce("/stop", 5)
	w.run(exitOK, "plan", "-detailed-exitcode")
}

func TestDetachedRunOutlivesItsApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 1", `duration = "5m"`)
	w.apply(exitOK, "--detach")
	// With 50 ms between requests this takes longer than the 5 s in which an abandoned run drains.
	w.target.awaitCount("/work", w.target.count("/work")+120)
	equal(t, "the phase", w.phase(), "running")
	equal(t, "the result so far", w.report().Result, "running")
	w.destroy()
	w.finalReport()
	w.target.wantEachOnce("/stop", 1)
}

func TestApplyWithoutApprovalSendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 5")
	w.run(exitError, "apply").complains("-auto-approve")
	w.awaitQuiet()
	w.target.wantUntouched()
}

func TestSavedPlanCarriesItsConfiguration(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 3")
	w.run(exitOK, "plan", "-out=saved")
	w.write("main.sim.hcl", "broken {")
	w.run(exitOK, "apply", "saved")
	w.target.awaitMore()
	w.target.wantEachOnce("/start", 3)
}

func TestSavedPlanGoesStale(t *testing.T) {
	t.Parallel()
	for _, between := range [][]string{{"apply", "-auto-approve"}, {"halt"}} {
		t.Run(between[0], func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.applyBrowsing(2)
			w.simulate("browse", "clients = 30")
			w.run(exitOK, "plan", "-out", "saved")
			w.simulate("browse", "clients = 1")
			w.run(exitOK, between...)

			w.run(exitError, "apply", "saved").complains("stale")
			w.destroy()
			w.awaitQuiet()
			w.target.wantEachOnce("/start", 2)
		})
	}
}

// The plans are saved first so that both start from the same state, however the two are scheduled.
func TestOneOfTwoAppliesWins(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	sizes := []int{3, 7}
	for _, size := range sizes {
		w.simulate("browse", fmt.Sprint("clients = ", size))
		w.run(exitOK, "plan", fmt.Sprint("-out=plan", size))
	}
	applies := []*command{w.start("apply", "plan3"), w.start("apply", "plan7")}
	winner := slices.IndexFunc(applies, func(c *command) bool { return c.wait().code == exitOK })
	if winner < 0 {
		t.Fatalf("neither won:\n%s\n%s", applies[0], applies[1])
	}
	applies[1-winner].exits(exitError).complains("stale")
	w.target.awaitMore()
	w.destroy()
	w.finalReport()
	w.target.wantEachOnce("/start", sizes[winner])
}
