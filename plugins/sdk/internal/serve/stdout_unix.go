//go:build unix

package serve

import (
	"os"

	"golang.org/x/sys/unix"
)

// divertStdout keeps the real standard output for the handshake alone. go-plugin
// replaces os.Stdout after that, but a logger made earlier would still write to a
// pipe that nobody logs, and that nobody empties after one long line.
func divertStdout() error {
	kept, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	standardOutputs = []*os.File{os.Stdout, os.NewFile(uintptr(kept), "handshake")}
	os.Stdout = standardOutputs[1]
	return unix.Dup2(unix.Stderr, unix.Stdout)
}

// standardOutputs keeps the garbage collector from closing the files.
var standardOutputs []*os.File

// stdoutUnread reports whether standard output is a pipe that has lost its reader.
func stdoutUnread() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
