//go:build unix

package wire

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// socket is one end of a pair of Unix sockets, as a Conn.
type socket struct {
	file *os.File
	raw  syscall.RawConn
}

// socketPair returns two connected sockets. They have no address, so only a process that is given one can reach the
// other.
func socketPair() (ours int, theirs *os.File, err error) {
	// The lock keeps a process that starts meanwhile from inheriting them.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return fds[0], os.NewFile(uintptr(fds[1]), "socket"), nil
}

// newSocket takes over a socket's descriptor. It closes the descriptor if it fails.
func newSocket(fd int) (Conn, error) {
	// Systems differ widely in their default. If this fails, the default only costs speed.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, replyWindowBytes)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, replyWindowBytes)
	blockingErr := unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "stream")
	raw, err := file.SyscallConn()
	if err := errors.Join(blockingErr, err); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &socket{file, raw}, nil
}

func (s *socket) Read(p []byte) (n int, err error) {
	waitErr := s.raw.Read(func(fd uintptr) bool {
		n, err = receive(fd, p)
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, os.NewSyscallError("read", err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (s *socket) Write(p []byte) (int, error) {
	sent := s.TryWrite(p)
	if sent == len(p) {
		return sent, nil
	}
	n, err := s.file.Write(p[sent:])
	return sent + n, err
}

// TryWrite implements tryWriter.
func (s *socket) TryWrite(p []byte) (sent int) {
	_ = s.raw.Control(func(fd uintptr) {
		if n, err := send(fd, p); err == nil {
			sent = n
		}
	})
	return sent
}

func (s *socket) CloseWrite() (err error) {
	closedErr := s.raw.Control(func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) })
	return errors.Join(closedErr, err)
}

func (s *socket) Close() error { return s.file.Close() }
