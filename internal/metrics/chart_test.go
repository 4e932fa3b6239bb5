package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestCurvesMatchTheReportAndSketchesComeClose(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 7, 1000, 20001} {
		span := Span{Metrics: new(Set)}
		h := &span.Metrics.Series(Key{Action: "a"}).Latency
		for range n {
			h.Record(time.Duration(2e7 * math.Exp(random.NormFloat64())))
		}
		d := h.Distribution()
		percents := []float64{0, 50, 90, 95, 99, 99.9, 100}
		want := []float64{*d.Min, *d.P50, *d.P90, *d.P95, *d.P99, *d.P999, *d.Max}
		if got := h.percentiles(percents); !slices.Equal(got, want) {
			t.Errorf("%d samples: got %v, want %v", n, got, want)
		}
		var read ChartPoints
		if data, err := span.ChartPoints().MarshalBinary(); err != nil || read.UnmarshalBinary(data) != nil {
			t.Fatal("a chart point does not survive storing", err)
		}
		point := read.Points[0]
		for sketch, maxRatio := range map[*Sketch]float64{&point.All.Latency: 1.008, &point.Actions["a"].Latency: 1.032} {
			for i := 1; i < len(percents); i++ {
				if got := sketch.Percentile(percents[i]); got < want[i] || got > min(want[i]*maxRatio, *d.Max) {
					t.Errorf("%d samples: p%v is %v in a sketch, and %v in truth", n, percents[i], got, want[i])
				}
			}
		}
	}
}
