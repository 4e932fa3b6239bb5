package workspace

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached keeps the agent out of reach of the console's Ctrl-C.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}
