package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/simload/simload/plugins/proto"
)

// outputDelay is how long the output of a dead provider is still read, when a child of its own keeps it open.
const outputDelay = 200 * time.Millisecond

// handshakeLine has the major version, the network, the address and the certificate.
// It may follow noise that lacks a line's end.
var handshakeLine = regexp.MustCompile(`1\|(\d+)\|(unix|tcp)\|([^|]*)\|grpc(?:\|([^|\s]*))?`)

// child is a provider's process, and its output.
type child struct {
	cmd   *exec.Cmd
	abort func() // kills the process group
	log   *logTail
	plain bool
	// sockets is the private folder that the provider is told to listen in.
	sockets string

	handshake *io.PipeReader
	toPlugin  *io.PipeWriter
	// exited is closed when the process is gone and its output has been read.
	exited chan struct{}

	// These may be read once exited is closed.
	greeted bool
	refusal error
}

// pluginRunner is a child as go-plugin wants it. go-plugin's own takes the first
// line of output for the handshake, whatever it is.
type pluginRunner struct{ *child }

func (c pluginRunner) Start(context.Context) error {
	stdout, stderr := &lineWriter{take: c.printed}, &lineWriter{take: c.log.add}
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = stdout, stderr, outputDelay
	c.handshake, c.toPlugin = io.Pipe()
	if err := c.cmd.Start(); err != nil {
		return explainExec(err)
	}
	go func() {
		_ = c.cmd.Wait()   // ProcessState has the outcome
		_ = c.cmd.Cancel() // for what it has left in its group
		stdout.flush()
		stderr.flush()
		close(c.exited)
		_ = c.toPlugin.Close()
	}()
	return nil
}

func explainExec(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist): // the file itself has just been read
		return fmt.Errorf("its interpreter is missing; check its #! line, which must not end in a carriage return (%w)", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("it may not be executed; try chmod +x (%w)", err)
	}
	return fmt.Errorf("it must be a program for this platform, or a script with a #! line (%w)", err)
}

func (c *child) printed(line string) {
	var parts []string
	if !c.greeted {
		parts = handshakeLine.FindStringSubmatch(line)
	}
	if parts == nil {
		c.log.add(line)
		return
	}
	if c.greeted, c.refusal = true, c.judge(parts[1], parts[2], parts[3], parts[4]); c.refusal != nil {
		c.abort()
		return
	}
	fmt.Fprintln(c.toPlugin, parts[0])
}

func (c *child) judge(major, network, address, certificate string) error {
	switch {
	case major != strconv.Itoa(proto.Major):
		return fmt.Errorf("it speaks version %s of the protocol, and this simload speaks version %d; use a release of each that agrees", major, proto.Major)
	case c.plain && (network != "unix" || filepath.Dir(address) != c.sockets):
		return fmt.Errorf("with mtls = false it must listen on a Unix socket in the folder that %s names, not on %q", plugin.EnvUnixSocketDir, address)
	case !c.plain && certificate == "":
		return errors.New("it offers no TLS certificate; if it is meant to serve a plain socket, set mtls = false in required_providers")
	}
	return nil
}

// whyNot words a failure to connect, once the process is gone.
func (c *child) whyNot(err error) error {
	switch state := c.cmd.ProcessState; {
	case state == nil:
		return err
	case c.refusal != nil:
		return c.refusal
	case c.greeted || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it printed no handshake in time, and was killed; a provider must start serving at once")
	default:
		return fmt.Errorf("it ended before its handshake (%s)", state)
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

// ID is empty for a process that never started.
func (c pluginRunner) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c pluginRunner) Name() string                  { return c.cmd.Path }
func (c pluginRunner) Stdout() io.ReadCloser         { return c.handshake }
func (pluginRunner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (pluginRunner) Diagnose(context.Context) string { return "" }

func (pluginRunner) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (pluginRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
