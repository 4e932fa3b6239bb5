package epoll

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller wakes the goroutines that wait for its connections. The zero Poller is ready to use. It starts with its first
// connection, and lasts as long as the process.
type Poller struct {
	mu    sync.Mutex
	file  *os.File
	fd    int
	conns map[int32]*Conn // by descriptor
}

// start opens the poller's descriptor. The caller must hold p.mu.
func (p *Poller) start() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil { // only then does a File use Go's poller
		return errors.Join(err, unix.Close(fd))
	}
	file := os.NewFile(uintptr(fd), "epoll")
	if err := file.SetDeadline(time.Time{}); err != nil { // Go's poller has refused the descriptor
		return errors.Join(err, file.Close())
	}
	p.file, p.fd, p.conns = file, fd, map[int32]*Conn{}
	raw, _ := file.SyscallConn() // it fails only for a nil file
	go p.run(raw)
	return nil
}

// maxYields bounds how often a Poller looks for more events before it waits in Go's poller. The runtime reads that one
// only when it has nothing else to run, and it brings simload's calls and cancellations.
const maxYields = 3

func (p *Poller) run(raw syscall.RawConn) {
	events := make([]unix.EpollEvent, 128)
	// The file is never closed and has no deadline, so Read never returns.
	_ = raw.Read(func(fd uintptr) (done bool) {
		for yields := 0; p.dispatchAll(fd, events) && yields < maxYields; yields++ {
			runtime.Gosched() // more events come while these are handled, and need not pass Go's poller
		}
		return false
	})
}

// dispatchAll dispatches the events that wait, through a buffer, and reports whether there were any.
func (p *Poller) dispatchAll(fd uintptr, events []unix.EpollEvent) (found bool) {
	for {
		// With a timeout of zero the call never blocks, so it can be a raw one.
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd,
			uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno == unix.EINTR {
			continue
		}
		if errno != 0 {
			panic(os.NewSyscallError("epoll_pwait", errno)) // no call on its connections could end
		}
		p.dispatch(events[:n])
		found = found || n > 0
		if int(n) < len(events) {
			return found
		}
	}
}

// dispatch wakes the connections that have events. A descriptor that was reused meanwhile only wakes one needlessly.
func (p *Poller) dispatch(events []unix.EpollEvent) {
	const failed = unix.EPOLLHUP | unix.EPOLLERR
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		c := p.conns[event.Fd]
		if c != nil && event.Events&(unix.EPOLLIN|unix.EPOLLRDHUP|failed) != 0 {
			c.reading.wake()
		}
		if c != nil && event.Events&(unix.EPOLLOUT|failed) != 0 {
			c.writing.wake()
		}
	}
}

func (p *Poller) add(c *Conn) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file == nil {
		if err := p.start(); err != nil {
			return err
		}
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(c.fd)}
	if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, c.fd, &event); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	p.conns[event.Fd] = c
	return nil
}

// remove forgets a connection, and closes its descriptor.
func (p *Poller) remove(c *Conn) {
	p.mu.Lock()
	delete(p.conns, int32(c.fd))
	p.mu.Unlock()
	_ = unix.Close(c.fd) // this also takes it out of the kernel's list
}
