package host

import "golang.org/x/sys/unix"

// cpuUsed returns a process's processor time in units of cpuUnit, or -1. The unit is coarse, so that the timers of an
// idle Go runtime do not count as activity.
func cpuUsed(pid int) int64 {
	clock := int32(^pid<<3 | 2) // the id of the process's CPU clock, as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	if unix.ClockGettime(clock, &used) != nil {
		return -1
	}
	return used.Nano() / int64(cpuUnit)
}
