//go:build !linux

package host

// cpuUsed returns -1, because only Linux has a cheap way to read the processor time of another process.
func cpuUsed(int) int64 { return -1 }
