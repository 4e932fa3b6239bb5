package wire

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls bypass Go's scheduler. An ordinary system call after an idle moment wakes the
// runtime's monitor thread, which then polls every 20 µs, at a higher cost than the call's own.

func receive(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

func send(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

func transfer(trap, fd uintptr, p []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
