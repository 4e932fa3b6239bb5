//go:build unix

package transport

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

// socket is a TCP connection that is read and written with as few and as cheap system calls as possible. One goroutine
// may read while another writes.
type socket struct {
	*net.TCPConn
	raw              syscall.RawConn
	reading, writing transfer
	readsWithData    int // since the last read that found nothing

	held    *[]byte // what was written since holdWrites; nil once a Read has taken it
	heldErr error   // the outcome of sending it
}

// transfer is the state of a read or a write. It is part of socket, so that neither allocates.
type transfer struct {
	callback func(fd uintptr) (done bool)
	buffer   []byte
	n        int
	errno    syscall.Errno
}

func newSocket(tcp *net.TCPConn) *socket {
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	s := &socket{TCPConn: tcp, raw: raw}
	s.reading.callback, s.writing.callback = s.tryRead, s.tryWrite
	return s
}

// isQuiet reports whether the connection is open and has nothing to read. If not, it may consume a byte.
func (s *socket) isQuiet() (quiet bool) {
	err := s.raw.Control(func(fd uintptr) { quiet = hasNothingToRead(fd) })
	return err == nil && quiet
}

func hasNothingToRead(fd uintptr) bool {
	var scratch [1]byte
	_, errno := rawRecv(fd, scratch[:])
	return errno == syscall.EAGAIN
}

// holdWrites collects what is written in buffer. The next Read sends that if the connection is quiet, and then waits
// for the response. This saves a system call: a Read must try the socket before it waits, and here that try comes
// before the write, where it also does the work of isQuiet. It reports whether this system can hold writes.
func (s *socket) holdWrites(buffer *[]byte) bool {
	*buffer = (*buffer)[:0]
	s.held, s.heldErr = buffer, errStale
	return true
}

// endHold returns the outcome of sending the held writes. It is errStale if nothing was sent, and the socket must then
// be closed. Without holdWrites it returns nil.
func (s *socket) endHold() error {
	err := s.heldErr
	s.heldErr = nil
	return err
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t := &s.reading
	t.buffer = p
	err := s.raw.Read(t.callback)
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, s.opError("read", t.errno)
	case t.n == 0:
		return 0, io.EOF
	}
	return t.n, nil
}

// tryRead is the callback of RawConn.Read. If it returns false, it is called again when the socket is readable.
func (s *socket) tryRead(fd uintptr) (done bool) {
	t := &s.reading
	if held := s.held; held != nil {
		s.held, s.readsWithData = nil, 0
		if !hasNothingToRead(fd) {
			t.n, t.errno = 0, 0 // the Read returns io.EOF
			return true
		}
		n, errno := rawSend(fd, *held)
		_, s.heldErr = s.finishWrite(*held, n, errno)
		if s.heldErr == nil {
			return false
		}
	}
	if s.readsWithData < maxRawReads {
		t.n, t.errno = rawRecv(fd, t.buffer)
	} else {
		t.n, t.errno = withErrno(syscall.Read(int(fd), t.buffer))
	}
	switch t.errno {
	case syscall.EAGAIN:
		s.readsWithData = 0
		return false
	case syscall.EINTR:
		return s.tryRead(fd)
	}
	s.readsWithData++
	return true
}

func (s *socket) Write(p []byte) (int, error) {
	if s.held != nil {
		*s.held = append(*s.held, p...)
		return len(p), nil
	}
	if len(p) == 0 || len(p) > largeRequestBytes {
		return s.TCPConn.Write(p)
	}
	t := &s.writing
	t.buffer = p
	err := s.raw.Write(t.callback)
	t.buffer = nil
	if err != nil {
		return 0, err
	}
	return s.finishWrite(p, t.n, t.errno)
}

// tryWrite is the callback of RawConn.Write.
func (s *socket) tryWrite(fd uintptr) (done bool) {
	t := &s.writing
	t.n, t.errno = rawSend(fd, t.buffer)
	return true
}

// finishWrite takes the outcome of rawSend. It leaves what did not fit to an ordinary write, which waits for room.
func (s *socket) finishWrite(p []byte, sent int, errno syscall.Errno) (int, error) {
	if sent == len(p) {
		return sent, nil
	}
	sent = max(sent, 0)
	if errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR {
		return sent, s.opError("write", errno)
	}
	rest, err := s.TCPConn.Write(p[sent:])
	return sent + rest, err
}

// opError wraps the error of a system call as package net does.
func (s *socket) opError(op string, errno syscall.Errno) error {
	err := os.NewSyscallError(op, errno)
	return &net.OpError{Op: op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

// withErrno converts the result of syscall.Read or syscall.Write, whose errors are always of type Errno.
func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
