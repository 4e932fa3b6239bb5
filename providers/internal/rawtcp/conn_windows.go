package rawtcp

import (
	"errors"
	"net"
	"os"
	"time"
)

// A probe is a read that checks whether the server has closed a connection. On Windows it has to wait for probeFor, so
// only connections that have been idle for probeAfter are probed.
const (
	probeAfter = 100 * time.Millisecond
	probeFor   = 100 * time.Microsecond
)

// Conn is a TCP connection.
type Conn struct {
	*net.TCPConn
	lastSent time.Time
}

// New takes over a worker's connection.
func New(tcp *net.TCPConn, _ int) *Conn { return &Conn{TCPConn: tcp} }

// IsQuiet reports whether the connection is open and has nothing to read. It is called before each request is sent.
func (c *Conn) IsQuiet() bool {
	now := time.Now()
	recent := now.Sub(c.lastSent) <= probeAfter
	c.lastSent = now
	if recent {
		return true
	}
	_ = c.SetReadDeadline(now.Add(probeFor))
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Time{}) == nil
}

// HoldWrites reports that writes cannot be held until the next Read, as they are on Unix.
func (*Conn) HoldWrites(*[]byte) bool { return false }

// EndHold returns nil, since no write is held.
func (*Conn) EndHold() error { return nil }
