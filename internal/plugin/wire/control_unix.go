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
	fd, theirs, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	if ours, err = unixConn(fd); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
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
		_ = raw.Control(func(fd uintptr) { _, _ = receive(fd, greeting) })
	}
	return greeting[0] == yes
}

// Offer passes a new socket to the provider, and returns simload's end once the provider has taken the other. It must
// not be called concurrently.
func (c Control) Offer() (Conn, error) {
	fd, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	answer := []byte{no}
	if _, _, err = c.WriteMsgUnix([]byte{yes}, unix.UnixRights(int(theirs.Fd())), nil); err == nil {
		_, err = c.Read(answer)
	}
	if answer[0] != yes {
		return nil, errors.Join(errors.New("the provider did not take the socket"), err, unix.Close(fd))
	}
	return newSocket(fd)
}

// Accept returns the next socket that simload offers, or an error at the end of the control socket. It declines an
// offer whose descriptor does not arrive, as when this process has too many open.
func (c Control) Accept() (Conn, error) {
	for {
		rights := make([]byte, unix.CmsgSpace(4))
		_, size, _, _, err := c.ReadMsgUnix(make([]byte, 1), rights)
		if err != nil {
			return nil, err
		}
		if conn, err := socketFromRights(rights[:size]); err == nil {
			_, err := c.Write([]byte{yes})
			return conn, err
		}
		if _, err := c.Write([]byte{no}); err != nil {
			return nil, err
		}
	}
}

func socketFromRights(rights []byte) (Conn, error) {
	messages, err := unix.ParseSocketControlMessage(rights)
	var fds []int
	if len(messages) == 1 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) != 1 {
		return nil, errors.Join(errors.New("no descriptor came"), err)
	}
	return newSocket(fds[0])
}
