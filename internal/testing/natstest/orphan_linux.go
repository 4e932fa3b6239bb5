package natstest

import "syscall"

// withTheTest ends a node even when the test binary panics or times out.
var withTheTest = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
