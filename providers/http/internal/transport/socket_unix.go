//go:build unix

package transport

import "syscall"

// prober is the state of sendIfQuiet. It is part of conn, so that a probe allocates nothing.
type prober struct {
	raw          syscall.RawConn
	readCallback func(fd uintptr) bool
	request      []byte
	err          error
}

// sendIfQuiet writes a request, or returns errStale if the server has closed the connection or sent data on it. The
// check costs no extra system call: Go always tries one read before it waits for a response, and that read normally
// finds nothing. Here the same read is made before the write, where it shows whether the connection is still usable.
func (c *conn) sendIfQuiet(request []byte) (err error) {
	if c.raw == nil {
		if c.raw, err = c.socket.SyscallConn(); err != nil {
			return errStale
		}
		c.readCallback = c.probeThenWrite
	}
	c.request, c.err = request, errStale
	// If waiting for the response fails, the caller's next read fails too, and reports the error.
	_ = c.raw.Read(c.readCallback)
	c.request = nil
	return c.err
}

// probeThenWrite is the callback of RawConn.Read. If it returns false, it is called again when the socket is readable.
func (c *conn) probeThenWrite(fd uintptr) (done bool) {
	request := c.request
	c.request = nil
	if request == nil {
		return true
	}
	if !isQuiet(fd) {
		return true
	}
	c.err = c.write(request)
	return c.err != nil
}
