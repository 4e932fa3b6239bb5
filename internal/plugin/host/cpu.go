package host

import (
	"os"
	"sync/atomic"
	"time"
)

const cpuUnit = 10 * time.Millisecond

// providersCPU is the processor time of all providers, in cpuUnit, as of their last health checks.
var providersCPU atomic.Int64

// CPUUsed is the processor time of this process and of every provider that it
// has started. It stays 0 except on Linux.
func CPUUsed() time.Duration {
	return time.Duration(max(cpuUsed(os.Getpid()), 0)+providersCPU.Load()) * cpuUnit
}
