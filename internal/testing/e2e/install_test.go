//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// startCIRecipe runs the manual's script, with the workspace's binary as simload.
func (w *workspace) startCIRecipe() *command {
	w.t.Helper()
	w.write("load-test.sh", filesOf(w.t, "docs/install.md")["load-test.sh"])
	shell := *w
	shell.binary = "sh"
	shell.env = slices.Concat(w.env, []string{"PATH=" + filepath.Dir(w.binary) + ":" + os.Getenv("PATH")})
	return shell.start("load-test.sh")
}

func (w *workspace) wantReportFiles(junit string) {
	w.t.Helper()
	if got := w.read("junit.xml"); !strings.Contains(got, junit) {
		w.t.Errorf("want %q in junit.xml:\n%s", junit, got)
	}
	if !strings.Contains(w.read("report.html"), w.report().Run) {
		w.t.Error("report.html does not name the run")
	}
}

func TestTheCIRecipeExitsByTheResultAndKeepsItsReports(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("failing", "arrivals = 10", `duration = "500ms"`)
	w.startCIRecipe().exits(exitFailed)
	w.wantReportFiles("<failure")
	equal(t, "requests", w.finalReport().Metrics.Count, 5)

	must(t, os.Remove(filepath.Join(w.dir, "junit.xml")))
	w.write("unset.sim.hcl", `variable "token" {}`)
	w.startCIRecipe().exits(exitError)
	if _, err := os.Stat(filepath.Join(w.dir, "junit.xml")); err == nil {
		t.Error("an apply that never ran left the earlier run's report")
	}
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
