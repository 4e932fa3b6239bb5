//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestLongFolderWithSpaces(t *testing.T) {
	t.Parallel()
	w := newWorkspaceWith(t, usualBinary, filepath.Join(t.TempDir(), strings.Repeat("load test ", 20)+"folder"))
	w.applyBrowsing(2)
	w.destroy()
	w.finalReport()
	w.target.wantEachOnce("/stop", 2)
}

func TestFlagsAreReadAsTerraformReadsThem(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("variables.sim.hcl", `variable "rate" { type = number }`)
	w.simulate("once", "arrivals = var.rate", `duration = "1s"`)
	configuration := w.dir
	chdir := "-chdir=" + configuration
	w.dir = t.TempDir()
	defer func() { w.dir = configuration }()

	w.run(exitOK, chdir, "plan", "-out=x", "-var", "rate=3", "-no-color", "-input=false")
	saved, err := os.Stat(filepath.Join(configuration, "x"))
	must(t, err)
	equal(t, "the saved plan's mode", saved.Mode().Perm(), 0o600)
	w.run(exitOK, chdir, "apply", "x")
	equal(t, "requests", w.target.count("/work"), 3)

	w.run(exitOK, chdir, "apply", "--auto-approve", "--var=rate=5")
	equal(t, "requests", w.target.count("/work"), 8)

	w.run(exitError, chdir, "plan").complains("rate")
	w.run(exitError, chdir, "plan", "-no-such-flag").complains("no-such-flag")
}

func TestVariablePrecedence(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	// Each variable is set by one source more than the one before it.
	names := []string{"a", "b", "c", "d", "e", "f"}
	lines := func(format string, names []string) string {
		var text strings.Builder
		for _, name := range names {
			fmt.Fprintf(&text, format+"\n", name)
		}
		return text.String()
	}
	w.write("variables.sim.hcl", lines(`variable %q { default = "default" }`, names))
	w.env = append(w.env, strings.Fields(lines("SIMLOAD_VAR_%s=env", names[1:]))...)
	w.write("site.auto.simvars", lines(`%s = "auto"`, names[2:]))
	w.write("first.simvars", lines(`%s = "first"`, names[3:]))
	w.write("last.simvars", lines(`%s = "last"`, names[5:]))
	w.write("echo.sim.hcl", `
action "http_request" "echo" { path = "/${var.a}/${var.b}/${var.c}/${var.d}/${var.e}/${var.f}" }
behavior "echo" {
  step "send" { do = [action.echo] }
}`)
	w.simulate("echo", "arrivals = 1", `duration = "1s"`)
	w.apply(exitOK, "-var-file=first.simvars", "-var", "e=flag", "-var", "f=flag", "-var-file", "last.simvars")
	w.target.awaitCount(everything, 1)
	equal(t, "the values", w.target.requests(everything)[0].path, "/default/env/auto/first/flag/last")
}

func TestFmt(t *testing.T) {
	t.Parallel()
	const unformatted, formatted = "locals {\na=1\n    long   = 2\n}\n", "locals {\n  a    = 1\n  long = 2\n}\n"
	w := newWorkspace(t)
	w.write("locals.sim.hcl", unformatted)
	check := w.start("fmt", "-check").wait()
	if check.code == exitOK {
		t.Errorf("an unformatted file passed: %s", check)
	}
	check.prints("locals.sim.hcl")
	equal(t, "the file after -check", w.read("locals.sim.hcl"), unformatted)

	w.run(exitOK, "fmt").prints("locals.sim.hcl")
	equal(t, "the file", w.read("locals.sim.hcl"), formatted)
	w.run(exitOK, "fmt", "-check")

	w.write("locals.sim.hcl", unformatted+"{")
	w.run(exitError, "fmt").complains("locals.sim.hcl")
	equal(t, "a file that does not parse", w.read("locals.sim.hcl"), unformatted+"{")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	newWorkspace(t).run(exitOK, "version").prints(testVersion)
}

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
	first := w.target.total()
	w.applyBrowsing(1)
	w.write("main.sim.hcl", "simulation {{")
	equal(t, "the newest result", decode[runList](w.run(exitOK, "runs", "-json")).Runs[0].Result, "running")
	w.destroy()

	runs := decode[runList](w.run(exitOK, "runs", "main", "-json")).Runs
	if len(runs) != 2 || runs[1].DurationS < 1 || runs[1].Simulation != "main" || runs[1].Result != "passed" ||
		runs[1].Failed != 0 {
		t.Fatalf("want two runs, the older one passed after a second: %+v", runs)
	}
	equal(t, "the older count, against the target's", runs[1].Count, first)
	equal(t, "the newer count", runs[0].Count, w.target.total()-first)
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
		await(t, "prices in "+city, func() bool {
			return w.metricsOf(`city["` + city + `"]`).Action["check_prices"].OK >= 10
		})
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

// startCIRecipe runs the manual's script, with the workspace's binary as simload.
func (w *workspace) startCIRecipe() *command {
	w.t.Helper()
	w.write("load-test.sh", titledBlocks(w.t, "docs/install.md")["load-test.sh"])
	shell := w.onPath()
	shell.binary = "sh"
	return shell.start("load-test.sh")
}

func (w *workspace) wantReportFiles(junit string) {
	w.t.Helper()
	wantContains(w.t, "junit.xml", w.read("junit.xml"), junit)
	wantContains(w.t, "report.html", w.read("report.html"), w.report().Run)
}

func TestTheCIRecipeExitsWithTheResultAndKeepsItsReports(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("failing", "arrivals = 10", `duration = "500ms"`)
	w.startCIRecipe().exits(exitFailed)
	w.wantReportFiles("<failure")
	equal(t, "requests", w.finalReport().Metrics.Count, 5)

	must(t, os.Remove(filepath.Join(w.dir, "junit.xml")))
	w.write("unset.sim.hcl", `variable "token" {}`)
	w.startCIRecipe().exits(exitError)
	w.wantNoFile("junit.xml") // an apply that never ran must not export the earlier run
}

func TestTheCIRecipeHaltsWhenItsJobIsCancelled(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	// A drain would wait for the request that hangs.
	w.simulate("stuck", "clients = 1", `duration = "5m"`, `grace = "5m"`)
	job := w.startCIRecipe()
	w.target.awaitCount("/hang", 1)
	must(t, job.cmd.Process.Signal(syscall.SIGINT))
	job.exits(exitStopped)
	w.wantReportFiles("<error")
	equal(t, "phase", w.phase(), "halted")
}
