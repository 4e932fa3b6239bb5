package timers

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersComeOutInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var heap Heap[int]
		all, armed := make([]Timer[int], 40), map[*Timer[int]]time.Duration{}
		for range rapid.IntRange(0, 200).Draw(t, "changes") {
			which := &all[rapid.IntRange(0, len(all)-1).Draw(t, "timer")]
			if at := time.Duration(rapid.IntRange(-20, 100).Draw(t, "at")); at < 0 {
				heap.Stop(which)
				delete(armed, which)
			} else {
				heap.Set(which, at)
				armed[which] = at
			}
		}
		for _, want := range slices.Sorted(maps.Values(armed)) {
			which, at := heap.Pop()
			if at != want || armed[which] != want {
				t.Fatalf("popped %v, which was set to %v; want %v", at, armed[which], want)
			}
		}
		if len(heap) > 0 {
			t.Fatalf("%d timers are left", len(heap))
		}
	})
}
