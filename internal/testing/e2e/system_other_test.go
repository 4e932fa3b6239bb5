//go:build unix && !linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// processesOf lists the live processes that run a binary.
func processesOf(binary string) ([]process, error) {
	table, err := exec.Command("ps", "-Aww", "-o", "pid=", "-o", "ppid=", "-o", "args=").Output()
	var found []process
	for line := range strings.Lines(string(table)) {
		if !strings.Contains(line, " "+binary+" ") {
			continue
		}
		var p process
		if _, err := fmt.Sscan(line, &p.pid, &p.parent); err != nil {
			return nil, err
		}
		found = append(found, p)
	}
	return found, err
}

const smallDiskBytes = 0

func smallDisk(t *testing.T) string {
	t.Helper()
	t.Skip("a small file system is mounted only on Linux")
	return ""
}
