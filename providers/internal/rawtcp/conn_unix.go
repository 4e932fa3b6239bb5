//go:build unix

package rawtcp

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// maxRawReads bounds the raw reads in a row that find data. Further reads are ordinary system calls, which wake the
// runtime's monitor thread. Only that thread can preempt a goroutine whose download never has to wait.
const maxRawReads = 8

// maxRawWriteBytes bounds a raw write, during which the thread can run no other goroutine.
const maxRawWriteBytes = 64 << 10

// Conn is a TCP connection that is read and written with as few and as cheap system calls as possible. One goroutine
// may read while another writes.
type Conn struct {
	socket
	raw              syscall.RawConn
	reading, writing transfer
	readsWithData    int // since the last read that found nothing

	held    *[]byte // what was written since HoldWrites; nil once a Read has taken it
	heldErr error   // the outcome of sending it
}

type socket interface {
	net.Conn
	syscall.Conn
}

// transfer is the state of a read or a write. It is part of Conn, so that neither allocates.
type transfer struct {
	callback func(fd uintptr) (done bool)
	buffer   []byte
	n        int
	errno    syscall.Errno
}

// New takes over a worker's connection, which must not be used directly afterwards.
func New(tcp *net.TCPConn, worker int) *Conn {
	c := &Conn{socket: forWorker(tcp, worker)}
	c.raw, _ = c.SyscallConn() // it fails only for a nil connection
	c.reading.callback, c.writing.callback = c.tryRead, c.tryWrite
	return c
}

// IsQuiet reports whether the connection is open and has nothing to read. If not, it may consume a byte.
func (c *Conn) IsQuiet() (quiet bool) {
	err := c.raw.Control(func(fd uintptr) { quiet = hasNothingToRead(fd) })
	return err == nil && quiet
}

func hasNothingToRead(fd uintptr) bool {
	var scratch [1]byte
	_, errno := rawRecv(fd, scratch[:])
	return errno == syscall.EAGAIN
}

// HoldWrites collects what is written in buffer. The next Read sends that if the connection is quiet, and then waits
// for the response. This saves a system call: a Read must try the socket before it waits, and here that try comes
// before the write, where it also does the work of IsQuiet. It reports whether this system can hold writes.
func (c *Conn) HoldWrites(buffer *[]byte) bool {
	*buffer = (*buffer)[:0]
	c.held, c.heldErr = buffer, ErrNotQuiet
	return true
}

// EndHold returns the outcome of sending the held writes. It is ErrNotQuiet if nothing was sent, and the socket must
// then be closed. Without HoldWrites it returns nil.
func (c *Conn) EndHold() error {
	err := c.heldErr
	c.heldErr = nil
	return err
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t := &c.reading
	t.buffer = p
	err := c.raw.Read(t.callback)
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, c.opError("read", t.errno)
	case t.n == 0:
		return 0, io.EOF
	}
	return t.n, nil
}

// tryRead is the callback of RawConn.Read. If it returns false, it is called again when the socket is readable.
func (c *Conn) tryRead(fd uintptr) (done bool) {
	t := &c.reading
	if held := c.held; held != nil {
		c.held, c.readsWithData = nil, 0
		if !hasNothingToRead(fd) {
			t.n, t.errno = 0, 0 // the Read returns io.EOF
			return true
		}
		n, errno := rawSend(fd, *held)
		_, c.heldErr = c.finishWrite(*held, n, errno)
		if c.heldErr == nil {
			return false
		}
	}
	if c.readsWithData < maxRawReads {
		t.n, t.errno = rawRecv(fd, t.buffer)
	} else {
		t.n, t.errno = withErrno(syscall.Read(int(fd), t.buffer))
	}
	switch t.errno {
	case syscall.EAGAIN:
		c.readsWithData = 0
		return false
	case syscall.EINTR:
		return c.tryRead(fd)
	}
	c.readsWithData++
	return true
}

func (c *Conn) Write(p []byte) (int, error) {
	if c.held != nil {
		*c.held = append(*c.held, p...)
		return len(p), nil
	}
	if len(p) == 0 || len(p) > maxRawWriteBytes {
		return c.socket.Write(p)
	}
	t := &c.writing
	t.buffer = p
	err := c.raw.Write(t.callback)
	t.buffer = nil
	if err != nil {
		return 0, err
	}
	return c.finishWrite(p, t.n, t.errno)
}

// tryWrite is the callback of RawConn.Write.
func (c *Conn) tryWrite(fd uintptr) (done bool) {
	t := &c.writing
	t.n, t.errno = rawSend(fd, t.buffer)
	return true
}

// finishWrite takes the outcome of rawSend. It leaves what did not fit to an ordinary write, which waits for room.
func (c *Conn) finishWrite(p []byte, sent int, errno syscall.Errno) (int, error) {
	if sent == len(p) {
		return sent, nil
	}
	sent = max(sent, 0)
	if errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR {
		return sent, c.opError("write", errno)
	}
	rest, err := c.socket.Write(p[sent:])
	return sent + rest, err
}

// opError wraps the error of a system call as package net does.
func (c *Conn) opError(op string, errno syscall.Errno) error {
	err := os.NewSyscallError(op, errno)
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// withErrno converts the result of syscall.Read or syscall.Write, whose errors are always of type Errno.
func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
