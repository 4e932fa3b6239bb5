//go:build unix && !linux

package transport

import (
	"net"
	"syscall"
)

// newStream returns the cheapest way to read and write a socket.
func newStream(socket *net.TCPConn) net.Conn { return socket }

// isQuiet reports whether the socket is open and has nothing to read. Otherwise it may consume a byte.
func isQuiet(fd uintptr) bool {
	var scratch [1]byte
	_, err := syscall.Read(int(fd), scratch[:])
	return err == syscall.EAGAIN
}
