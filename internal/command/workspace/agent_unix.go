//go:build unix

package workspace

import "syscall"

// detached gives the agent a session of its own, out of reach of the terminal's signals.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
