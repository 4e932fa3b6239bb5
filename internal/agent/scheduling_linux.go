package agent

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// useBatchScheduling keeps the agent, and the providers that it will start, from interrupting each other on a core that
// they share. By default a process that is sent a message runs at once, so batches stay at a few calls and each costs
// two context switches. The priority is unchanged, and an idle core is taken as promptly as before. It is only an
// optimisation, so errors are ignored.
func useBatchScheduling() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if attr, err := unix.SchedGetAttr(id, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
			attr.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(id, attr, 0)
		}
	}
}
