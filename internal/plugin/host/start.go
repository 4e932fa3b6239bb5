// Package host starts provider processes, sends them calls and supervises them until they exit.
package host

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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
	// SocketDir is the parent folder for the provider's socket. If it is empty or too long, a temporary folder is used.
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
	err = p.connect(ctx)
	inTime := stopAbort()
	if !inTime {
		err = ctx.Err()
	}
	if err != nil {
		p.abort()
		p.client.Kill()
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
	return &Process{
		child:       c,
		began:       time.Now(),
		client:      plugin.NewClient(c.pluginConfig(socketParent(o.SocketDir))),
		name:        o.Name,
		shared:      newMultiplexer(),
		streams:     map[int]*Stream{},
		stopping:    make(chan struct{}),
		streamEnded: make(chan struct{}),
		done:        make(chan struct{}),
	}, nil
}

func (c *child) pluginConfig(socketParent string) *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig: wire.Handshake,
		Plugins:         wire.Plugins(nil),
		RunnerFunc: func(_ hclog.Logger, prepared *exec.Cmd, sockets string) (runner.Runner, error) {
			c.cmd.Env, c.socketDir = prepared.Env, sockets
			return pluginRunner{c}, nil
		},
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: socketParent},
		AutoMTLS:         !c.noTLS,
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  append(wire.DialOptions(), grpc.WithUnaryInterceptor(withTimeout)),
		StartTimeout:     2 * startTimeout, // so that our own timeout fires first
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       &lineWriter{onLine: c.log.add},
		SyncStderr:       &lineWriter{onLine: c.log.add},
	}
}

func withTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}

func (p *Process) connect(ctx context.Context) error {
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	dispensed, err := protocol.Dispense(wire.PluginName)
	if err != nil {
		return err
	}
	conn := dispensed.(*grpc.ClientConn)
	p.rpc, p.health = proto.NewProviderClient(conn), grpc_health_v1.NewHealthClient(conn)
	protoSchema, err := p.rpc.GetSchema(ctx, &proto.Empty{})
	if err != nil {
		return err
	}
	if name := protoSchema.GetName(); name != p.name {
		return fmt.Errorf("it calls itself %q; require it under that name, or point to another program", name)
	}
	p.schema, err = providerFromProto(protoSchema)
	return err
}

// Binary is the program of an external provider. The zero value means simload itself, for a built-in provider.
type Binary struct {
	Path     string // absolute
	Checksum string // verified each time that the program is started
	NoTLS    bool   // the provider serves a Unix socket without TLS
}

// Checksum returns the SHA-256 of a file, in hexadecimal.
func Checksum(path string) (string, error) {
	// Reading a pipe or a device might never end.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// Verify returns an error unless the file has the expected checksum.
func (b Binary) Verify() error {
	sum, err := Checksum(b.Path)
	if err == nil && sum != b.Checksum {
		return fmt.Errorf("%s has changed: its checksum is %.12s, not %.12s", b.Path, sum, b.Checksum)
	}
	return err
}

// command returns the program and arguments that serve a provider.
func (b Binary) command(name string) (string, []string, error) {
	if b.Path != "" {
		return b.Path, nil, b.Verify()
	}
	self, err := os.Executable()
	return self, []string{ServeCommand, name}, err
}
