package perworker

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestWorkersThatAppearTogetherEachKeepOneValue(t *testing.T) {
	const workers, callsEach = 32, 8
	var counts Values[atomic.Int32]
	var calls sync.WaitGroup
	for i := range workers * callsEach {
		calls.Go(func() { counts.Of(i % workers).Add(1) })
	}
	calls.Wait()
	if got := len(counts.All()); got != workers {
		t.Fatalf("there are %d values, want %d", got, workers)
	}
	for worker, count := range counts.All() {
		if got := count.Load(); got != callsEach {
			t.Errorf("worker %d counted %d calls, want %d", worker, got, callsEach)
		}
	}
}
