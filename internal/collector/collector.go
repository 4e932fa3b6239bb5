// Package collector sets how often a process that makes load collects garbage.
package collector

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default the heap may double between collections. A small heap is then
// collected many times a second, and a million clients take twice their size.
// Here it may grow by a share of itself, and never by less than a fixed amount.
const (
	growthPercent = 25
	leastGrowth   = 16 << 20
)

// Tune paces the collector from now on, unless GOGC says how.
func Tune() {
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
}

// retune runs after each collection, when an object that nothing refers to is found.
func retune(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(percent(samples[0].Value.Uint64() + samples[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}

func percent(live uint64) int {
	// The runtime scales its own least heap, of 4 MiB, by the percentage too.
	return max(growthPercent, int(100*leastGrowth/max(live, 4<<20)))
}
