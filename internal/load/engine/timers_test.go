package engine

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersComeOutInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var heap timerHeap
		all, armed := make([]timer, 40), map[*timer]time.Duration{}
		for range rapid.IntRange(0, 200).Draw(t, "changes") {
			which := &all[rapid.IntRange(0, len(all)-1).Draw(t, "timer")]
			if at := time.Duration(rapid.IntRange(-20, 100).Draw(t, "at")); at < 0 {
				heap.stop(which)
				delete(armed, which)
			} else {
				heap.set(which, at)
				armed[which] = at
			}
		}
		for _, want := range slices.Sorted(maps.Values(armed)) {
			which, at := heap.pop()
			same(t, "the times popped and set", []time.Duration{at, armed[which]}, want, want)
		}
		equal(t, "timers left", len(heap), 0)
	})
}
