//go:build unix && !linux

package natstest

import "syscall"

// withTheTest has no equal outside Linux.
var withTheTest *syscall.SysProcAttr
