//go:build unix

package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

// formatsDir has a folder of fixtures for each version whose stored data must stay readable.
const formatsDir = "testdata/formats"

// The files of such a folder. A store is a .zip of a data folder, and a .json of its contents.
const (
	fixtureConfig  = "main.sim.hcl"
	fixturePlan    = "saved.plan"
	fixtureCoupons = "spent.json"
	haltedStore    = "halted"
	abandonedStore = "abandoned"
)

// lockKinds give a workspace the provider that each lock file is for. Neither depends on the compiler.
var lockKinds = map[string]func(*workspace){
	"path.lock.hcl": func(w *workspace) {
		w.requireUnruly(`{ path = "script" }`)
		w.writeProgram("script", "#!/bin/sh\nexec ./unruly\n")
	},
	"source.lock.hcl": func(w *workspace) {
		w.requireUnruly(`{ source = "example.com/unruly", version = "latest" }`)
		w.publish("v1.0.0", "fixture")
	},
}

func (w *workspace) requireUnruly(requirement string) {
	w.write("unruly.sim.hcl", strings.Replace(unrulyActions, `{ path = "unruly" }`, requirement, 1))
	w.aimUnruly(w.target.url)
	w.rebuildUnruly("")
}

// fixtures is a folder of them.
type fixtures string

func (f fixtures) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(string(f), name))
	must(t, err)
	return string(data)
}

func (f fixtures) configure(w *workspace) *workspace {
	w.empty()
	w.write(fixtureConfig, f.read(w.t, fixtureConfig))
	w.env = append(w.env, "TARGET="+w.target.url)
	return w
}

func (f fixtures) folder(t *testing.T, store string) fs.FS {
	data := f.read(t, store+".zip")
	archive, err := zip.NewReader(strings.NewReader(data), int64(len(data)))
	must(t, err)
	return archive
}

func (f fixtures) withStore(t *testing.T, store string) *workspace {
	w := f.configure(newWorkspace(t))
	must(t, os.CopyFS(filepath.Join(w.dir, ".simload"), f.folder(t, store)))
	return w
}

// contents returns all that the commands say of a store, by command. None of them starts an
// agent, which would remove old runs, and they read only what has no age limit.
func (w *workspace) contents() map[string]any {
	all := map[string]any{}
	ask := func(args ...string) *command {
		c := w.run(exitOK, append(args, "-json")...)
		all[strings.Join(args, " ")] = decode[any](c)
		return c
	}
	ask("status")
	ask("pool", "status")
	for _, r := range decode[struct{ Runs []struct{ Run string } }](ask("runs")).Runs {
		ask("report", r.Run)
	}
	return all
}

func (f fixtures) wantContents(w *workspace, store string) {
	var want any
	must(w.t, json.Unmarshal([]byte(f.read(w.t, store+".json")), &want))
	wantWithin(w.t, store, w.contents(), want)
}

// unstored are the fields that a store does not hold: prose for people, and the length
// of an abandoned run's gap, which lasts until the store is opened.
var unstored = []string{"text", "summary", "for_s"}

// wantWithin compares JSON, and lets objects have gained fields.
func wantWithin(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, field := range want {
			if _, has := object[name]; !has {
				t.Errorf("%s.%s is missing", path, name)
			} else if !slices.Contains(unstored, name) {
				wantWithin(t, path+"."+name, object[name], field)
			}
		}
	case []any:
		list, _ := got.([]any)
		equal(t, path+": length", len(list), len(want))
		for i := range min(len(list), len(want)) {
			wantWithin(t, fmt.Sprint(path, ".", i), list[i], want[i])
		}
	default:
		equal(t, path, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func (w *workspace) coupons() (codes []string) {
	for _, r := range w.target.requests("/buy") {
		codes = append(codes, r.query.Get("coupon"))
	}
	return codes
}

func TestStoredDataOfEveryVersionOpens(t *testing.T) {
	t.Parallel()
	versions, err := filepath.Glob(formatsDir + "/*")
	if err != nil || len(versions) == 0 {
		t.Fatal("there are no fixtures: ", err)
	}
	for _, version := range versions {
		f, name := fixtures(version), filepath.Base(version)
		inParallel(t, name+"/halted, and its plan", f.haltedStoreTakesItsPlan)
		inParallel(t, name+"/on a NATS server", f.storeOpensOnAServer)
		inParallel(t, name+"/abandoned", func(t *testing.T) { f.wantContents(f.withStore(t, abandonedStore), abandonedStore) })
		for kind := range lockKinds {
			inParallel(t, name+"/"+kind, func(t *testing.T) { f.lockFileHolds(t, kind) })
		}
	}
}

func (f fixtures) haltedStoreTakesItsPlan(t *testing.T) {
	w := f.withStore(t, haltedStore)
	f.wantContents(w, haltedStore)
	w.target.wantUntouched()

	w.write(fixturePlan, f.read(t, fixturePlan))
	w.write(fixtureConfig, "")
	// Every session of the fixture ends in a failed action.
	applied := decode[struct{ Reports []report }](w.apply(exitFailed, "-json", fixturePlan))
	equal(t, "the thresholds", fmt.Sprint(applied.Reports[0].Thresholds), "map[delivered:passed early:passed errors:passed sessions:failed]")
	var spent []string
	must(t, json.Unmarshal([]byte(f.read(t, fixtureCoupons)), &spent))
	equal(t, "the coupons of both versions' runs", strings.Join(slices.Sorted(slices.Values(append(spent, w.coupons()...))), " "), "c0 c1 c2 c3 c4 c5 c6 c7")
	equal(t, "the report's count, against the target's", applied.Reports[0].Metrics.Count, w.target.count(everything))
}

// A workspace has the same streams on a server as in a data folder.
func (f fixtures) storeOpensOnAServer(t *testing.T) {
	data, err := fs.Sub(f.folder(t, haltedStore), "store")
	must(t, err)
	w := f.configure(newWorkspace(t))
	w.env = append(w.env, "SIMLOAD_BACKEND="+natstest.Single(t, natstest.Options{Data: data}).URL())
	f.wantContents(w, haltedStore)
}

var lockedPlatform = regexp.MustCompile(`(linux|darwin)_\w+`)

func (f fixtures) lockFileHolds(t *testing.T, kind string) {
	w := newWorkspace(t)
	lockKinds[kind](w)
	lock := lockedPlatform.ReplaceAllString(f.read(t, kind), runtime.GOOS+"_"+runtime.GOARCH)
	asGitChecksItOut := strings.ReplaceAll(lock, "\n", "\r\n")
	w.write(lockFile, asGitChecksItOut)
	w.run(exitOK, "init")
	equal(t, "the lock file", w.read(lockFile), asGitChecksItOut)
	w.run(exitOK, "try", "hitting")
	equal(t, "requests", w.target.count("/hit"), 1)

	w.write(lockFile, strings.NewReplacer(`"h1:`, `"h1:0`, runtime.GOARCH+` = "`, runtime.GOARCH+` = "0`).Replace(lock))
	w.run(exitError, "init").complains("init -upgrade")
}
