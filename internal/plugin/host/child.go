package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-plugin"

	"github.com/simload/simload/internal/plugin/wire"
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

	control *net.UnixConn // the control socket, or nil on Windows
	// sockets are simload's ends of what the process inherits, and variables tell it the descriptors of its own ends.
	sockets   []io.Closer
	variables []string

	// The two ends of the pipe that passes the handshake line on to hashicorp/go-plugin.
	handshakeReader *io.PipeReader
	handshakeWriter *io.PipeWriter
	exited          chan struct{} // closed when the process is gone and its output has been read

	// These may be read only after exited is closed.
	gotHandshake bool
	handshakeErr error
}

// inherit returns a connection whose other end the process will inherit. variable will hold that end's descriptor.
func (c *child) inherit(variable string) (*net.UnixConn, error) {
	ours, theirs, err := wire.NewInheritable()
	if err != nil {
		return nil, err
	}
	const firstExtraFile = 3
	c.variables = append(c.variables, fmt.Sprintf("%s=%d", variable, firstExtraFile+len(c.cmd.ExtraFiles)))
	c.cmd.ExtraFiles, c.sockets = append(c.cmd.ExtraFiles, theirs), append(c.sockets, ours)
	return ours, nil
}

// closeSockets closes both ends of each connection that inherit has made. Some may be closed already.
func (c *child) closeSockets() {
	c.closeInherited()
	for _, socket := range c.sockets {
		_ = socket.Close()
	}
}

func (c *child) closeInherited() {
	for _, file := range c.cmd.ExtraFiles {
		_ = file.Close()
	}
}

// start runs the process with an environment, and reads its output until it exits.
func (c *child) start(environment []string) error {
	defer c.closeInherited()
	c.cmd.Env = slices.Concat(environment, c.variables)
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

// pluginRunner adapts a child to go-plugin's Runner interface. The default runner is not used because it treats the
// first line of output as the handshake, whatever that line is.
type pluginRunner struct {
	*child
	environment []string
}

func (c pluginRunner) Start(context.Context) error { return c.start(c.environment) }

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
