package transport

import (
	"errors"
	"net"
	"os"
	"time"
)

// newStream returns the cheapest way to read and write a socket.
func newStream(socket *net.TCPConn) net.Conn { return socket }

// A probe is a read that checks whether the server has closed a connection. On Windows it has to wait for probeFor, so
// only connections that have been idle for probeAfter are probed.
const (
	probeAfter = 100 * time.Millisecond
	probeFor   = 100 * time.Microsecond
)

type prober struct{ lastSent time.Time }

func (c *conn) sendIfQuiet(request []byte) error {
	now := time.Now()
	if now.Sub(c.lastSent) > probeAfter {
		_ = c.socket.SetReadDeadline(now.Add(probeFor))
		_, err := c.socket.Read(make([]byte, 1))
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.socket.SetReadDeadline(time.Time{}) != nil {
			return errStale
		}
	}
	c.lastSent = now
	return c.write(request)
}
