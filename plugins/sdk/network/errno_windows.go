package network

import "syscall"

// These are Winsock's error numbers, which do not match syscall.ECONNREFUSED and the like on Windows.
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
