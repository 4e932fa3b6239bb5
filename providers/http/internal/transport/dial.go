package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
)

// Dialer makes connections. Its fields must not change once it is in use.
type Dialer struct {
	Names *network.Names
	TLS   *tls.Config
	// Proxy is a host:port, or empty. ProxyAuthorization is a header's value, or empty.
	Proxy, ProxyAuthorization string
	HTTP2                     bool
	// MaxConnections is for each pool. Zero is no limit.
	MaxConnections int
	// IdleTimeout is how long a connection may be idle and still be used. Zero is no limit.
	IdleTimeout time.Duration
}

// outlasted reports whether a connection has been idle for longer than the settings allow.
func (d *Dialer) outlasted(idled time.Duration) bool {
	return d.IdleTimeout > 0 && idled >= d.IdleTimeout
}

// Relays reports whether requests for o are addressed to the proxy, with a
// whole URL and its credentials, rather than tunnelled through it.
func (d *Dialer) Relays(o Origin) bool { return d.Proxy != "" && o.Scheme == "http" && !d.HTTP2 }

// link is a connection that is ready for HTTP.
type link struct {
	socket *net.TCPConn
	stream net.Conn // the socket, or TLS over it
}

// Close closes the socket itself, since closing TLS writes and so may block.
func (l *link) Close() error { return l.socket.Close() }

// dial returns a link only if the call may still be sent.
func (d *Dialer) dial(ctx context.Context, o Origin, t *Timings) (link, error) {
	began := time.Now()
	socket, err := d.reach(ctx, o)
	if err != nil {
		return link{}, err
	}
	l, connected := link{socket, socket}, time.Now()
	t.Connect += connected.Sub(began)
	if o.Scheme == "https" {
		if l.stream, err = d.secure(ctx, socket, o.Address); err == nil {
			t.TLS += time.Since(connected)
		}
	}
	if err == nil {
		err = sdk.Ready(ctx)
	}
	if err != nil {
		socket.Close()
	}
	return l, err
}

func (d *Dialer) reach(ctx context.Context, o Origin) (*net.TCPConn, error) {
	if d.Proxy == "" {
		socket, err := d.connect(ctx, o.Address)
		return socket, classify(err, o.Address)
	}
	socket, err := d.connect(ctx, d.Proxy)
	if err != nil || d.Relays(o) {
		return socket, classify(err, "the proxy at "+d.Proxy)
	}
	if err := d.tunnel(ctx, socket, o.Address); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// connect sends no keep-alive probes, which spares a connection four system calls.
func (d *Dialer) connect(ctx context.Context, address string) (*net.TCPConn, error) {
	return d.Names.Dial(ctx, net.Dialer{KeepAlive: -1}, address)
}

// tunnel has the proxy connect the socket to address.
func (d *Dialer) tunnel(ctx context.Context, socket *net.TCPConn, address string) error {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	request := "CONNECT " + address + " HTTP/1.1\r\nHost: " + address + "\r\n"
	if d.ProxyAuthorization != "" {
		request += "Proxy-Authorization: " + d.ProxyAuthorization + "\r\n"
	}
	if _, err := io.WriteString(socket, request+"\r\n"); err != nil {
		return classify(err, "the proxy at "+d.Proxy)
	}
	answer := input{Reader: bufio.NewReader(oneByte{socket})}
	s, err := answer.readHead()
	switch {
	case err != nil:
		return classify(err, "the proxy at "+d.Proxy)
	case s.code == http.StatusProxyAuthRequired:
		return sdk.Kind(fmt.Errorf("the proxy at %s answered 407; check the username and password in proxy", d.Proxy), "proxy")
	case s.code/100 != 2:
		return sdk.Kind(fmt.Errorf("the proxy at %s answered %d when asked to connect to %s", d.Proxy, s.code, address), "proxy")
	}
	return nil
}

// oneByte keeps a buffer from reading past the proxy's answer: an HTTP/2 server may speak first.
type oneByte struct{ from io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.from.Read(p[:min(len(p), 1)]) }

func (d *Dialer) secure(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	config := d.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	if config.NextProtos = []string{"http/1.1"}; d.HTTP2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	stream := tls.Client(socket, config)
	if err := stream.HandshakeContext(ctx); err != nil {
		return nil, network.HandshakeFailure(err, address)
	}
	if d.HTTP2 && stream.ConnectionState().NegotiatedProtocol != "h2" {
		return nil, sdk.Kind(fmt.Errorf("%s does not offer HTTP/2; set http2 = false", address), "http2")
	}
	return stream, nil
}
