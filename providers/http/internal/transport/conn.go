package transport

import (
	"bufio"

	"github.com/valyala/fasthttp"
)

// readBufferBytes is a connection's buffer until larger headers come.
const readBufferBytes = 4 << 10

// conn is an HTTP/1.1 connection, which carries one exchange at a time.
type conn struct {
	link
	reader *bufio.Reader
	header fasthttp.ResponseHeader
	used   bool
	prober
}

func newConn(l link) *conn {
	c := &conn{link: l, reader: bufio.NewReaderSize(l.stream, readBufferBytes)}
	c.header.SetNoDefaultContentType(true)
	c.header.DisableNormalizing()
	return c
}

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
