//go:build unix && !linux

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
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
