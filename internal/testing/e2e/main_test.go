//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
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
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipping the end-to-end tests with -short: they build simload and run it for minutes")
		return
	}
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	if err := resetInheritedState(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "simload-e2e")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	noRaceBinary = filepath.Join(dir, "plain")
	usualBinary = noRaceBinary
	if err := build(noRaceBinary); err != nil {
		return err
	}
	raceSetting := debug.BuildSetting{Key: "-race", Value: "true"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, raceSetting) {
		usualBinary = filepath.Join(dir, "race")
		if err := build(usualBinary, "-race"); err != nil {
			return err
		}
	}
	m.Run()
	return nil
}

func build(binary string, flags ...string) error {
	args := []string{"build", "-buildvcs=false", "-o", binary, "-ldflags", "-X main.version=" + testVersion}
	cmd := exec.Command("go", slices.Concat(args, flags, []string{"./cmd/simload"})...)
	cmd.Dir = moduleRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building simload: %w\n%s", err, out)
	}
	return nil
}

// resetInheritedState makes the tests independent of the shell that started them. Standard input and the controlling
// terminal need nothing here: each command reads /dev/null and writes to pipes.
func resetInheritedState() error {
	// nohup ignores SIGHUP, and a script's background job ignores SIGINT and SIGQUIT. A child inherits an ignored
	// signal, but starts with the default action for a handled one. The tests themselves still survive the signal.
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	syscall.Umask(0o022)

	// Databases, other outside programs and simload's own packages read this process's environment.
	// The commands under test get only baseEnv.
	unwanted := regexp.MustCompile(`^(SIMLOAD_\w*|LC_\w*|LANG|LANGUAGE|TZ|GOTMPDIR)=`)
	for _, variable := range os.Environ() {
		if match := unwanted.FindStringSubmatch(variable); match != nil {
			_ = os.Unsetenv(match[1]) // it cannot fail on Unix
		}
	}
	temp, err := usableTempDir()
	if err != nil {
		return err
	}
	return os.Setenv("TMPDIR", temp)
}

// usableTempDir returns TMPDIR if the tests can use it, and otherwise /tmp. It resolves links, since the process table
// and simload's messages show resolved paths.
func usableTempDir() (string, error) {
	// A Unix socket's whole path is limited to about 100 bytes.
	const maxLength = 24
	dir, err := filepath.EvalSymlinks(os.TempDir())
	usable := err == nil && filepath.IsAbs(dir) && len(dir) <= maxLength
	// Some tests run a program as another user, who must be able to reach its files.
	for parent := dir; usable && parent != "/"; parent = filepath.Dir(parent) {
		info, err := os.Stat(parent)
		usable = err == nil && info.Mode()&0o001 != 0
	}
	if usable {
		return dir, nil
	}
	return filepath.EvalSymlinks("/tmp")
}

// baseEnv is the environment of a command under test. It inherits only what locates programs, files and the Go
// toolchain, so that no proxy, terminal setting or variable that a configuration reads comes from the caller. It also
// inherits SIMLOAD_WORKERS, with which every test can be run on several workers.
func baseEnv() []string {
	inherited := regexp.MustCompile(
		`^(PATH|HOME|USER|TMPDIR|XDG_CACHE_HOME|GO(ROOT|PATH|CACHE|MODCACHE|TOOLCHAIN)|SIMLOAD_WORKERS)=`)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return !inherited.MatchString(v) })
	return append(env, "TZ=UTC")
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

// await fails the test, naming what never happened, unless the condition comes true within waitLimit.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !eventually(waitLimit, condition) {
		t.Fatalf("waited %v for %s", waitLimit, what)
	}
}

// pause lets time pass. It is only for a length of time that is itself under test, such as a server's latency, a
// freeze or an offset in a race. To wait for something to happen, use await.
func pause(length time.Duration) { time.Sleep(length) }

// awaitIdle waits until a server's count has not changed for that length of time, and returns the count.
func awaitIdle(t *testing.T, length time.Duration, count func() int) (last int) {
	t.Helper()
	await(t, fmt.Sprint(length, " without a request"), func() bool {
		last = count()
		pause(length)
		return count() == last
	})
	return last
}

// requireTool skips the test if an outside program is missing. In CI, which installs them all, it fails the test.
func requireTool(t *testing.T, missing error, need string) {
	t.Helper()
	if missing != nil && os.Getenv("CI") == "" {
		t.Skipf("the test needs %s: %v", need, missing)
	} else if missing != nil {
		t.Fatalf("the test needs %s: %v", need, missing)
	}
}

// mustRun runs an outside program to its end, and returns both of its output streams.
func mustRun(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantContains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %s:\n%s", part, what, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
