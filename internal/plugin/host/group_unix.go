//go:build unix

package host

import (
	"os/exec"
	"syscall"
)

const shortTempDir = "/tmp"

// isolate keeps the terminal's signals from the provider, and makes cancelling
// cmd kill whatever the provider has started too.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
