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

// flushTimeout is how long the process waits for its last replies to be sent, unless simload requests a shutdown first.
const flushTimeout = 500 * time.Millisecond

var errOrphaned = errors.New("simload is gone")

// Main serves a provider to the parent process. It returns when this process should exit.
func Main(d *Definition) error {
	gctune.Tune()
	s, err := NewServer(d)
	if err != nil {
		return err
	}
	if os.Getenv(proto.CookieKey) != proto.CookieValue {
		return fmt.Errorf("this is the simload provider %q, which simload starts by itself; name it in required_providers, "+
			"and run `simload init`", d.schema.Name)
	}
	orphaned := watchParent()
	// If the parent died before the watch began, the handshake pipe has no reader.
	if stdoutHasNoReader() {
		return errOrphaned
	}
	if err := divertStdout(); err != nil {
		return fmt.Errorf("diverting standard output: %w", err)
	}
	if conn := wire.Inherited(wire.ControlVariable); conn != nil {
		control := wire.Control{UnixConn: conn}
		if control.Greet() != nil {
			return errOrphaned
		}
		go s.serveControl(control)
	}
	shutDown := make(chan struct{})
	go func() {
		defer close(shutDown)
		if conn := wire.Inherited(wire.GRPCVariable); conn != nil {
			s.serveInherited(conn)
		} else {
			plugin.Serve(s.pluginConfig())
		}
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
			case <-time.After(flushTimeout):
			}
		}
	}
	return err
}

// pluginConfig returns go-plugin's configuration. Note that go-plugin makes every plugin ignore SIGINT.
func (s *Server) pluginConfig() *plugin.ServeConfig {
	return &plugin.ServeConfig{
		HandshakeConfig: wire.Handshake,
		Plugins:         wire.Plugins(s),
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(slices.Concat(options, wire.ServerOptions(), []grpc.ServerOption{restoreOutput()})...)
		},
	}
}

// restoreOutput points os.Stdout and os.Stderr back at the real standard error at the first request, by when go-plugin
// has replaced them. go-plugin would relay them over gRPC, which loses what a provider prints just before it dies.
func restoreOutput() grpc.ServerOption {
	stderr := os.Stderr
	restore := sync.OnceFunc(func() { os.Stdout, os.Stderr = stderr, stderr })
	return grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) {
		restore()
		return ctx, nil
	})
}
