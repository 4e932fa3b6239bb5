//go:build unix

package transport

import "syscall"

// prober is the state of sendIfQuiet, kept so that it allocates nothing.
type prober struct {
	raw     syscall.RawConn
	step    func(fd uintptr) bool
	request []byte
	err     error
	scratch [1]byte
}

// sendIfQuiet checks the connection at no cost. To wait for a response, Go
// would first try a read that finds nothing; made before the write, that same
// read shows whether the server has hung up.
func (c *conn) sendIfQuiet(request []byte) (err error) {
	if c.raw == nil {
		if c.raw, err = c.socket.SyscallConn(); err != nil {
			return errStale
		}
		c.step = c.probeThenWrite
	}
	c.request, c.err = request, errStale
	// If the wait fails, so does the read that follows, which reports it.
	_ = c.raw.Read(c.step)
	c.request = nil
	return c.err
}

// probeThenWrite is called at once, and again when the socket is readable if it returns false.
func (c *conn) probeThenWrite(fd uintptr) (done bool) {
	request := c.request
	if c.request = nil; request == nil {
		return true
	}
	if _, err := syscall.Read(int(fd), c.scratch[:]); err != syscall.EAGAIN {
		return true
	}
	c.err = c.write(request)
	return c.err != nil
}
