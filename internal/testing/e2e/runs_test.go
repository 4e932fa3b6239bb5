//go:build unix

package e2e

import (
	"slices"
	"strings"
	"testing"
)

type runList struct {
	Runs []struct {
		Run, Simulation, Result string
		DurationS               float64 `json:"duration_s"`
		Count, Failed           int
	}
}

func TestRunsListsNewestFirstWithoutValidFiles(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run(exitOK, "runs").prints("Nothing has run.")
	w.run(exitOK, "runs", "-json").prints(`"runs": []`)
	w.simulate("browse", "clients = 2", `duration = "1s"`)
	w.apply(exitOK)
	first := w.target.count(everything)
	w.applyBrowsing(1)
	w.write("main.sim.hcl", "simulation {{")
	equal(t, "the newest result", decode[runList](w.run(exitOK, "runs", "-json")).Runs[0].Result, "running")
	w.destroy()

	runs := decode[runList](w.run(exitOK, "runs", "main", "-json")).Runs
	if len(runs) != 2 || runs[1].DurationS < 1 || runs[1].Simulation != "main" || runs[1].Result != "passed" || runs[1].Failed != 0 {
		t.Fatalf("want two runs, the older one passed after a second: %+v", runs)
	}
	equal(t, "the older count, against the target's", runs[1].Count, first)
	equal(t, "the newer count", runs[0].Count, w.target.count(everything)-first)
	w.run(exitOK, "runs").prints("ERRORS\n"+runs[0].Run, runs[1].Run, "passed")
	w.run(exitError, "runs", "mian").complains(`"mian"`)
}

func TestApplyStartsNoRunOnALowDisk(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	usual := w.env
	w.simulate("browse", "clients = 2")
	for setting, complaint := range map[string]string{"1EiB": "the disk is nearly full", "lots": "SIMLOAD_MIN_FREE_DISK"} {
		w.env = slices.Concat(usual, []string{"SIMLOAD_MIN_FREE_DISK=" + setting})
		w.apply(exitError).complains(complaint)
	}
	w.target.wantUntouched()
}

func TestStagingRunsThreeCities(t *testing.T) {
	t.Parallel()
	service := startService(t, "rideshare")
	w := newWorkspace(t)
	w.copyExample("staging")
	w.apply(exitOK, service)
	for _, city := range []string{"chicago", "lisbon", "tokyo"} {
		// The guardrail needs 20 samples, and each price comes after a login.
		await(t, "prices in "+city, func() bool { return w.metricsOf(`city["` + city + `"]`).Action["check_prices"].OK >= 10 })
	}
	w.destroy()
	runs := decode[runList](w.run(exitOK, "runs", "city", "-json")).Runs
	equal(t, "runs", len(runs), 3)
	for _, r := range runs {
		if r.Result != "passed" || r.Failed > 0 || !strings.HasPrefix(r.Simulation, "city[") {
			t.Errorf("want a city without errors: %+v", r)
		}
	}
}
