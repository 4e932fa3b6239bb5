package epoll

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// closedBit is set in Conn.users by Close.
const closedBit = 1 << 30

// Conn is a TCP connection that waits through a Poller. It is a net.Conn and a syscall.Conn.
type Conn struct {
	poller        *Poller
	fd            int
	local, remote net.Addr
	// users counts the operations in progress, and one more until Close. The last of them closes the descriptor, so none
	// can reach another connection that gets the same number.
	users            atomic.Int32
	reading, writing direction
}

// direction is the reading or the writing side of a Conn.
type direction struct {
	mu       sync.Mutex // held for an operation
	woken    chan struct{}
	deadline atomic.Pointer[time.Time] // nil without one
}

// Adopt moves a connection from Go's poller to p, and closes tcp. After an error, tcp is as it was.
func (p *Poller) Adopt(tcp *net.TCPConn) (*Conn, error) {
	c := &Conn{poller: p, local: tcp.LocalAddr(), remote: tcp.RemoteAddr()}
	c.reading.woken, c.writing.woken = make(chan struct{}, 1), make(chan struct{}, 1)
	c.users.Store(1)
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	var dupErr error
	err := raw.Control(func(fd uintptr) { c.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := cmp.Or(err, dupErr); err != nil {
		return nil, err
	}
	if err := p.add(c); err != nil {
		return nil, errors.Join(err, unix.Close(c.fd))
	}
	tcp.Close()
	return c, nil
}

// Close ends the operations that wait. It does not wait for them.
func (c *Conn) Close() error {
	wasClosed := c.users.Or(closedBit)&closedBit != 0
	if wasClosed {
		return c.opError("close", net.ErrClosed)
	}
	c.reading.wake()
	c.writing.wake()
	c.release()
	return nil
}

func (c *Conn) acquire() (open bool) {
	for users := c.users.Load(); users&closedBit == 0; users = c.users.Load() {
		won := c.users.CompareAndSwap(users, users+1)
		if won {
			return true
		}
	}
	return false
}

func (c *Conn) release() {
	users := c.users.Add(-1)
	if users == closedBit {
		c.poller.remove(c)
	}
}

// repeat calls try until it is done. In between, it waits until the socket may be ready.
func (c *Conn) repeat(op string, d *direction, try func(fd uintptr) (done bool)) error {
	open := c.acquire()
	if !open {
		return c.opError(op, net.ErrClosed)
	}
	defer c.release()
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.woken: // what caused it will be found without a wait
	default:
	}
	for {
		deadline := d.deadline.Load()
		switch {
		case c.users.Load()&closedBit != 0:
			return c.opError(op, net.ErrClosed)
		case deadline != nil && time.Until(*deadline) <= 0:
			return c.opError(op, os.ErrDeadlineExceeded)
		}
		done := try(uintptr(c.fd))
		if done {
			return nil
		}
		d.wait(deadline)
	}
}

func (d *direction) wait(deadline *time.Time) {
	if deadline == nil {
		<-d.woken
		return
	}
	select {
	case <-d.woken:
	case <-time.After(time.Until(*deadline)):
	}
}

func (d *direction) wake() {
	select {
	case d.woken <- struct{}{}:
	default:
	}
}

func (d *direction) setDeadline(t time.Time) {
	if t.IsZero() {
		d.deadline.Store(nil)
	} else {
		d.deadline.Store(new(t))
	}
	d.wake()
}

func (c *Conn) Read(p []byte) (n int, err error) {
	waitErr := c.repeat("read", &c.reading, func(fd uintptr) bool {
		n, err = unix.Read(int(fd), p) // it cannot block, so no signal interrupts it
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, c.opError("read", os.NewSyscallError("read", err))
	case n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return n, nil
}

func (c *Conn) Write(p []byte) (sent int, err error) {
	waitErr := c.repeat("write", &c.writing, func(fd uintptr) bool {
		for err = nil; sent < len(p) && err == nil; {
			var n int
			n, err = unix.SendmsgN(int(fd), p[sent:], nil, nil, unix.MSG_NOSIGNAL)
			sent += n
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr == nil && err != nil {
		return sent, c.opError("write", os.NewSyscallError("write", err))
	}
	return sent, waitErr
}

func (c *Conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.reading.setDeadline(t)
	return nil
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.writing.setDeadline(t)
	return nil
}

// SyscallConn implements syscall.Conn.
func (c *Conn) SyscallConn() (syscall.RawConn, error) { return rawConn{c}, nil }

type rawConn struct{ conn *Conn }

func (r rawConn) Control(use func(fd uintptr)) error {
	open := r.conn.acquire()
	if !open {
		return r.conn.opError("raw-control", net.ErrClosed)
	}
	defer r.conn.release()
	use(uintptr(r.conn.fd))
	return nil
}

func (r rawConn) Read(try func(fd uintptr) bool) error {
	return r.conn.repeat("raw-read", &r.conn.reading, try)
}

func (r rawConn) Write(try func(fd uintptr) bool) error {
	return r.conn.repeat("raw-write", &r.conn.writing, try)
}
