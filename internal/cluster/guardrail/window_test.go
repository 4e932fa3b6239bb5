package guardrail

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
)

func TestALongWindowIsBounded(t *testing.T) {
	w, second := slidingWindow{length: time.Hour, filter: actionFilter{keepsAll: true}}, new(metrics.Set)
	second.Series(metrics.Key{Population: "users", Action: "work"}).OK = 1
	for at := range int64(3 * 3600) {
		w.extend(at+1, second)
		var count int64
		for _, s := range w.buckets {
			count += s.metrics.Series(metrics.Key{Population: "users", Action: "work"}).OK
		}
		if len(w.buckets) > maxBuckets+1 || count < min(at+1, 3600) || count >= 3660 {
			t.Fatalf("at %d s: %d slices of %d seconds in all", at, len(w.buckets), count)
		}
	}
}
