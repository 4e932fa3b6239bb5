package transport

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/rawtcp"
	"github.com/simload/simload/providers/internal/roundrobin"
)

// Dialer makes connections. Its fields must not change once it is in use.
type Dialer struct {
	TCP *roundrobin.Dialer
	TLS *tls.Config
	// Proxy is a host:port, or empty. ProxyAuthorization is a header's value, or empty.
	Proxy, ProxyAuthorization string
	HTTP2                     bool
	MaxConnections            int           // for each Pool; zero is no limit
	IdleTimeout               time.Duration // how long a connection may be idle and still be used; zero is no limit

	lastTLS atomic.Pointer[tls.Config] // what tlsFor has last returned
}

// idleTooLong reports whether a connection has been idle for longer than IdleTimeout.
func (d *Dialer) idleTooLong(idleFor time.Duration) bool {
	return d.IdleTimeout > 0 && idleFor >= d.IdleTimeout
}

// UsesForwardProxy reports whether requests for o are addressed to the proxy, with an absolute URL and the proxy's
// credentials, rather than tunnelled through it.
func (d *Dialer) UsesForwardProxy(o Origin) bool {
	return d.Proxy != "" && o.Scheme == "http" && !d.HTTP2
}

// dialedConn is a connection that is ready for HTTP: any tunnel and TLS handshake are complete.
type dialedConn struct {
	socket *rawtcp.Conn
	stream net.Conn // the socket, or TLS over it; one goroutine may read while another writes
}

// Close closes the socket itself, since closing TLS writes and so may block.
func (c *dialedConn) Close() error { return c.socket.Close() }

// dial connects to an origin. It fails if the call is cancelled, or its send deadline passes, in the meantime.
func (d *Dialer) dial(ctx context.Context, o Origin, t *Stats) (dialedConn, error) {
	began := time.Now()
	tcp, err := d.dialTCP(ctx, o)
	if err != nil {
		return dialedConn{}, err
	}
	socket := rawtcp.New(tcp, sdk.Worker(ctx))
	dialed, connected := dialedConn{socket, socket}, time.Now()
	t.Connect += connected.Sub(began)
	if o.Scheme == "https" {
		dialed.stream, err = d.handshakeTLS(ctx, socket, o.Address)
		if err == nil {
			t.TLS += time.Since(connected)
		}
	}
	if err == nil {
		err = sdk.Ready(ctx)
	}
	if err != nil {
		socket.Close()
	}
	return dialed, err
}

func (d *Dialer) dialTCP(ctx context.Context, o Origin) (*net.TCPConn, error) {
	if d.Proxy == "" {
		socket, err := d.connect(ctx, o.Address)
		return socket, classify(err, o.Address)
	}
	socket, err := d.connect(ctx, d.Proxy)
	if err != nil || d.UsesForwardProxy(o) {
		return socket, classify(err, "the proxy at "+d.Proxy)
	}
	if err := d.tunnel(ctx, socket, o.Address); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// connect disables TCP keep-alive probes, which saves four system calls per connection.
func (d *Dialer) connect(ctx context.Context, address string) (*net.TCPConn, error) {
	return d.TCP.Dial(ctx, net.Dialer{KeepAlive: -1}, address)
}

// tunnel asks the proxy to connect the socket to address, with a CONNECT request.
func (d *Dialer) tunnel(ctx context.Context, socket *net.TCPConn, address string) error {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	request := "CONNECT " + address + " HTTP/1.1\r\nHost: " + address + "\r\n"
	if d.ProxyAuthorization != "" {
		request += "Proxy-Authorization: " + d.ProxyAuthorization + "\r\n"
	}
	if _, err := io.WriteString(socket, request+"\r\n"); err != nil {
		return classify(err, "the proxy at "+d.Proxy)
	}
	answer := responseReader{Reader: bufio.NewReader(oneByteReader{socket})}
	s, err := answer.readHead()
	switch {
	case err != nil:
		return classify(err, "the proxy at "+d.Proxy)
	case s.code == http.StatusProxyAuthRequired:
		return exchange.Errorf("proxy", "the proxy at %s answered 407; check the username and password in proxy", d.Proxy)
	case s.code/100 != 2:
		return exchange.Errorf("proxy", "the proxy at %s answered %d when asked to connect to %s", d.Proxy, s.code, address)
	}
	return nil
}

// oneByteReader keeps a buffer from reading past the proxy's response, since an HTTP/2 server may send first.
type oneByteReader struct{ from io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.from.Read(p[:min(len(p), 1)]) }

// tlsFor returns the configuration for an address. A connection keeps its configuration, so those to one host share it.
func (d *Dialer) tlsFor(address string) *tls.Config {
	host, _, _ := net.SplitHostPort(address)
	name := cmp.Or(d.TLS.ServerName, host)
	if last := d.lastTLS.Load(); last != nil && last.ServerName == name {
		return last
	}
	config := d.TLS.Clone()
	config.ServerName, config.NextProtos = name, []string{"http/1.1"}
	if d.HTTP2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	d.lastTLS.Store(config)
	return config
}

func (d *Dialer) handshakeTLS(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	stream := tls.Client(socket, d.tlsFor(address))
	if err := stream.HandshakeContext(ctx); err != nil {
		return nil, network.ClassifyHandshake(err, address)
	}
	if d.HTTP2 && stream.ConnectionState().NegotiatedProtocol != "h2" {
		return nil, exchange.Errorf("http2", "%s does not offer HTTP/2; set http2 = false", address)
	}
	return stream, nil
}
