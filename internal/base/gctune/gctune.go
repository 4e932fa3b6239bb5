// Package gctune sets how often a process that makes load collects garbage.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default the heap may double between collections. A small heap is then
// collected many times a second, and a million clients take twice their size.
// Here it may grow by at least leastGrowth, and past mostGrowth only by a share of itself.
const (
	leastGrowth  = 16 << 20
	mostGrowth   = 160 << 20
	leastPercent = 25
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
	live = max(live, 4<<20)
	return max(leastPercent, int(100*min(max(live, leastGrowth), mostGrowth)/live))
}
