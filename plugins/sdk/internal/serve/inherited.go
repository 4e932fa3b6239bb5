package serve

import (
	"net"
	"os"
	"os/signal"
	"sync"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// serveInherited serves gRPC on the connection that a built-in provider inherits, until that ends. Nobody else can
// reach the connection, so it needs neither go-plugin's handshake nor TLS.
func (s *Server) serveInherited(conn net.Conn) {
	signal.Ignore(os.Interrupt)
	os.Stdout = os.Stderr
	g, checks := grpc.NewServer(wire.ServerOptions()...), health.NewServer()
	checks.SetServingStatus(plugin.GRPCServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(g, checks)
	proto.RegisterProviderServer(g, s)
	_ = g.Serve(&onlyConn{Conn: conn, closed: make(chan struct{})}) // it always ends with net.ErrClosed
}

// onlyConn is a connection, and also a listener that accepts it and ends with it.
type onlyConn struct {
	net.Conn
	accepted  bool
	closeOnce sync.Once
	closed    chan struct{}
}

func (c *onlyConn) Accept() (net.Conn, error) {
	if c.accepted {
		<-c.closed
		return nil, net.ErrClosed
	}
	c.accepted = true
	return c, nil
}

func (c *onlyConn) Addr() net.Addr { return c.LocalAddr() }

func (c *onlyConn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
