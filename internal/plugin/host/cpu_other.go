//go:build !linux

package host

// cpuUsed is -1, as only Linux tells the processor time of another process so cheaply.
func cpuUsed(int) int64 { return -1 }
