package wire

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The pipes never block, so these calls bypass Go's scheduler. An ordinary system call after an idle moment wakes the
// runtime's monitor thread, which then polls every 20 µs, at a higher cost than the call's own.

func read(fd uintptr, p []byte) (int, error)  { return transfer(unix.SYS_READ, fd, p) }
func write(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_WRITE, fd, p) }

func transfer(trap, fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
