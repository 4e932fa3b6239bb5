package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
)

// processesOf lists the live processes that run a binary. A zombie runs none.
func processesOf(binary string) ([]process, error) {
	entries, err := os.ReadDir("/proc")
	var found []process
	for _, entry := range entries {
		if exe, _ := os.Readlink("/proc/" + entry.Name() + "/exe"); exe != binary {
			continue
		}
		pid, notPid := strconv.Atoi(entry.Name())
		stat, gone := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if notPid != nil || gone != nil {
			continue
		}
		p, state := process{pid: pid}, ""
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &p.parent); err != nil {
			return nil, err
		}
		found = append(found, p)
	}
	return found, err
}

const smallDiskBytes = 16 << 20

// smallDisk mounts a file system that a test can fill. That takes root.
func smallDisk(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", smallDiskBytes))
	requireTool(t, err, "root, to mount a tmpfs")
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}
