package gctune

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestALargeHeapGrowsLess(t *testing.T) {
	for mib, want := range map[uint64]int{1: 400, 8: 200, 100: 100, 320: 50, 4096: 25} {
		if got := gcPercent(mib << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", mib, got, want)
		}
	}
}

func TestThePaceFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	Tune()
	await := func(want uint64) {
		t.Helper()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			runtime.GC()
			if metrics.Read(sample); sample[0].Value.Uint64() == want {
				return
			}
		}
		t.Fatalf("the percentage is %d, want %d", sample[0].Value.Uint64(), want)
	}
	large := make([]byte, 64<<20)
	await(100)
	runtime.KeepAlive(large)
	await(400)
}
