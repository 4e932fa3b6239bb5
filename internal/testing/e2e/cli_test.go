//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
	const untidy, tidy = "locals {\na=1\n    long   = 2\n}\n", "locals {\n  a    = 1\n  long = 2\n}\n"
	w := newWorkspace(t)
	w.write("locals.sim.hcl", untidy)
	check := w.start("fmt", "-check").wait()
	if check.code == exitOK {
		t.Errorf("an untidy file passed: %s", check)
	}
	check.prints("locals.sim.hcl")
	equal(t, "the file after -check", w.read("locals.sim.hcl"), untidy)

	w.run(exitOK, "fmt").prints("locals.sim.hcl")
	equal(t, "the file", w.read("locals.sim.hcl"), tidy)
	w.run(exitOK, "fmt", "-check")

	w.write("locals.sim.hcl", untidy+"{")
	w.run(exitError, "fmt").complains("locals.sim.hcl")
	equal(t, "a file that does not parse", w.read("locals.sim.hcl"), untidy+"{")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	newWorkspace(t).run(exitOK, "version").prints(testVersion)
}
