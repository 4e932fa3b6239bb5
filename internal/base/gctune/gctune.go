// Package gctune sets how often a process that generates load collects garbage.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// By default the heap may double between collections. A small heap is then collected many times a second, and a large
// one needs twice its live size. So growth is kept between minGrowth and maxGrowth bytes, but never under minPercent of
// the live heap.
const (
	minGrowth  = 16 << 20
	maxGrowth  = 128 << 20
	minPercent = 25
)

// A heap above maxGrowth bytes that makes little garbage is collected early, to save memory. After each collection a
// timer waits restFactor times the CPU time that it took, and then limits the heap's growth to restedPercent. The wait
// keeps these early collections to about a tenth of a core.
const restFactor, restedPercent = 10, 8

// pacer is the state that one collection leaves for the next.
type pacer struct {
	// spent is the CPU time of all collections so far. rest is nil unless the heap is large.
	spent time.Duration
	rest  *time.Timer
}

// Tune adjusts the GC percentage after every collection from now on, unless GOGC is set.
func Tune() {
	if os.Getenv("GOGC") == "" {
		retune(pacer{})
	}
}

// retune sets the GC percentage. To run after the next collection, it becomes the cleanup of an unreachable object.
func retune(last pacer) {
	if last.rest != nil {
		last.rest.Stop()
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/cpu/classes/gc/total:cpu-seconds"},
	}
	metrics.Read(samples)
	live := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	debug.SetGCPercent(gcPercent(live))
	next := pacer{spent: time.Duration(samples[2].Value.Float64() * float64(time.Second))}
	if live > maxGrowth {
		next.rest = time.AfterFunc(restFactor*(next.spent-last.spent), func() { debug.SetGCPercent(restedPercent) })
	}
	runtime.AddCleanup(new(*byte), retune, next)
}

func gcPercent(live uint64) int {
	// The runtime also scales its minimum heap size, 4 MiB, by the percentage.
	live = max(live, 4<<20)
	return max(minPercent, int(100*min(max(live, minGrowth), maxGrowth)/live))
}
