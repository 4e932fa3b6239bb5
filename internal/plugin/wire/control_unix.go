//go:build unix

package wire

import (
	"errors"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Each message on the control socket is one byte.
const (
	no  = 0
	yes = 1
)

// NewInheritable returns a connection, and its other end for a child process to inherit.
func NewInheritable() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := newPair(socketPair)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "socket")
	if ours, err = unixConn(fds[0]); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// socketPair makes two connected sockets. They have no address, so no other process can connect to them.
func socketPair(fds []int) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	copy(fds, pair[:])
	return err
}

// Inherited returns the connection whose descriptor an environment variable names, or nil if there is none. This
// process's own children get neither the variable nor the descriptor.
func Inherited(variable string) *net.UnixConn {
	fd, err := strconv.Atoi(os.Getenv(variable))
	if err := errors.Join(err, os.Unsetenv(variable)); err != nil {
		return nil
	}
	// A script that starts the provider may have closed the descriptor, or used its number for something else.
	address, _ := unix.Getsockname(fd)
	if _, isUnix := address.(*unix.SockaddrUnix); !isUnix {
		return nil
	}
	conn, _ := unixConn(fd)
	return conn
}

// unixConn takes over a Unix socket's descriptor.
func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// Greet tells simload that the provider accepts streams. It must come before the answer to GetSchema.
func (c Control) Greet() error {
	_, err := c.Write([]byte{yes})
	return err
}

// Greeted reports, without waiting, whether the provider has said that it accepts streams. It may be called once.
func (c Control) Greeted() bool {
	greeting := []byte{no}
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = read(fd, greeting) })
	}
	return greeting[0] == yes
}

// Offer passes one end of a new stream to the provider, and returns the other once the provider has taken it. It must
// not be called concurrently.
func (c Control) Offer() (Conn, error) {
	ours, theirs, err := newPipeEnds()
	if err != nil {
		return nil, err
	}
	answer := []byte{no}
	if _, _, err = c.WriteMsgUnix([]byte{yes}, unix.UnixRights(theirs.in, theirs.out), nil); err == nil {
		_, err = c.Read(answer)
	}
	err = errors.Join(err, theirs.close())
	if answer[0] != yes {
		return nil, errors.Join(errors.New("the provider did not take the stream"), err, ours.close())
	}
	return ours.open()
}

// Accept returns the next stream that simload offers, or an error at the end of the control socket. It declines an
// offer whose descriptors do not both arrive, as when this process has too many open.
func (c Control) Accept() (Conn, error) {
	const twoDescriptors = 2 * 4 // in bytes
	for {
		rights := make([]byte, unix.CmsgSpace(twoDescriptors))
		_, size, _, _, err := c.ReadMsgUnix(make([]byte, 1), rights)
		if err != nil {
			return nil, err
		}
		if conn, err := openRights(rights[:size]); err == nil {
			_, err := c.Write([]byte{yes})
			return conn, err
		}
		if _, err := c.Write([]byte{no}); err != nil {
			return nil, err
		}
	}
}

// openRights returns the stream whose descriptors came with a message.
func openRights(rights []byte) (Conn, error) {
	messages, err := unix.ParseSocketControlMessage(rights)
	var fds []int
	if len(messages) == 1 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 2 {
		return pipeEnds{in: fds[0], out: fds[1]}.open()
	}
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
	return nil, errors.Join(errors.New("the descriptors did not come"), err)
}
