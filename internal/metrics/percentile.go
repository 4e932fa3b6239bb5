package metrics

import (
	"iter"
	"math"
	"time"
)

// Distribution summarizes a Histogram, in milliseconds to three decimals, or a Measure. All fields are nil if there are
// no samples; otherwise Min ≤ P50 ≤ … ≤ P999 ≤ Max.
type Distribution struct {
	Min  *float64 `json:"min"`
	Mean *float64 `json:"mean"`
	P50  *float64 `json:"p50"`
	P90  *float64 `json:"p90"`
	P95  *float64 `json:"p95"`
	P99  *float64 `json:"p99"`
	P999 *float64 `json:"p999"`
	Max  *float64 `json:"max"`
}

// Distribution returns the histogram's minimum, mean, percentiles and maximum.
func (h *Histogram) Distribution() Distribution {
	if h.count == 0 {
		return Distribution{}
	}
	p := h.percentiles([]float64{50, 90, 95, 99, 99.9})
	return Distribution{
		Min: millis(h.min), Mean: millis(h.mean()), Max: millis(h.max),
		P50: &p[0], P90: &p[1], P95: &p[2], P99: &p[3], P999: &p[4],
	}
}

// clamp limits a bucket's upper edge to the observed range. The last bucket's upper edge is the maximum.
func (h *Histogram) clamp(edge time.Duration) time.Duration {
	if edge >= MaxTrackable {
		return h.max
	}
	return min(max(edge, h.min), h.max)
}

// millis converts to milliseconds. Times are rounded only here, so that all outputs agree.
func millis(d time.Duration) *float64 {
	return new(float64(d.Round(time.Microsecond).Microseconds()) / 1000)
}

// Lag returns how late simload itself started actions, over all series.
func (set *Set) Lag() Distribution {
	var lag Histogram
	for _, s := range set.series {
		lag.Merge(&s.Lag)
	}
	return lag.Distribution()
}

// rank returns how many samples are at or below a percentile. It rounds up, as Java's HdrHistogram does.
func rank(percent float64, count int64) int64 {
	return max(int64(math.Ceil(math.Nextafter(percent, 0)*float64(count)/100)), 1)
}

// percentiles returns the values, in milliseconds, at the given ascending percents. It is empty without samples.
func (h *Histogram) percentiles(percents []float64) []float64 {
	times, seen := make([]float64, 0, len(percents)), int64(0)
	for bucket, n := range h.buckets() {
		seen += n
		for len(times) < len(percents) && seen >= rank(percents[len(times)], h.count) {
			edge := h.clamp(lowerBound(bucket+1) - 1)
			if percents[len(times)] == 0 {
				edge = h.min
			}
			times = append(times, *millis(edge))
		}
	}
	return times
}

// PercentileCurves returns percentiles of the load's overall latency and service time, and of each action's latency.
func (set *Set) PercentileCurves(percents []float64) (latency, service []float64, actions map[string][]float64) {
	var total Series
	var byAction map[string]*Histogram
	for key, s := range set.series {
		if key.Auxiliary == "" {
			total.Latency.Merge(&s.Latency)
			total.Service.Merge(&s.Service)
			entry(&byAction, key.Action).Merge(&s.Latency)
		}
	}
	curve := func(h *Histogram) []float64 { return h.percentiles(percents) }
	return curve(&total.Latency), curve(&total.Service), mapValues(byAction, curve)
}

// AddToBuckets adds each sample to counts[i], where bounds[i] is the first of the ascending bounds that the sample does
// not exceed, compared to three digits. It omits samples above the last bound.
func (h *Histogram) AddToBuckets(bounds []time.Duration, counts []uint64) {
	i := 0
	for bucket, n := range h.buckets() {
		for lowerBound(bucket) > bounds[i] {
			i++
			if i == len(bounds) {
				return
			}
		}
		counts[i] += uint64(n)
	}
}

// EachBucket yields a duration for each bucket that holds samples, with their count, shortest first. The duration is
// between Min and Max, and within 0.1% of each sample that is not above MaxTrackable.
func (h *Histogram) EachBucket() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		for bucket, n := range h.buckets() {
			if !yield(h.clamp(lowerBound(bucket+1)-1), n) {
				return
			}
		}
	}
}

// SumSeconds returns the sum of the samples, in seconds.
func (h *Histogram) SumSeconds() float64 {
	return (float64(h.sumHigh)*(1<<64) + float64(h.sumLow)) / float64(time.Second)
}
