//go:build unix && !linux

package natstest

import "syscall"

// dieWithTest has no equivalent outside Linux.
var dieWithTest *syscall.SysProcAttr
