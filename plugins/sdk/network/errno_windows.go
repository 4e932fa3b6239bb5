package network

import "syscall"

// Winsock's numbers, which package syscall does not map to its own.
const (
	errnoRefused = syscall.Errno(10061)
	errnoReset   = syscall.WSAECONNRESET
	errnoAborted = syscall.WSAECONNABORTED
	errnoNoHost  = syscall.Errno(10065)
	errnoNoRoute = syscall.Errno(10051)
	errnoNoPort  = syscall.Errno(10055)
	errnoInUse   = syscall.Errno(10048)
	errnoNoFiles = syscall.Errno(10024)
)
