package otlp

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/metrics/exemplar"
)

const (
	// maxScale gives 128 buckets for each doubling. simload's own histograms have 1,024.
	maxScale = 7
	// maxBuckets is the default of OpenTelemetry's SDKs, which every backend accepts.
	maxBuckets = 160
	// maxExemplars bounds the exemplars of a data point. The slowest are kept.
	maxExemplars = 4
)

// histogram is one series of durations, over the whole run and since the last export.
type histogram struct {
	total, recent exponential
	// exemplars are from the time since the last export, slowest first.
	exemplars []metricdata.Exemplar[float64]
}

// add takes a histogram that is not empty.
func (h *histogram) add(from *metrics.Histogram) {
	h.total.addSummary(from)
	h.recent.addSummary(from)
	// Several of simload's buckets in a row fall in one of these, so their counts are added together.
	index, upper, count := 0, 0.0, uint64(0)
	for d, n := range from.EachBucket() {
		if d == 0 {
			h.total.zeros += uint64(n)
			h.recent.zeros += uint64(n)
			continue
		}
		// Bucket i has the seconds above base^i and up to base^(i+1), where base is 2^(2^-maxScale).
		if seconds := d.Seconds(); seconds > upper {
			h.addAt(index, count)
			index, count = int(math.Ceil(math.Log2(seconds)*(1<<maxScale)))-1, 0
			upper = math.Exp2(float64(index+1) / (1 << maxScale))
		}
		count += uint64(n)
	}
	h.addAt(index, count)
}

func (h *histogram) addAt(index int, count uint64) {
	if count > 0 {
		h.total.addAt(index, count)
		h.recent.addAt(index, count)
	}
}

// offer keeps an attempt that took d as an exemplar, if it is among the slowest.
func (h *histogram) offer(x *exemplar.Exemplar, d time.Duration) {
	h.exemplars = append(h.exemplars, metricdata.Exemplar[float64]{
		Time: time.Unix(0, x.SentAt).Add(x.Service), Value: d.Seconds(),
		TraceID: slices.Clone(x.TraceID[:]), SpanID: slices.Clone(x.SpanID[:]),
	})
	slices.SortFunc(h.exemplars, func(a, b metricdata.Exemplar[float64]) int { return cmp.Compare(b.Value, a.Value) })
	h.exemplars = h.exemplars[:min(len(h.exemplars), maxExemplars)]
}

// collect returns a data point without its attributes and times, and begins the next interval.
func (h *histogram) collect(delta bool) metricdata.ExponentialHistogramDataPoint[float64] {
	x := h.total
	if delta {
		x = h.recent
	}
	point := metricdata.ExponentialHistogramDataPoint[float64]{
		Count: x.count, Sum: x.seconds, Min: metricdata.NewExtrema(x.min.Seconds()),
		Max: metricdata.NewExtrema(x.max.Seconds()), Scale: int32(maxScale - x.shift), ZeroCount: x.zeros,
		PositiveBucket: metricdata.ExponentialBucket{Offset: int32(x.offset), Counts: slices.Clone(x.counts)},
		Exemplars:      h.exemplars,
	}
	h.recent, h.exemplars = exponential{}, nil
	return point
}

// exponential is an exponential histogram, at the finest scale at which its range fits in maxBuckets.
type exponential struct {
	count, zeros uint64
	seconds      float64
	min, max     time.Duration
	// The scale is maxScale-shift, and counts begins with the bucket of index offset.
	shift, offset int
	counts        []uint64
}

func (x *exponential) addSummary(from *metrics.Histogram) {
	if x.count == 0 || from.Min() < x.min {
		x.min = from.Min()
	}
	x.max = max(x.max, from.Max())
	x.count += uint64(from.Count())
	x.seconds += from.SumSeconds()
}

// addAt takes the index of a bucket at maxScale.
func (x *exponential) addAt(index int, n uint64) {
	index >>= x.shift
	if len(x.counts) == 0 {
		x.offset, x.counts = index, []uint64{0}
	}
	if last := x.offset + len(x.counts) - 1; index < x.offset || index > last {
		index >>= x.extend(min(index, x.offset), max(index, last))
	}
	x.counts[index-x.offset] += n
}

// extend makes room for a range of buckets, and returns how many times it halved the resolution for that.
func (x *exponential) extend(first, last int) (halvings int) {
	for last>>halvings-first>>halvings >= maxBuckets {
		halvings++
	}
	first, last = first>>halvings, last>>halvings
	counts := make([]uint64, last-first+1)
	for i, n := range x.counts {
		counts[(x.offset+i)>>halvings-first] += n
	}
	x.shift, x.offset, x.counts = x.shift+halvings, first, counts
	return halvings
}
