package natstest

import "syscall"

// dieWithTest kills a node even if the test binary panics or times out.
var dieWithTest = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
