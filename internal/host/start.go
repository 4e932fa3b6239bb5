// Package host starts provider processes, calls them, and watches them end.
package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/simload/simload/internal/wire"
	"github.com/simload/simload/plugins/proto"
)

// ServeCommand is the hidden command that serves a built-in provider,
// as in `simload serve-provider http`.
const ServeCommand = "serve-provider"

const (
	startTimeout = 20 * time.Second
	// maxSocketDir keeps a socket's path within the 104 bytes of macOS, after
	// the names of its folder and file.
	maxSocketDir = 70
)

// Options say which provider to start.
type Options struct {
	// Name is that of a built-in provider, such as "http".
	Name string
	// SocketDir is where the provider's socket lives until it is connected.
	// If it is empty or too long for a socket, a temporary folder is used.
	SocketDir string
	// Log, if set, receives what the provider prints.
	Log io.Writer
}

// Start runs a built-in provider in a process group of its own, and fetches
// its schema. The process outlives ctx; the caller must Close it.
func Start(ctx context.Context, o Options) (*Process, error) {
	p, err := start(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("starting provider %q: %w", o.Name, err)
	}
	return p, nil
}

func start(ctx context.Context, o Options) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(socketParent(o.SocketDir), "sl")
	if err != nil {
		return nil, err
	}
	// The one connection needs no file once it is made, and this way a kill -9 leaves none.
	defer func() { _ = os.RemoveAll(dir) }()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	life, abort := context.WithCancel(context.Background())
	keep := context.AfterFunc(ctx, abort)

	cmd := exec.CommandContext(life, self, ServeCommand, o.Name)
	cmd.Env = append(os.Environ(), plugin.EnvUnixSocketDir+"="+dir)
	isolate(cmd)
	p := newProcess(o, cmd, abort)
	err = p.connect(ctx)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		abort()
		p.client.Kill()
		return nil, p.log.explain(err)
	}
	go p.supervise()
	return p, nil
}

func socketParent(preferred string) string {
	for _, dir := range []string{preferred, os.TempDir()} {
		if dir != "" && len(dir) <= maxSocketDir {
			return dir
		}
	}
	return shortTempDir
}

func newProcess(o Options, cmd *exec.Cmd, abort func()) *Process {
	p := &Process{
		name:     o.Name,
		cmd:      cmd,
		abort:    abort,
		log:      &logTail{forward: o.Log},
		out:      wire.NewOutbox(),
		stopping: make(chan struct{}),
		received: make(chan struct{}),
		done:     make(chan struct{}),
	}
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  proto.Major,
			MagicCookieKey:   proto.CookieKey,
			MagicCookieValue: proto.CookieValue,
		},
		Plugins:          plugin.PluginSet{"provider": &connector{}},
		Cmd:              cmd,
		SkipHostEnv:      true,
		AutoMTLS:         true,
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  wire.DialOptions(),
		StartTimeout:     startTimeout,
		Logger:           hclog.NewNullLogger(),
		Stderr:           p.log,
		SyncStdout:       p.log,
		SyncStderr:       p.log,
	})
	return p
}

func (p *Process) connect(ctx context.Context) error {
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	dispensed, err := protocol.Dispense("provider")
	if err != nil {
		return err
	}
	p.connection = dispensed.(connection)
	described, err := p.rpc.GetSchema(ctx, &proto.Empty{})
	if err != nil {
		return err
	}
	p.schema, err = providerFrom(described)
	return err
}

type connection struct {
	rpc    proto.ProviderClient
	exited <-chan struct{}
}

// connector is the form in which go-plugin hands over its connection.
type connector struct{ plugin.NetRPCUnsupportedPlugin }

func (*connector) GRPCServer(*plugin.GRPCBroker, *grpc.Server) error { return errors.ErrUnsupported }

func (*connector) GRPCClient(alive context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return connection{proto.NewProviderClient(conn), alive.Done()}, nil
}
