package wire

import (
	"errors"
	"net"
	"os"
)

// Go cannot pass a socket to a child process on Windows. A provider has no control socket there, and all workers share
// the gRPC stream.

// NewInheritable returns errors.ErrUnsupported.
func NewInheritable() (ours *net.UnixConn, theirs *os.File, err error) {
	return nil, nil, errors.ErrUnsupported
}

// Inherited returns nil.
func Inherited(string) *net.UnixConn { return nil }

// Greet returns errors.ErrUnsupported.
func (Control) Greet() error { return errors.ErrUnsupported }

// Greeted returns false.
func (Control) Greeted() bool { return false }

// Offer returns errors.ErrUnsupported.
func (Control) Offer() (Conn, error) { return nil, errors.ErrUnsupported }

// Accept returns errors.ErrUnsupported.
func (Control) Accept() (Conn, error) { return nil, errors.ErrUnsupported }
