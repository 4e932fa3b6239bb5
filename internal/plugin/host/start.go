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
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// ServeCommand is the hidden command that serves a built-in provider,
// as in `simload serve-provider http`.
const ServeCommand = "serve-provider"

const (
	startTimeout = 20 * time.Second
	// answerTimeout bounds every request but the stream of calls.
	answerTimeout = time.Minute
	// maxSocketDir keeps a socket's path within the 104 bytes of macOS, after
	// the names of its folder and file.
	maxSocketDir = 64
)

// Options say which provider to start.
type Options struct {
	// Name is what the provider must call itself, such as "http".
	Name string
	// Binary is zero for a built-in provider.
	Binary Binary
	// SocketDir is where the provider's socket lives until it is connected.
	// If it is empty or too long for a socket, a temporary folder is used.
	SocketDir string
	// Log, if set, receives what the provider prints at the level of SIMLOAD_LOG or above.
	Log io.Writer
}

// Start runs a provider in a process group of its own, and fetches
// its schema. The process outlives ctx; the caller must Close it.
func Start(ctx context.Context, o Options) (*Process, error) {
	p, err := start(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("starting provider %q: %w", o.Name, err)
	}
	return p, nil
}

func start(ctx context.Context, o Options) (*Process, error) {
	p, err := newProcess(o)
	if err != nil {
		return nil, err
	}
	// The one connection needs no file once it is made, and this way a kill -9 leaves none.
	defer func() { _ = os.RemoveAll(p.sockets) }()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, p.abort)
	err = p.connect(ctx)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		p.abort()
		p.client.Kill()
		return nil, p.log.explain(p.whyNot(err))
	}
	go p.supervise()
	go p.watchHealth()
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

func newProcess(o Options) (*Process, error) {
	log, err := newLog(o)
	if err != nil {
		return nil, err
	}
	program, args, err := o.Binary.command(o.Name)
	if err != nil {
		return nil, err
	}
	life, abort := context.WithCancel(context.Background())
	c := &child{cmd: exec.CommandContext(life, program, args...), abort: abort, log: log, plain: o.Binary.NoTLS, exited: make(chan struct{})}
	isolate(c.cmd)
	return &Process{
		child:    c,
		began:    time.Now(),
		client:   plugin.NewClient(c.pluginConfig(socketParent(o.SocketDir))),
		name:     o.Name,
		out:      wire.NewOutbox(),
		stopping: make(chan struct{}),
		received: make(chan struct{}),
		done:     make(chan struct{}),
	}, nil
}

func (c *child) pluginConfig(socketParent string) *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  proto.Major,
			MagicCookieKey:   proto.CookieKey,
			MagicCookieValue: proto.CookieValue,
		},
		Plugins: plugin.PluginSet{"provider": &connector{}},
		RunnerFunc: func(_ hclog.Logger, wanted *exec.Cmd, sockets string) (runner.Runner, error) {
			c.cmd.Env, c.sockets = wanted.Env, sockets
			return pluginRunner{c}, nil
		},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketParent},
		AutoMTLS:         !c.plain,
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  append(wire.DialOptions(), grpc.WithUnaryInterceptor(withTimeout)),
		StartTimeout:     2 * startTimeout, // so that ours comes first
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       &lineWriter{take: c.log.add},
		SyncStderr:       &lineWriter{take: c.log.add},
	}
}

func withTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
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
	if name := described.GetName(); name != p.name {
		return fmt.Errorf("it calls itself %q; require it under that name, or point to another program", name)
	}
	p.schema, err = providerFrom(described)
	return err
}

type connection struct {
	rpc    proto.ProviderClient
	health grpc_health_v1.HealthClient
}

// connector is the form in which go-plugin hands over its connection.
type connector struct{ plugin.NetRPCUnsupportedPlugin }

func (*connector) GRPCServer(*plugin.GRPCBroker, *grpc.Server) error { return errors.ErrUnsupported }

func (*connector) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return connection{proto.NewProviderClient(conn), grpc_health_v1.NewHealthClient(conn)}, nil
}
