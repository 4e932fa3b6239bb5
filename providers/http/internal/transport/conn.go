package transport

import (
	"bufio"
	"sync"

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
	c := &conn{link: l}
	c.wake()
	c.header.SetNoDefaultContentType(true)
	c.header.DisableNormalizing()
	return c
}

// readers are lent to connections while they are in use, so that an idle one is small.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBufferBytes) }}

func (c *conn) wake() {
	if c.reader == nil {
		c.reader, _ = readers.Get().(*bufio.Reader)
		c.reader.Reset(c.stream)
	}
}

// rest follows an exchange that left nothing to read.
func (c *conn) rest() {
	if c.reader.Size() == readBufferBytes { // else it has grown, and may hold bytes of the one inside
		c.reader.Reset(nil)
		readers.Put(c.reader)
		c.reader = nil
	}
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
