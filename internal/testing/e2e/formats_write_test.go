//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var newFixtures = flag.String("write-formats", "", "write this version's stored data to a new `folder` in "+formatsDir)

// fixtureHost is the host name under which `make formats` runs, since a store records it.
const fixtureHost = "fixture"

// Fixtures are written once, by the version that they stand for, and never again.
func TestWriteFormats(t *testing.T) {
	if *newFixtures == "" {
		t.Skip("`make formats NAME=...` runs this")
	}
	if host, _ := os.Hostname(); host != fixtureHost {
		t.Fatalf("the host is named %q, which would be in the fixtures; use `make formats`", host)
	}
	to := filepath.Join(formatsDir, *newFixtures)
	if _, err := os.Stat(to); err == nil {
		t.Fatalf("%s exists; give these fixtures a name of their own", to)
	}
	config, err := os.ReadFile("testdata/formats.sim.hcl")
	must(t, err)
	out := &workspace{t: t, dir: t.TempDir()}
	out.write(fixtureConfig, string(config))
	f := fixtures(out.dir)
	writeHalted(f.neutralWorkspace(t, haltedStore), out)
	writeAbandoned(f.neutralWorkspace(t, abandonedStore), out)
	for kind, require := range lockKinds {
		w := newWorkspace(t)
		require(w)
		w.run(exitOK, "init")
		out.write(kind, w.read(lockFile))
	}
	if !t.Failed() {
		must(t, os.CopyFS(to, os.DirFS(out.dir)))
	}
}

// neutralWorkspace is at a path that says nothing of the machine, since a heartbeat records it.
func (f fixtures) neutralWorkspace(t *testing.T, store string) *workspace {
	dir := "/tmp/simload-fixture-" + store
	must(t, os.Mkdir(dir, 0o700))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return f.configure(newWorkspaceWith(t, usualBinary, dir))
}

// writeHalted leaves a finished run, a revised and halted one, the latch, and a plan made after it.
func writeHalted(w, out *workspace) {
	w.apply(exitOK)
	sold, err := json.Marshal(w.coupons())
	must(w.t, err)
	out.write(fixtureCoupons, string(sold)+"\n")
	w.apply(exitOK, "-var", "steady=1")
	w.target.awaitMore()
	w.apply(exitOK, "-var", "steady=2")
	w.target.awaitMore()
	await(w.t, "the quarantine", func() bool { return strings.Contains(w.run(exitOK, "pool", "status").stdout.String(), "broken") })
	w.run(exitOK, "halt", "-reason", "for the fixture")
	w.awaitQuiet()
	equal(w.t, "the halted run's count, against the target's", w.report().Metrics.Count, w.target.count("/work"))
	w.run(exitOK, "plan", "-out", fixturePlan)
	out.write(fixturePlan, w.read(fixturePlan))
	w.keepStore(out, haltedStore)
}

// writeAbandoned leaves a run of which there are only samples, and an armed schedule.
func writeAbandoned(w, out *workspace) {
	w.apply(exitOK, "-var", "steady=2", "-var", "armed=true")
	await(w.t, "some samples", func() bool { return w.report().Metrics.Count > 50 })
	w.killAgent()
	w.keepStore(out, abandonedStore)
}

// keepStore archives the data folder, and then records what simload says of it.
func (w *workspace) keepStore(out *workspace, name string) {
	folder := filepath.Join(w.dir, ".simload")
	for _, ofThisMachine := range []string{"agent.log", "agent.json", "token"} {
		must(w.t, os.RemoveAll(filepath.Join(folder, ofThisMachine)))
	}
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	must(w.t, z.AddFS(os.DirFS(folder)))
	must(w.t, z.Close())
	out.write(name+".zip", archive.String())
	contents, err := json.MarshalIndent(w.contents(), "", " ")
	must(w.t, err)
	out.write(name+".json", string(contents)+"\n")
}
