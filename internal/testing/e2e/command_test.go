//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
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

// command is one invocation of simload, without a terminal. Its output may be
// read at any time, and its code once it has ended.
type command struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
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
		_ = c.cmd.Wait() // the exit code is read below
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

// wait waits for the command to exit and its output to close. An agent that keeps the output open fails the test.
func (c *command) wait() *command {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(waitLimit):
		_ = c.cmd.Process.Signal(syscall.SIGQUIT) // makes it print its stacks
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
	if strings.Contains(c.output(), "\x1b") {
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
	c.wantOn("standard output", c.stdout.String(), texts)
}

// complains requires each text on standard error.
func (c *command) complains(texts ...string) {
	c.t.Helper()
	c.wantOn("standard error", c.stderr.String(), texts)
}

// says requires each text on either stream.
func (c *command) says(texts ...string) {
	c.t.Helper()
	c.wantOn("either stream", c.output(), texts)
}

func (c *command) wantOn(stream, output string, texts []string) {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			c.t.Errorf("want %q on %s: %s", text, stream, c)
		}
	}
}

// omits requires that none of the texts is on either stream.
func (c *command) omits(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		if strings.Contains(c.output(), text) {
			c.t.Errorf("want no %q on either stream: %s", text, c)
		}
	}
}

// awaitLog waits until the running command has written the text to standard error that many times.
func (c *command) awaitLog(text string, times int) {
	c.t.Helper()
	if !eventually(waitLimit, func() bool { return strings.Count(c.stderr.String(), text) >= times }) {
		c.t.Fatalf("waited %v for %q to be logged %d times:\n%s", waitLimit, text, times, &c.stderr)
	}
}

func (c *command) output() string { return c.stdout.String() + c.stderr.String() }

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

// lockedBuffer collects text, and may be read while it is written.
type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
