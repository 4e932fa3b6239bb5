package gctune

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestALargeHeapGrowsLess(t *testing.T) {
	for mib, want := range map[uint64]int{1: 400, 8: 200, 100: 100, 256: 50, 4096: 25} {
		if got := gcPercent(mib << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", mib, got, want)
		}
	}
}

func gogc() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestThePaceFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	Tune()
	await := func(want uint64) {
		t.Helper()
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			runtime.GC()
			if gogc() == want {
				return
			}
		}
		t.Fatalf("the percentage is %d, want %d", gogc(), want)
	}
	large := make([]byte, 64<<20)
	await(100)
	runtime.KeepAlive(large)
	await(400)

	large = make([]byte, 2*maxGrowth)
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); gogc() != restedPercent; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("a large heap that makes no garbage may grow by %d%%", gogc())
		}
	}
	runtime.KeepAlive(large)
}
