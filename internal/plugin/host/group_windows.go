package host

import (
	"os/exec"
	"syscall"
)

// shortTempDir is the fallback folder for a Unix socket. Windows needs none, because providers listen on TCP there.
const shortTempDir = ""

// isolate keeps the console's Ctrl-C from the provider.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
