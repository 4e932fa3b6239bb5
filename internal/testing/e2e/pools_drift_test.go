//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOldChecksRunOnlyWhenThatIsSaid(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	old := w.newBank()
	w.poolOf(2, cleanCheck)
	const byVariable = "variable \"url\" {}\nprovider \"http\" { base_url = var.url }\n"
	w.write("provider.sim.hcl", byVariable)
	w.apply(exitOK, "-var", "url="+startServer(t, old))
	restore := func(code int, flags ...string) *command {
		t.Helper()
		before := old.count("/check")
		c := w.run(code, append([]string{"pool", "restore", "accounts", "-all"}, flags...)...)
		equal(t, "whether the applied target was checked", old.count("/check") > before, code == exitOK)
		return c
	}

	// What the pool does not use may change, and the variables are those that were applied.
	w.simulate("once", "arrivals = 1")
	restore(exitOK)

	for _, edit := range [][3]string{
		{"accounts.csv", "id\na0\n", "its items"},
		{"pool.sim.hcl", "", "do not declare it"},
		{"provider.sim.hcl", `provider "http" { base_url = "` + w.target.url + `" }`, "provider.http"},
		{"provider.sim.hcl", "variable \"other\" {}\nprovider \"http\" { base_url = var.other }\n", "provider.http"},
	} {
		applied := w.read(edit[0])
		w.write(edit[0], edit[1])
		restore(exitError).complains(edit[2], "simload apply", "-as-applied")
		w.write(edit[0], applied)
	}

	w.replaceIn("bank.sim.hcl", `"/fix"`, `"/mend"`)
	restore(exitError).complains("action.fix")
	restore(exitOK, "-as-applied").complains("as it was last applied", "action.fix")
	w.run(exitError, "lease", "acquire", "accounts").complains("action.fix", "-as-applied")
	w.run(exitOK, "lease", "acquire", "accounts", "-as-applied").complains("as it was last applied")

	w.write("pool.sim.hcl", "pool {{{")
	restore(exitOK).complains("as it was last applied", "the files have errors")
	files, err := filepath.Glob(filepath.Join(w.dir, "*.sim.hcl"))
	must(t, err)
	for _, name := range files {
		must(t, os.Remove(name))
	}
	restore(exitOK).complains("as it was last applied", "no configuration")
	w.destroy().complains("The checks of pool.accounts run as they were applied")
	old.wantClean("a0", "a1")
	w.target.wantUntouched()
}

func TestChecksThatCannotRunAreNamedAndNoSuccess(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(2, cleanCheck)
	w.write("provider.sim.hcl", `provider "http" { base_url = env("BANK_URL") }`)
	without := w.env
	w.env = append(slices.Clip(w.env), "BANK_URL="+startServer(t, b))
	w.apply(exitOK)
	lease, _, _ := strings.Cut(w.run(exitOK, "lease", "acquire", "accounts").stdout.String(), " ")
	w.run(exitOK, "halt")
	w.run(exitOK, "lease", "release", lease)
	w.awaitQuiet()

	w.env = without
	w.run(exitError, "destroy", "-auto-approve").complains("pool.accounts could not be checked", "BANK_URL")
	w.awaitQuiet()
	w.run(exitOK, "pool", "status").prints("1 dirty", "BANK_URL")
}
