package rawtcp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls below are for a non-blocking socket, and p must not be empty. They are raw, since to tell the scheduler of
// them would wake the runtime's monitor thread. Unlike read and write, they skip the kernel's checks on a file.

func rawRecv(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

func rawSend(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)),
		unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}
