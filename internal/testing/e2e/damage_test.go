//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// streamFile is the path of a file of the embedded store, such as msgs/1.blk of the ledgers.
func (w *workspace) streamFile(stream, name string) string {
	w.t.Helper()
	found, err := filepath.Glob(filepath.Join(w.dir, ".simload/store/jetstream/*/streams/*_"+stream))
	if err != nil || len(found) != 1 {
		w.t.Fatalf("found %v for the stream %s: %v", found, stream, err)
	}
	return filepath.Join(found[0], name)
}

func (w *workspace) cutInHalf(stream string) {
	w.t.Helper()
	path := w.streamFile(stream, "msgs/1.blk")
	info, err := os.Stat(path)
	must(w.t, err)
	must(w.t, os.Truncate(path, info.Size()/2))
}

func TestADamagedLedgerSpendsNothingTwice(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := w.poolOf(12, "reuse = false", cleanCheck)
	w.simulatePooled("touch", churn(1, 5), allowShortfall)
	w.apply(exitOK)
	w.awaitQuiet()
	must(t, os.Remove(w.streamFile("ledgers", "msgs/1.blk")))

	w.run(exitOK, "pool", "status").says("was damaged", "1.blk is missing", "simload repair", "possibly spent: 12")
	w.apply(exitError).complains("was damaged", "simload repair")
	w.run(exitError, "lease", "acquire", "accounts").complains("simload repair")
	w.destroy()
	w.run(exitOK, "repair").prints("1.blk is missing", "The ledger of pool.accounts is incomplete", ".simload/damaged/")
	w.run(exitOK, "repair").prints("No damage was found.")
	w.apply(exitError).says("no item to lease")
	equal(t, "leases while no item is known to be unused", b.count("/open"), 5)

	w.destroy()
	unspend := []string{"pool", "unspend", "accounts"}
	for _, id := range ids {
		if b.account(id).holds == 0 {
			unspend = append(unspend, id)
		}
	}
	w.run(exitOK, unspend...).prints(": 7.")
	w.poolOf(15, "reuse = false", cleanCheck)
	w.simulatePooled("touch", churn(1, 10), allowShortfall)
	w.apply(exitOK)
	for _, id := range w.poolOf(15) {
		equal(t, "leases of "+id, b.account(id).holds, 1)
	}
}

func TestALostDestroyStartsNoLoad(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.applyBrowsing(2)
	control := w.streamFile("control", "msgs/1.blk")
	running, err := os.ReadFile(control)
	must(t, err)
	w.destroy()
	w.awaitQuiet()
	sent := w.target.total()
	must(t, os.WriteFile(control, running, 0o600))

	w.run(exitOK, "status").says("Halted", "was damaged", "simload repair")
	equal(t, "the result", w.report().Result, "stopped")
	w.run(exitOK, "halt")
	w.apply(exitError).complains("simload repair")
	w.run(exitOK, "repair").prints("The workspace was halted", "counts as stopped")
	w.awaitQuiet()
	equal(t, "requests", w.target.total(), sent)
	w.apply(exitOK)
	w.target.awaitMore()
}

func TestARunWithLostFiguresDoesNotPassOrBlockTheNext(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "1s"`)
	w.apply(exitOK)
	w.awaitQuiet()
	must(t, os.RemoveAll(w.streamFile("history", "")))
	w.run(exitOK, "status").complains("simload_default_history is missing")
	equal(t, "the result, while the totals are whole", w.finalReport().Result, "passed")

	w.cutInHalf("objects")
	if r := w.report(); r.Result != "stopped" || len(r.Gaps) != 1 {
		t.Errorf("without its figures, the run is %+v", r)
	}
	w.run(exitOK, "halt")
	w.destroy()
	w.apply(exitOK).complains("was damaged")
	equal(t, "the next run", w.report().Result, "passed")
	w.run(exitOK, "repair").prints("Some figures of run")
	equal(t, "what status warns of", w.run(exitOK, "status").stderr.String(), "")
}

func TestAKilledAgentLeavesNoDamage(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(20, cleanCheck)
	w.simulatePooled("touch", "clients = 8\nsessions_per_client = 1", allowShortfall)
	w.apply(exitOK)
	b.awaitCount("/open", 100)
	w.killAgent()
	w.run(exitOK, "repair").prints("No damage was found.")
}

func TestTheStoresOfEveryVersionHaveNoDamage(t *testing.T) {
	t.Parallel()
	versions, err := filepath.Glob(formatsDir + "/*")
	must(t, err)
	for _, version := range versions {
		for _, store := range []string{haltedStore, abandonedStore} {
			w := fixtures(version).withStore(t, store)
			w.run(exitOK, "repair").prints("No damage was found.")
			fixtures(version).wantContents(w, store)
		}
	}
}

func TestAFolderThatCannotBeWrittenIsRefusedByName(t *testing.T) {
	t.Parallel()
	// Root may write anything, so the commands run as a user who must be able to reach the folder and the binary.
	dir, err := os.MkdirTemp("", "simload-access")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := newWorkspaceWith(t, noRaceBinary, dir)
	w.simulate("once", "arrivals = 5", `duration = "1s"`)
	w.apply(exitOK)
	w.awaitQuiet()
	binary, asRoot := filepath.Join(dir, "simload"), os.Getuid() == 0
	must(t, os.Link(noRaceBinary, binary))
	const nobody = 65534
	run := func(code int, args ...string) *command {
		c := w.command(args...)
		c.cmd.Path = binary
		if asRoot {
			c.cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		return c.start().exits(code)
	}
	if asRoot {
		must(t, os.Chmod(dir, 0o755))
		run(exitError, "status").complains("belongs to another user, root")
		must(t, exec.Command("chown", "-R", "65534", filepath.Join(dir, ".simload")).Run())
	}
	data := filepath.Join(dir, ".simload")
	for _, path := range []string{data, w.streamFile("ledgers", ""), w.streamFile("control", "msgs/1.blk")} {
		must(t, os.Chmod(path, 0o500))
		for _, name := range []string{"status", "halt"} {
			run(exitError, name).complains(strings.TrimPrefix(path, dir) + " is read-only")
		}
		must(t, os.Chmod(path, 0o700))
	}
	run(exitOK, "repair").prints("No damage was found.")
}
