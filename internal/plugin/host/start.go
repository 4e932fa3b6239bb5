// Package host starts provider processes, sends them calls and supervises them until they exit.
package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// ServeCommand is the hidden command that serves a built-in provider, as in `simload serve-provider http`.
const ServeCommand = "serve-provider"

const (
	startTimeout = 20 * time.Second
	// requestTimeout bounds every request except the stream of calls.
	requestTimeout = time.Minute
	// maxSocketDir is the longest parent folder that keeps a socket's whole path within macOS's limit of 104 bytes.
	maxSocketDir = 64
)

// Options say which provider to start.
type Options struct {
	Name   string // what the provider must call itself, such as "http"
	Binary Binary // zero for a built-in provider
	// SocketDir is the parent folder for the socket of a provider that listens. If it is empty or too long, a temporary
	// folder is used.
	SocketDir string
	// Log, if set, receives what the provider prints at the level of SIMLOAD_LOG or above.
	Log io.Writer
}

// Start runs a provider in its own process group and fetches its schema. The process outlives ctx, until Close.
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
	// The socket file is not needed once connected. Removing it now means that a kill -9 leaves nothing behind.
	defer func() { _ = os.RemoveAll(p.socketDir) }()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	stopAbort := context.AfterFunc(ctx, p.abort)
	err = p.connect(ctx, o)
	inTime := stopAbort()
	if !inTime {
		err = ctx.Err()
	}
	if err != nil {
		p.abort()
		p.shutDown()
		p.closeSockets()
		return nil, p.log.annotate(p.startError(err))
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
	path, args, err := o.Binary.command(o.Name)
	if err != nil {
		return nil, err
	}
	lifetime, abort := context.WithCancel(context.Background())
	c := &child{
		cmd: exec.CommandContext(lifetime, path, args...), abort: abort, log: log, noTLS: o.Binary.NoTLS,
		exited: make(chan struct{}),
	}
	isolate(c.cmd)
	p := &Process{
		child: c, name: o.Name, shutDown: func() {}, streams: map[int]*Stream{},
		stopping: make(chan struct{}), linkEnded: make(chan struct{}), done: make(chan struct{}),
	}
	p.lastPing.mark()
	return p, nil
}

func (p *Process) connect(ctx context.Context, o Options) (err error) {
	p.control, err = p.inherit(wire.ControlVariable)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	var conn *grpc.ClientConn
	if o.Binary.Path == "" && p.control != nil {
		conn, err = p.startBuiltIn()
	} else {
		conn, err = p.startPlugin(socketParent(o.SocketDir))
	}
	if err != nil {
		return err
	}
	p.rpc, p.health = proto.NewProviderClient(conn), grpc_health_v1.NewHealthClient(conn)
	protoSchema, err := p.rpc.GetSchema(ctx, &proto.Empty{})
	if err != nil {
		return err
	}
	if name := protoSchema.GetName(); name != p.name {
		return fmt.Errorf("it calls itself %q; require it under that name, or point to another program", name)
	}
	p.takesPipes = p.control != nil && wire.Control{UnixConn: p.control}.Greeted()
	p.schema, err = providerFromProto(protoSchema)
	return err
}

// startBuiltIn starts simload itself with a connection to inherit. Nobody else can reach that connection, so the
// folder, the handshake and the keys of go-plugin are not needed.
func (p *Process) startBuiltIn() (*grpc.ClientConn, error) {
	ours, err := p.inherit(wire.GRPCVariable)
	if err != nil {
		return nil, err
	}
	if err := p.start(append(os.Environ(), proto.CookieKey+"="+proto.CookieValue)); err != nil {
		return nil, err
	}
	var dialled atomic.Bool
	dial := func(context.Context, string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return ours, nil
	}
	p.shutDown = func() {
		_ = ours.Close()
		<-p.exited
	}
	conn, err := grpc.NewClient("passthrough:provider", append(dialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial), grpc.WithIdleTimeout(0))...)
	if err == nil {
		p.sockets = append(p.sockets, conn)
	}
	return conn, err
}

// startPlugin starts a provider that listens, and prints go-plugin's handshake.
func (p *Process) startPlugin(socketParent string) (*grpc.ClientConn, error) {
	client := plugin.NewClient(p.pluginConfig(socketParent))
	p.shutDown = client.Kill
	protocol, err := client.Client()
	if err != nil {
		return nil, err
	}
	dispensed, err := protocol.Dispense(wire.PluginName)
	if err != nil {
		return nil, err
	}
	return dispensed.(*grpc.ClientConn), nil
}

func (c *child) pluginConfig(socketParent string) *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig: wire.Handshake,
		Plugins:         wire.Plugins(nil),
		RunnerFunc: func(_ hclog.Logger, prepared *exec.Cmd, sockets string) (runner.Runner, error) {
			c.socketDir = sockets
			return pluginRunner{c, prepared.Env}, nil
		},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketParent},
		AutoMTLS:         !c.noTLS,
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  dialOptions(),
		StartTimeout:     2 * startTimeout, // so that our own timeout fires first
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       &lineWriter{onLine: c.log.add},
		SyncStderr:       &lineWriter{onLine: c.log.add},
	}
}

func dialOptions() []grpc.DialOption {
	return append(wire.DialOptions(), grpc.WithUnaryInterceptor(withTimeout))
}

func withTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}
