//go:build unix && !linux

package rawtcp

import "syscall"

// Only Linux has a stable interface for raw system calls, so these are ordinary ones.

func rawRecv(fd uintptr, p []byte) (int, syscall.Errno) { return withErrno(syscall.Read(int(fd), p)) }
func rawSend(fd uintptr, p []byte) (int, syscall.Errno) { return withErrno(syscall.Write(int(fd), p)) }
