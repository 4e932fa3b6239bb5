package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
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
