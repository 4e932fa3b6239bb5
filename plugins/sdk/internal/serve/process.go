package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"

	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// linger is how long the last replies get to leave, if the engine does not
// confirm them by asking for a shutdown.
const linger = 500 * time.Millisecond

var errOrphaned = errors.New("simload is gone")

// Process serves a provider to the process that started this one. It returns
// when this process should exit.
func Process(d *Definition) error {
	gctune.Tune()
	s, err := NewServer(d)
	if err != nil {
		return err
	}
	if os.Getenv(proto.CookieKey) != proto.CookieValue {
		return fmt.Errorf("this is the simload provider %q, which simload starts by itself; name it in required_providers, and run `simload init`", d.schema.Name)
	}
	orphaned := watchParent()
	// A parent that died before the watch began shows in the pipe for the handshake.
	if stdoutUnread() {
		return errOrphaned
	}
	if err := divertStdout(); err != nil {
		return fmt.Errorf("diverting standard output: %w", err)
	}
	shutDown := make(chan struct{})
	go func() {
		defer close(shutDown)
		plugin.Serve(s.pluginConfig())
	}()
	select {
	case <-shutDown:
		s.halt()
	case <-orphaned:
		return errOrphaned
	case err = <-s.ended:
		if err == nil {
			select {
			case <-shutDown:
			case <-time.After(linger):
			}
		}
	}
	return err
}

// pluginConfig also has SIGINT ignored: go-plugin does so for every plugin.
func (s *Server) pluginConfig() *plugin.ServeConfig {
	return &plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  proto.Major,
			MagicCookieKey:   proto.CookieKey,
			MagicCookieValue: proto.CookieValue,
		},
		Plugins: plugin.PluginSet{"provider": &registrar{server: s}},
		Logger:  hclog.New(&hclog.LoggerOptions{Level: hclog.Error}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(slices.Concat(options, wire.ServerOptions(), []grpc.ServerOption{keepOutput()})...)
		},
	}
}

// keepOutput points standard output and error at the real standard error again,
// once go-plugin has replaced them. It would relay them over gRPC, which loses
// what a provider prints just before it dies.
func keepOutput() grpc.ServerOption {
	stderr := os.Stderr
	restore := sync.OnceFunc(func() { os.Stdout, os.Stderr = stderr, stderr })
	return grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) {
		restore()
		return ctx, nil
	})
}

// registrar is the form in which go-plugin takes a server.
type registrar struct {
	plugin.NetRPCUnsupportedPlugin
	server *Server
}

func (r *registrar) GRPCServer(_ *plugin.GRPCBroker, g *grpc.Server) error {
	proto.RegisterProviderServer(g, r.server)
	return nil
}

func (*registrar) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}
