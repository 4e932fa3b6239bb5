package host

import "golang.org/x/sys/unix"

// cpuUsed is the processor time of a process, or -1. Its unit is coarse, so
// that the timers of an idle runtime do not pass for work.
func cpuUsed(pid int) int64 {
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	if unix.ClockGettime(clock, &used) != nil {
		return -1
	}
	return used.Nano() / int64(cpuUnit)
}
