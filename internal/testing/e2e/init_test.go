//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const (
	lockFile        = ".simload.lock.hcl"
	requirementLine = "unruly.sim.hcl line 3"
)

func (w *workspace) replaceIn(file, old, next string) {
	w.t.Helper()
	w.write(file, strings.ReplaceAll(w.read(file), old, next))
}

func (w *workspace) wantNoFile(name string) {
	w.t.Helper()
	if _, err := os.Stat(filepath.Join(w.dir, name)); err == nil {
		w.t.Errorf("%s was written", name)
	}
}

func TestInitWithOnlyBuiltInsWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run(exitOK, "init").prints("Nothing to install")
	w.wantNoFile(lockFile)
	w.wantNoFile(".simload")
}

func TestLockGuardsAPathProvider(t *testing.T) {
	w := newUnruly(t)
	w.run(exitError, "plan").complains(requirementLine, "no entry", "simload init")
	w.run(exitOK, "init").prints("unruly 1.0.0", "Wrote")
	first := w.read(lockFile)
	must(t, os.Remove(filepath.Join(w.dir, lockFile)))
	w.run(exitOK, "init")
	equal(t, "the lock file, written again", w.read(lockFile), first)
	w.run(exitOK, "try", "hitting")
	equal(t, "requests of a try", w.target.count("/hit"), 1)

	w.replaceIn(lockFile, runtime.GOOS+"_", "plan9_")
	w.run(exitError, "plan").complains(requirementLine, "no checksum")
	w.run(exitOK, "init")
	w.rebuildUnruly("2")
	for _, command := range []string{"plan", "validate", "init"} {
		w.run(exitError, command).complains(requirementLine, "checksum", "init -upgrade")
	}
	w.run(exitOK, "init", "-upgrade")
	w.run(exitOK, "plan")
	equal(t, "platforms in the lock file", strings.Count(w.read(lockFile), "_"+runtime.GOARCH), 2)

	must(t, os.Remove(filepath.Join(w.dir, "unruly")))
	w.run(exitError, "plan").complains(requirementLine, "does not exist", "build it")
}

func TestLockFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	w := newUnruly(t)
	for text, complaint := range map[string]string{
		"format_version = 2\nnovelty {}\n": "upgrade simload", "<<<<<<< HEAD\n": "damaged", "": "damaged",
	} {
		w.write(lockFile, text)
		w.run(exitError, "plan").complains(complaint)
		w.run(exitError, "init", "-upgrade").complains(complaint)
		equal(t, "the lock file", w.read(lockFile), text)
	}
}

func TestProviderThatCannotStartStopsAtItsLine(t *testing.T) {
	w := newUnruly(t)
	w.run(exitOK, "init")
	w.write("mood", "crash")
	w.run(exitError, "plan").complains(requirementLine, "exit status 7", "out of luck")
	w.write("mood", "")
	w.replaceIn("unruly.sim.hcl", "unruly = ", "docile = ")
	w.run(exitError, "init").complains(requirementLine, `calls itself "unruly"`)
	w.replaceIn(lockFile, `provider "unruly"`, `provider "docile"`)
	w.replaceIn("aim.sim.hcl", "unruly", "docile")
	w.run(exitError, "plan").complains(requirementLine, `calls itself "unruly"`)
}

func TestNewBinaryTakesOverWithoutAGap(t *testing.T) {
	w := newUnruly(t)
	w.replaceIn("unruly.sim.hcl", `"unruly" }`, `"unruly", mtls = false }`)
	w.applyUnruly()
	old := w.lastHit().query
	w.rebuildUnruly("2")
	w.run(exitOK, "init", "-upgrade")
	w.run(exitOK, "plan", "-out", "saved").prints("~ required_providers.unruly", "sha256", "next session")
	w.rebuildUnruly("3")
	w.apply(exitOK, "saved")
	next := w.awaitNewProcess(old.Get("pid")).query.Get("binary")
	if !strings.Contains(w.read(lockFile), strings.TrimPrefix(next, "unruly-")) || next == old.Get("binary") {
		t.Errorf("%s took over from %s, and is not the planned binary", next, old.Get("binary"))
	}
	w.destroy()
	equal(t, "gaps", len(w.finalReport().Gaps), 0)
	pid, _ := strconv.Atoi(old.Get("pid"))
	await(t, "the old provider to exit", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestApplyPrunesTheBinariesThatNothingNeeds(t *testing.T) {
	w := newUnruly(t)
	kept := func() int {
		names, err := filepath.Glob(filepath.Join(w.dir, ".simload", "providers", "unruly-*"))
		must(t, err)
		return len(names)
	}
	upgrade := func(mark string) {
		w.rebuildUnruly(mark)
		w.run(exitOK, "init", "-upgrade")
	}
	w.applyUnruly()
	upgrade("never applied")
	upgrade("planned")
	w.run(exitOK, "plan", "-out", "saved")
	upgrade("locked")
	w.apply(exitOK, "saved")
	equal(t, "binaries, of which the first was running", kept(), 3)
	w.destroy()
	w.applyUnruly()
	equal(t, "binaries, the locked one and the one that it replaced", kept(), 2)
	w.destroy()
}

// publish puts a module in the workspace's own Go proxy, and switches to an empty module cache. Its program executes
// the provider in the working folder, which avoids compiling the SDK again.
func (w *workspace) publish(version, remark string) {
	const goMod = "module example.com/unruly\n\ngo 1.26\n"
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	for name, text := range map[string]string{
		"go.mod": goMod,
		"main.go": fmt.Sprintf("package main\nimport \"syscall\"\n"+
			"func main() { syscall.Exec(\"./unruly\", []string{%q}, syscall.Environ()) }\n", remark),
	} {
		f, err := z.Create("example.com/unruly@" + version + "/" + name)
		must(w.t, err)
		fmt.Fprint(f, text)
	}
	must(w.t, z.Close())
	const at = "proxy/example.com/unruly/@v/"
	w.write(at+"list", version+"\n")
	w.write(at+version+".info", fmt.Sprintf(`{"Version": %q}`, version))
	w.write(at+version+".mod", goMod)
	w.write(at+version+".zip", archive.String())
	w.env = append(w.env, "GOPROXY=file://"+w.dir+"/proxy", "GOSUMDB=off", "GOPRIVATE=none", "GOFLAGS=-modcacherw",
		"GOMODCACHE="+w.t.TempDir())
}

func TestLockGuardsAProviderBuiltFromSource(t *testing.T) {
	w := newUnruly(t)
	forget := func() { must(t, os.RemoveAll(filepath.Join(w.dir, ".simload"))) }
	w.replaceIn("unruly.sim.hcl", `path = "unruly"`, `source = "example.com/unruly", version = "latest"`)
	w.publish("v1.0.0", "first")
	w.run(exitOK, "init").prints("unruly v1.0.0")
	w.run(exitOK, "try", "hitting")

	forget()
	w.run(exitError, "plan").complains(requirementLine, "has not been built here")
	w.publish("v1.1.0", "second")
	w.run(exitOK, "init").prints("unruly v1.0.0")
	w.run(exitOK, "init", "-upgrade").prints("unruly v1.1.0")
	w.run(exitOK, "try", "hitting")
	equal(t, "the build that ran", w.lastHit().query.Get("binary"), "second")

	forget()
	w.publish("v1.1.0", "rewritten")
	w.run(exitError, "init").complains(requirementLine, "its content has changed")
	w.env = append(w.env, "PATH=")
	w.run(exitError, "init").complains(requirementLine, "needs Go")
}
