package transport

import (
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxRawReads bounds the raw reads in a row that find data. Further reads are ordinary system calls, which wake the
// runtime's monitor thread. Only that thread can preempt a goroutine whose download never has to wait.
const maxRawReads = 8

// rawSocket reads and writes a TCP connection with raw recv and send calls. They never block, so they need not tell the
// scheduler, which would wake the monitor thread. They also skip the kernel's checks on a file.
//
// One goroutine may read while another writes.
type rawSocket struct {
	*net.TCPConn
	raw           syscall.RawConn
	reading       transfer
	writing       transfer
	readsWithData atomic.Int32 // since the last write, or the last read that found nothing
}

// transfer is the state of a read or a write. It is part of rawSocket, so that neither allocates.
type transfer struct {
	callback func(fd uintptr) (done bool)
	buffer   []byte
	n        int
	errno    syscall.Errno
}

// newStream returns the cheapest way to read and write a socket.
func newStream(socket *net.TCPConn) net.Conn {
	raw, err := socket.SyscallConn()
	if err != nil {
		return socket
	}
	s := &rawSocket{TCPConn: socket, raw: raw}
	s.reading.callback, s.writing.callback = s.tryRead, s.tryWrite
	return s
}

func (s *rawSocket) Read(p []byte) (int, error) {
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
func (s *rawSocket) tryRead(fd uintptr) (done bool) {
	t := &s.reading
	t.n, t.errno = receive(fd, t.buffer, s.readsWithData.Load() < maxRawReads)
	if t.errno == unix.EAGAIN {
		s.readsWithData.Store(0)
		return false
	}
	s.readsWithData.Add(1)
	return true
}

// Write leaves what does not fit in the socket's buffer to an ordinary write, which waits for room.
func (s *rawSocket) Write(p []byte) (int, error) {
	if len(p) == 0 || len(p) > largeRequestBytes {
		return s.TCPConn.Write(p)
	}
	s.readsWithData.Store(0)
	t := &s.writing
	t.buffer = p
	err := s.raw.Write(t.callback)
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.n == len(p):
		return t.n, nil
	case t.errno != 0 && t.errno != unix.EAGAIN && t.errno != unix.EINTR:
		return 0, s.opError("write", t.errno)
	}
	rest, err := s.TCPConn.Write(p[t.n:])
	return t.n + rest, err
}

func (s *rawSocket) tryWrite(fd uintptr) (done bool) {
	t := &s.writing
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)),
		unix.MSG_NOSIGNAL, 0, 0)
	t.n, t.errno = max(int(n), 0), errno
	return true
}

// opError returns the error that package net would.
func (s *rawSocket) opError(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// receive calls recv on a non-blocking socket. p must not be empty.
func receive(fd uintptr, p []byte, raw bool) (int, syscall.Errno) {
	var n uintptr
	errno := unix.EINTR
	for errno == unix.EINTR {
		if raw {
			n, _, errno = unix.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
		} else {
			n, _, errno = unix.Syscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
		}
	}
	return int(n), errno
}

// isQuiet reports whether the socket is open and has nothing to read. Otherwise it may consume a byte.
func isQuiet(fd uintptr) bool {
	var scratch [1]byte
	_, errno := receive(fd, scratch[:], true)
	return errno == unix.EAGAIN
}
