//go:build unix

package host

import (
	"os/exec"
	"syscall"
)

const shortTempDir = "/tmp"

// isolate gives the provider its own process group: terminal signals miss it, and cancelling cmd kills its children.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
