//go:build unix

package network

import "syscall"

const (
	errnoRefused = syscall.ECONNREFUSED
	errnoReset   = syscall.ECONNRESET
	errnoAborted = syscall.EPIPE
	errnoNoHost  = syscall.EHOSTUNREACH
	errnoNoRoute = syscall.ENETUNREACH
	errnoNoPort  = syscall.EADDRNOTAVAIL
	errnoInUse   = syscall.EADDRINUSE
	errnoNoFiles = syscall.EMFILE
)
