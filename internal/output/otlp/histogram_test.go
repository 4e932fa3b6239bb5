package otlp

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/simload/simload/internal/metrics"
)

func TestEveryDurationIsInItsExponentialBucket(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var h histogram
		var all []time.Duration
		for range 4 {
			var second metrics.Histogram
			var recent []time.Duration
			low, doublings := random.Float64()*20, random.Float64()*float64(seed%20)
			for range 1 + random.IntN(200) {
				d := time.Duration(math.Exp2(low+random.Float64()*doublings)) - 1
				second.Record(d)
				recent = append(recent, d)
			}
			h.add(&second)
			all = append(all, recent...)
			if isDelta := seed%2 == 0; isDelta {
				wantDurations(t, h.collect(isDelta), recent)
			} else {
				wantDurations(t, h.collect(isDelta), all)
			}
		}
	}
}

func wantDurations(t *testing.T, point metricdata.ExponentialHistogramDataPoint[float64], want []time.Duration) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	var sum time.Duration
	for _, d := range want {
		sum += d
	}
	least, _ := point.Min.Value()
	most, _ := point.Max.Value()
	if point.Count != uint64(len(want)) || math.Abs(point.Sum-sum.Seconds()) > 1e-9 ||
		least != want[0].Seconds() || most != want[len(want)-1].Seconds() {
		t.Fatalf("got %+v for %v", point, want)
	}
	counts := point.PositiveBucket.Counts
	if len(counts) > maxBuckets || point.Scale < maxScale && len(counts) <= maxBuckets/2 {
		t.Fatalf("%d buckets at scale %d", len(counts), point.Scale)
	}
	rest := want[point.ZeroCount:]
	for i, n := range counts {
		edge := func(i int) float64 {
			return math.Exp2(float64(int(point.PositiveBucket.Offset)+i) / math.Exp2(float64(point.Scale)))
		}
		for _, d := range rest[:n] {
			if d.Seconds() <= edge(i)*0.999 || d.Seconds() > edge(i+1)*(1+1e-12) {
				t.Fatalf("%v is in the bucket from %g to %g", d, edge(i), edge(i+1))
			}
		}
		rest = rest[n:]
	}
	if len(rest) > 0 || point.ZeroCount > 0 && want[point.ZeroCount-1] != 0 {
		t.Fatalf("%v are in no bucket, and %d count as zero", rest, point.ZeroCount)
	}
}
