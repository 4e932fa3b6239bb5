package wire

import (
	"io"
	"net"
)

// These environment variables hold the numbers of the descriptors that a provider inherits.
const (
	// ControlVariable names the control socket.
	ControlVariable = "SIMLOAD_CONTROL_FD"
	// GRPCVariable names the gRPC connection of a built-in provider, which therefore listens nowhere.
	GRPCVariable = "SIMLOAD_GRPC_FD"
)

// Control is either end of a provider's control socket, over which simload passes it the pipes of each worker's stream.
// The end of the control socket halts the provider.
type Control struct{ *net.UnixConn }

// Conn is either end of a worker's stream.
type Conn interface {
	io.ReadWriteCloser
	// CloseWrite ends this direction: the other side reads io.EOF.
	CloseWrite() error
}
