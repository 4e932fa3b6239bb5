//go:build unix

package serve

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchParent returns a channel that is closed when the parent process is gone.
func watchParent() <-chan struct{} {
	parent, gone := os.Getppid(), make(chan struct{})
	go func() {
		for os.Getppid() == parent {
			time.Sleep(100 * time.Millisecond)
		}
		close(gone)
	}()
	return gone
}

// divertStdout reserves the real standard output for go-plugin's handshake, and points descriptor 1 at standard error.
// go-plugin replaces os.Stdout after the handshake, but a logger created earlier would still write to the original
// pipe. That output is not logged, and the pipe is no longer read after an overlong line, so the logger would block.
func divertStdout() error {
	duplicate, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	standardOutputs = []*os.File{os.Stdout, os.NewFile(uintptr(duplicate), "handshake")}
	os.Stdout = standardOutputs[1]
	return unix.Dup2(unix.Stderr, unix.Stdout)
}

// standardOutputs keeps the garbage collector from closing the files.
var standardOutputs []*os.File

// stdoutHasNoReader reports whether standard output is a pipe that has lost its reader.
func stdoutHasNoReader() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
