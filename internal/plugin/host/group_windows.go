package host

import (
	"os/exec"
	"syscall"
)

// go-plugin listens on TCP here, so the folder's length does not matter.
const shortTempDir = ""

// isolate keeps the console's Ctrl-C from the provider.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
