package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/valyala/fasthttp"

	"github.com/simload/simload/plugins/sdk"
)

// readBufferBytes is a connection's buffer until larger headers come.
const readBufferBytes = 4 << 10

// conn is a connection that carries one exchange at a time.
type conn struct {
	socket *net.TCPConn
	stream net.Conn // the socket, or TLS over it
	reader *bufio.Reader
	header fasthttp.ResponseHeader
	used   bool
	prober
}

func dial(ctx context.Context, address string, config *tls.Config) (*conn, error) {
	// Without keep-alive probes a connection takes four fewer system calls.
	dialer := net.Dialer{KeepAlive: -1}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, classify(err, address)
	}
	c := &conn{socket: socket.(*net.TCPConn), stream: socket}
	if config != nil {
		secure := tls.Client(socket, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			socket.Close()
			return nil, sdk.Kind(fmt.Errorf("no TLS connection with %s: %w", address, cause(err)), "tls")
		}
		c.stream = secure
	}
	c.reader = bufio.NewReaderSize(c.stream, readBufferBytes)
	c.header.SetNoDefaultContentType(true)
	c.header.DisableNormalizing()
	return c, nil
}

// Close closes the socket itself, since closing TLS writes and so may block.
func (c *conn) Close() error { return c.socket.Close() }

// send writes a request. It returns errStale, having written nothing, if the
// server has closed the connection or spoken on it since the last response.
func (c *conn) send(request []byte) error {
	if c.used {
		return c.sendIfQuiet(request)
	}
	c.used = true
	_, err := c.stream.Write(request)
	return err
}
