// Package gctune sets how often a process that generates load collects garbage.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default the heap may double between collections. A small heap is then collected many times a second, and a large
// one needs twice its live size. So growth is kept between minGrowth and maxGrowth bytes, but never under minPercent of
// the live heap.
const (
	minGrowth  = 16 << 20
	maxGrowth  = 160 << 20
	minPercent = 25
)

// Tune adjusts the GC percentage after every collection from now on, unless GOGC is set.
func Tune() {
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
}

// retune sets the GC percentage. To run after the next collection, it becomes the cleanup of an unreachable object.
func retune(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	debug.SetGCPercent(gcPercent(samples[0].Value.Uint64() + samples[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}

func gcPercent(live uint64) int {
	// The runtime also scales its minimum heap size, 4 MiB, by the percentage.
	live = max(live, 4<<20)
	return max(minPercent, int(100*min(max(live, minGrowth), maxGrowth)/live))
}
