package host

import "golang.org/x/sys/unix"

// cpuUsed returns a process's processor time in cpuUnit, or -1. The coarse unit hides the timers of an idle runtime.
func cpuUsed(pid int) int64 {
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	if unix.ClockGettime(clock, &used) != nil {
		return -1
	}
	return used.Nano() / int64(cpuUnit)
}
