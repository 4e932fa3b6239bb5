//go:build unix

package agent

import (
	"math"
	"syscall"
)

// Descriptors is how many files this process, and each of its providers, may have open; 0 is unknown.
func Descriptors() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
