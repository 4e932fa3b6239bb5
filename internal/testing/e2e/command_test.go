//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The exit codes of simload.
const (
	exitOK      = 0
	exitError   = 1
	exitChanges = 2
	exitFailed  = 3
	exitStopped = 4
	exitKilled  = -1
)

// command is one invocation of simload, without a terminal. Its output and
// code may be read once it has ended.
type command struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
	code           int
	ended          chan struct{}
}

// start runs simload in a process group of its own, as a shell would.
func (w *workspace) start(args ...string) *command {
	w.t.Helper()
	return w.command(args...).start()
}

// command prepares an invocation, whose streams may be changed before it starts.
func (w *workspace) command(args ...string) *command {
	c := &command{t: w.t, cmd: exec.Command(w.binary, args...), ended: make(chan struct{})}
	c.cmd.Dir, c.cmd.Env = w.dir, w.env
	c.cmd.Stdout, c.cmd.Stderr = &c.stdout, &c.stderr
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return c
}

func (c *command) start() *command {
	c.t.Helper()
	must(c.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // the exit code says as much
		c.code = c.cmd.ProcessState.ExitCode()
		close(c.ended)
	}()
	return c
}

// run runs simload to its end, and requires that exit code.
func (w *workspace) run(code int, args ...string) *command {
	w.t.Helper()
	return w.start(args...).exits(code)
}

// signal reaches the whole group, as Ctrl-C does.
func (c *command) signal(s syscall.Signal) {
	c.t.Helper()
	must(c.t, syscall.Kill(-c.cmd.Process.Pid, s))
}

// wait also waits for the output to close, so an agent that holds on to it fails the test.
func (c *command) wait() *command {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(waitLimit):
		_ = c.cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
		select {
		case <-c.ended:
			c.t.Fatalf("did not end in %v: %s", waitLimit, c)
		case <-time.After(5 * time.Second):
			c.t.Fatalf("the output of simload %q is still held open", c.cmd.Args[1:])
		}
	}
	if strings.Contains(c.stderr.String(), "goroutine ") {
		c.t.Fatalf("panicked: %s", c)
	}
	if strings.Contains(c.stdout.String()+c.stderr.String(), "\x1b") {
		c.t.Errorf("wrote an escape sequence without a terminal: %s", c)
	}
	return c
}

func (c *command) exits(code int) *command {
	c.t.Helper()
	if c.wait().code != code {
		c.t.Fatalf("want exit %d: %s", code, c)
	}
	return c
}

// prints requires each text on standard output.
func (c *command) prints(texts ...string) {
	c.t.Helper()
	c.holds("standard output", c.stdout.String(), texts)
}

// complains requires each text on standard error.
func (c *command) complains(texts ...string) {
	c.t.Helper()
	c.holds("standard error", c.stderr.String(), texts)
}

// says requires each text on either stream.
func (c *command) says(texts ...string) {
	c.t.Helper()
	c.holds("either stream", c.stdout.String()+c.stderr.String(), texts)
}

func (c *command) holds(stream, output string, texts []string) {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			c.t.Errorf("want %q on %s: %s", text, stream, c)
		}
	}
}

func (c *command) String() string {
	return fmt.Sprintf("simload %q exited %d\n--- stdout\n%s--- stderr\n%s", c.cmd.Args[1:], c.code, &c.stdout, &c.stderr)
}

// decode requires standard output to be one JSON object of the known format.
func decode[T any](c *command) (result T) {
	c.t.Helper()
	var header struct {
		Version int `json:"format_version"`
	}
	for _, into := range []any{&header, &result} {
		if err := json.Unmarshal([]byte(c.stdout.String()), into); err != nil {
			c.t.Fatalf("%v: %s", err, c)
		}
	}
	equal(c.t, "format_version", header.Version, 1)
	return result
}
