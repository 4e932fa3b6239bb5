package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/plugins/proto"
)

// outputDelay is how long a dead provider's output is still read, when a child of the provider keeps the pipe open.
const outputDelay = 200 * time.Millisecond

// handshakeLine matches go-plugin's handshake, and captures the major version, network, address and certificate. It is
// not anchored, because other output without a newline may precede it.
var handshakeLine = regexp.MustCompile(`1\|(\d+)\|(unix|tcp)\|([^|]*)\|grpc(?:\|([^|\s]*))?`)

// child is a provider's process, and its output.
type child struct {
	cmd       *exec.Cmd
	abort     func() // kills the process group
	log       *logTail
	noTLS     bool
	socketDir string // the private folder that the provider is told to listen in

	// The two ends of the pipe that passes the handshake line on to hashicorp/go-plugin.
	handshakeReader *io.PipeReader
	handshakeWriter *io.PipeWriter
	exited          chan struct{} // closed when the process is gone and its output has been read

	// These may be read only after exited is closed.
	gotHandshake bool
	handshakeErr error
}

// pluginRunner adapts a child to go-plugin's Runner interface. The default runner is not used because it treats the
// first line of output as the handshake, whatever that line is.
type pluginRunner struct{ *child }

func (c pluginRunner) Start(context.Context) error {
	stdout, stderr := &lineWriter{onLine: c.handleStdout}, &lineWriter{onLine: c.log.add}
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = stdout, stderr, outputDelay
	c.handshakeReader, c.handshakeWriter = io.Pipe()
	if err := c.cmd.Start(); err != nil {
		return execError(err)
	}
	go func() {
		_ = c.cmd.Wait()   // ProcessState has the outcome
		_ = c.cmd.Cancel() // kills any processes left in its group
		stdout.flush()
		stderr.flush()
		close(c.exited)
		_ = c.handshakeWriter.Close()
	}()
	return nil
}

func execError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist): // the file itself exists, since its checksum was just read
		return fmt.Errorf("its interpreter is missing; check its #! line, which must not end in a carriage return (%w)", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("it may not be executed; try chmod +x (%w)", err)
	}
	return fmt.Errorf("it must be a program for this platform, or a script with a #! line (%w)", err)
}

// handleStdout passes the handshake to go-plugin, and logs every other line.
func (c *child) handleStdout(line string) {
	var parts []string
	if !c.gotHandshake {
		parts = handshakeLine.FindStringSubmatch(line)
	}
	if parts == nil {
		c.log.add(line)
		return
	}
	c.gotHandshake = true
	c.handshakeErr = c.validateHandshake(parts[1], parts[2], parts[3], parts[4])
	if c.handshakeErr != nil {
		c.abort()
		return
	}
	fmt.Fprintln(c.handshakeWriter, parts[0])
}

func (c *child) validateHandshake(major, network, address, certificate string) error {
	switch {
	case major != strconv.Itoa(proto.Major):
		return fmt.Errorf("it speaks version %s of the protocol, and this simload speaks version %d; use a release of each "+
			"that agrees", major, proto.Major)
	case c.noTLS && (network != "unix" || filepath.Dir(address) != c.socketDir):
		return fmt.Errorf("with mtls = false it must listen on a Unix socket in the folder that %s names, not on %q",
			plugin.EnvUnixSocketDir, address)
	case !c.noTLS && certificate == "":
		return errors.New(
			"it offers no TLS certificate; if it is meant to serve a plain socket, set mtls = false in required_providers")
	}
	return nil
}

// startError explains a failure to connect. The process must have exited.
func (c *child) startError(err error) error {
	switch exit := c.cmd.ProcessState; {
	case exit == nil:
		return err
	case c.handshakeErr != nil:
		return c.handshakeErr
	case c.gotHandshake || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it printed no handshake in time, and was killed; a provider must start serving at once")
	default:
		return fmt.Errorf("it ended before its handshake (%s)", exit)
	}
}

func (c pluginRunner) Wait(context.Context) error {
	<-c.exited
	return nil
}

func (c pluginRunner) Kill(context.Context) error {
	c.abort()
	return nil
}

func (c pluginRunner) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c pluginRunner) Name() string                  { return c.cmd.Path }
func (c pluginRunner) Stdout() io.ReadCloser         { return c.handshakeReader }
func (pluginRunner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (pluginRunner) Diagnose(context.Context) string { return "" }

func (pluginRunner) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (pluginRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

const (
	logVariable  = "SIMLOAD_LOG"
	maxTailBytes = 4 << 10
	// maxLineBytes is the length at which an unfinished line is split.
	maxLineBytes = 64 << 10
)

// levelPattern finds a line's level as log/slog, hclog and Python's logging write it.
var levelPattern = regexp.MustCompile(
	`\b(TRACE|DEBUG|INFO|WARN|ERROR)(?:ING)?\b|level"?[=:]"?(trace|debug|info|warn|error)`)

// logTail forwards the lines that a provider prints, and keeps the last few for error messages.
type logTail struct {
	name     string
	forward  io.Writer
	minLevel hclog.Level

	mu      sync.Mutex
	tail    []byte
	secrets []string // masked in all output
}

func newLog(o Options) (*logTail, error) {
	l := &logTail{name: o.Name, forward: o.Log, minLevel: hclog.Off}
	if level := os.Getenv(logVariable); level != "" && o.Log != nil {
		l.minLevel = hclog.LevelFromString(level)
		if l.minLevel == hclog.NoLevel {
			return nil, fmt.Errorf("%s is %q; set it to trace, debug, info, warn, error or off", logVariable, level)
		}
	}
	return l, nil
}

func levelOf(line string) hclog.Level {
	if m := levelPattern.FindStringSubmatch(line); m != nil {
		return hclog.LevelFromString(m[1] + m[2])
	}
	return hclog.Info
}

func (l *logTail) add(line string) {
	line = termfmt.Safe(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.minLevel != hclog.Off && levelOf(line) >= l.minLevel {
		fmt.Fprintf(l.forward, "provider %s: %s\n", l.name, redact.Text(line, l.secrets))
	}
	l.tail = append(append(l.tail, line...), '\n')
	if extra := len(l.tail) - maxTailBytes; extra > 0 {
		l.tail = l.tail[extra:]
		if _, whole, _ := bytes.Cut(l.tail, []byte("\n")); len(whole) > 0 {
			l.tail = whole
		}
	}
}

// annotate appends the provider's last output to err.
func (l *logTail) annotate(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := bytes.TrimSpace(l.tail)
	if len(lines) == 0 {
		return err
	}
	return fmt.Errorf("%w; it last printed:\n%s", err, redact.Text(string(lines), l.secrets))
}

// SetSecrets replaces the values that are masked in the provider's output.
func (p *Process) SetSecrets(secrets []string) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.secrets = secrets
}

// lineWriter splits a stream of output into lines, and passes each to onLine.
type lineWriter struct {
	onLine func(line string)

	mu      sync.Mutex
	partial []byte
}

// Write never fails, as a provider whose output is not read would block.
func (w *lineWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range bytes.Lines(text) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		w.partial = append(w.partial, piece...)
		if ended || len(w.partial) > maxLineBytes {
			w.onLine(string(w.partial))
			w.partial = w.partial[:0]
		}
	}
	return len(text), nil
}

// flush passes a last line that has no newline to onLine.
func (w *lineWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.partial) > 0 {
		w.onLine(string(w.partial))
		w.partial = nil
	}
}
