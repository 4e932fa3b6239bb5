package transport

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

// socket is a TCP connection.
type socket struct {
	*net.TCPConn
	lastSent time.Time
}

func newSocket(tcp *net.TCPConn) *socket { return &socket{TCPConn: tcp} }

// isQuiet reports whether the connection is open and has nothing to read. It is called before each request is sent.
func (s *socket) isQuiet() bool {
	now := time.Now()
	recent := now.Sub(s.lastSent) <= probeAfter
	s.lastSent = now
	if recent {
		return true
	}
	_ = s.SetReadDeadline(now.Add(probeFor))
	_, err := s.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded) && s.SetReadDeadline(time.Time{}) == nil
}

// holdWrites reports that writes cannot be held until the next Read, as they are on Unix.
func (*socket) holdWrites(*[]byte) bool { return false }

func (*socket) endHold() error { return nil }
