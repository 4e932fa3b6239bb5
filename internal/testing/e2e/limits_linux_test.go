package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// runCapped runs simload so that it dies at 1 GiB of memory.
func (w *workspace) runCapped(code int, args string) *command {
	w.t.Helper()
	shell := *w
	shell.binary = "/bin/sh"
	return shell.run(code, "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" %s`, 1<<20, args), w.binary)
}

func TestFilesOverALimitAreRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const source, data = "limit of 8 MiB", "limit of 256 MiB"
	huge := func(name string) error { return errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, 4<<30)) }
	endless := func(name string) error { return os.Symlink("/dev/zero", name) }
	pipe := func(name string) error { return syscall.Mkfifo(name, 0o600) }
	for _, c := range []struct {
		file                   string
		create                 func(name string) error
		command, mention, want string
	}{
		{"a.sim.hcl", huge, "validate", "", source},
		{"a.simtest.hcl", endless, "validate", "", source},
		{"a.simvars", endless, "plan -var-file a.simvars", "", source},
		{"a.sim.hcl", huge, "fmt", "", source},
		{"saved", huge, "apply saved", "", "limit of 1024 MiB"},
		{"data", huge, "validate", `locals { a = csv("data") }`, data},
		{"data", huge, "validate", "action \"http_request\" \"upload\" {\npath = \"/\"\nbody_file = \"data\"\n}", data},
		{"data", pipe, "validate", `locals { a = file("data") }`, "pipe that nothing writes to"},
	} {
		w := newWorkspaceWith(t, noRaceBinary, t.TempDir()) // the race detector would not fit
		w.write("main.sim.hcl", c.mention+"\n")
		must(t, c.create(filepath.Join(w.dir, c.file)))
		w.runCapped(exitError, c.command).complains(c.file, c.want)
	}
}

func TestThousandsOfErrorsMakeAShortList(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("main.sim.hcl", strings.Repeat("x", 100_000)+" y\n"+strings.Repeat("a b\n", 2000))
	validate := w.run(exitError, "validate")
	validate.complains("main.sim.hcl line 100:", "Problems not shown: 1,901")
	if size := len(validate.stderr.String()); size > 50_000 {
		t.Errorf("it printed %d bytes", size)
	}
}
