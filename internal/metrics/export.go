package metrics

import (
	"iter"
	"maps"
	"time"
)

// EachSeries yields every series, those counted apart too, in no order.
func (t *Set) EachSeries() iter.Seq2[Key, *Series] { return maps.All(t.series) }

// EachSessions yields the sessions of every population, in no order.
func (t *Set) EachSessions() iter.Seq2[string, *Sessions] { return maps.All(t.sessions) }

// EachOutcome yields every business counter, in no order.
func (t *Set) EachOutcome() iter.Seq2[string, *float64] { return maps.All(t.outcomes) }

// EachError yields the count of every kind of error, in no order.
func (s *Series) EachError() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for kind, c := range s.errors {
			if !yield(kind, c.Count) {
				return
			}
		}
	}
}

// AddToBuckets adds each sample to counts, at the index of the first of the rising
// bounds that it does not pass, to three digits. One that passes them all is left out.
func (h *Histogram) AddToBuckets(bounds []time.Duration, counts []uint64) {
	i := 0
	for bucket, n := range h.buckets() {
		for lowestIn(bucket) > bounds[i] {
			if i++; i == len(bounds) {
				return
			}
		}
		counts[i] += uint64(n)
	}
}

// SumSeconds returns the sum of the samples.
func (h *Histogram) SumSeconds() float64 {
	return (float64(h.sumHigh)*(1<<64) + float64(h.sumLow)) / float64(time.Second)
}
