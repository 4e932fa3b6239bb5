//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	moduleRoot  = "../../.."
	testVersion = "0.0.0-e2e"
	// waitLimit bounds every wait. It only decides how soon a broken test fails.
	waitLimit = 60 * time.Second
)

// usualBinary has the race detector whenever the tests do; noRaceBinary never has it.
var usualBinary, noRaceBinary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "simload-e2e")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// The process table shows paths with their links resolved.
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	noRaceBinary = filepath.Join(resolved, "plain")
	usualBinary = noRaceBinary
	if err := build(noRaceBinary); err != nil {
		return err
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		usualBinary = filepath.Join(resolved, "race")
		if err := build(usualBinary, "-race"); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func build(binary string, flags ...string) error {
	cmd := exec.Command("go", slices.Concat([]string{"build", "-buildvcs=false", "-o", binary, "-ldflags", "-X main.version=" + testVersion}, flags, []string{"./cmd/simload"})...)
	cmd.Dir = moduleRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building simload: %w\n%s", err, out)
	}
	return nil
}

// trackSources lists the module's folders. `go test` keys its cache on what a
// test opens, and would otherwise replay a pass after the product has changed.
var trackSources = sync.OnceValue(func() error {
	return filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != moduleRoot && entry.IsDir() && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		return err
	})
})

// eventually reports whether the condition came true within the limit.
func eventually(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !eventually(waitLimit, condition) {
		t.Fatalf("waited %v for %s", waitLimit, what)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
