//go:build unix

package wire

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// pipes is either end of a stream, as a Conn: a pipe to read and a pipe to write.
//
// A socket would wake each side twice as often. Go's poller always asks whether a descriptor can be written, and a Unix
// socket reports that each time its peer reads. A pipe reports it only after it was full.
type pipes struct {
	in, out       *os.File
	rawIn, rawOut syscall.RawConn
}

// pipeEnds are the descriptors of one end of a stream.
type pipeEnds struct{ in, out int }

func (e pipeEnds) close() error { return errors.Join(unix.Close(e.in), unix.Close(e.out)) }

// newPipeEnds returns both ends of a new stream.
func newPipeEnds() (ours, theirs pipeEnds, err error) {
	calls, err := newPair(unix.Pipe)
	if err != nil {
		return ours, theirs, err
	}
	replies, err := newPair(unix.Pipe)
	if err != nil {
		return ours, theirs, errors.Join(err, unix.Close(calls[0]), unix.Close(calls[1]))
	}
	return pipeEnds{in: replies[0], out: calls[1]}, pipeEnds{in: calls[0], out: replies[1]}, nil
}

// newPair returns the two descriptors that create makes. No child process inherits them.
func newPair(create func(fds []int) error) (fds [2]int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := create(fds[:]); err != nil {
		return fds, err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return fds, nil
}

// open takes over the descriptors. It closes them if it fails.
func (e pipeEnds) open() (Conn, error) {
	if err := errors.Join(unix.SetNonblock(e.in, true), unix.SetNonblock(e.out, true)); err != nil {
		return nil, errors.Join(err, e.close())
	}
	p := &pipes{in: os.NewFile(uintptr(e.in), "stream"), out: os.NewFile(uintptr(e.out), "stream")}
	// SyscallConn fails only for a nil file.
	p.rawIn, _ = p.in.SyscallConn()
	p.rawOut, _ = p.out.SyscallConn()
	return p, nil
}

func (p *pipes) Read(b []byte) (n int, err error) {
	waitErr := p.rawIn.Read(func(fd uintptr) bool {
		n, err = read(fd, b)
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

func (p *pipes) Write(b []byte) (int, error) {
	sent := p.TryWrite(b)
	if sent == len(b) {
		return sent, nil
	}
	n, err := p.out.Write(b[sent:])
	return sent + n, err
}

// TryWrite implements tryWriter.
func (p *pipes) TryWrite(b []byte) (sent int) {
	_ = p.rawOut.Control(func(fd uintptr) {
		if n, err := write(fd, b); err == nil {
			sent = n
		}
	})
	return sent
}

func (p *pipes) CloseWrite() error { return p.out.Close() }

func (p *pipes) Close() error {
	_ = p.out.Close() // CloseWrite may have closed it
	return p.in.Close()
}
