package metrics

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// ChartPoint is the little of a span that a chart needs. Outlines add up in any
// order. Traffic that is counted apart is not in them.
type ChartPoint struct {
	Start       time.Duration               `cbor:"1,keyasint"`
	Width       time.Duration               `cbor:"2,keyasint"`
	All         ActionPoint                 `cbor:"3,keyasint"`
	Service     Sketch                      `cbor:"4,keyasint"`
	Lag         Sketch                      `cbor:"5,keyasint"`
	Actions     map[string]*ActionPoint     `cbor:"6,keyasint,omitempty"`
	Populations map[string]*PopulationPoint `cbor:"7,keyasint,omitempty"`
	Outcomes    map[string]*float64         `cbor:"8,keyasint,omitempty"`
}

// ActionPoint is a set of attempts.
type ActionPoint struct {
	Count   int64  `cbor:"1,keyasint,omitempty"`
	OK      int64  `cbor:"2,keyasint,omitempty"`
	Failed  int64  `cbor:"3,keyasint,omitempty"`
	Latency Sketch `cbor:"4,keyasint"`
}

// PopulationPoint has Desired and Active in client-seconds, and the rest in sessions.
type PopulationPoint struct {
	Desired int64 `cbor:"1,keyasint,omitempty"`
	Active  int64 `cbor:"2,keyasint,omitempty"`
	Started int64 `cbor:"3,keyasint,omitempty"`
	Dropped int64 `cbor:"4,keyasint,omitempty"`
}

// ChartPoints are those of the samples from First to Last: of a span, and of its late parts.
type ChartPoints struct {
	First  uint64        `cbor:"1,keyasint"`
	Last   uint64        `cbor:"2,keyasint"`
	Points []*ChartPoint `cbor:"3,keyasint"`
}

// ChartPoints returns those of the span and its late parts.
func (s *Span) ChartPoints() *ChartPoints {
	all := &ChartPoints{First: s.First, Last: s.Last}
	for _, late := range s.Late {
		all.Points = append(all.Points, late.ChartPoint())
	}
	all.Points = append(all.Points, s.ChartPoint())
	return all
}

// ChartPoint returns that of the span, without its late parts.
func (s *Span) ChartPoint() *ChartPoint {
	o := &ChartPoint{Start: s.Start, Width: s.Width}
	for key, series := range s.Metrics.series {
		if key.Apart == "" {
			o.All.add(series, fineSketch)
			o.Service.add(&series.Service, fineSketch)
			o.Lag.add(&series.Lag, fineSketch)
			entry(&o.Actions, key.Action).add(series, coarseSketch)
		}
	}
	for name, level := range s.ClientSeconds {
		*entry(&o.Populations, name) = PopulationPoint{Desired: int64(level.Desired), Active: int64(level.Active)}
	}
	for name, sessions := range s.Metrics.sessions {
		p := entry(&o.Populations, name)
		p.Started, p.Dropped = sessions.Started, sessions.Dropped
	}
	for name, total := range s.Metrics.outcomes {
		*entry(&o.Outcomes, name) = *total
	}
	return o
}

func (a *ActionPoint) add(s *Series, dropped int) {
	a.Count, a.OK, a.Failed = a.Count+s.Count(), a.OK+s.OK, a.Failed+s.Failed
	a.Latency.add(&s.Latency, dropped)
}

func (a *ActionPoint) merge(other *ActionPoint) {
	a.Count, a.OK, a.Failed = a.Count+other.Count, a.OK+other.OK, a.Failed+other.Failed
	a.Latency.merge(&other.Latency)
}

// Merge adds what other holds, and leaves Start and Width alone.
func (o *ChartPoint) Merge(other *ChartPoint) {
	o.All.merge(&other.All)
	o.Service.merge(&other.Service)
	o.Lag.merge(&other.Lag)
	for name, a := range other.Actions {
		entry(&o.Actions, name).merge(a)
	}
	for name, p := range other.Populations {
		sum := entry(&o.Populations, name)
		*sum = PopulationPoint{sum.Desired + p.Desired, sum.Active + p.Active, sum.Started + p.Started, sum.Dropped + p.Dropped}
	}
	for name, total := range other.Outcomes {
		*entry(&o.Outcomes, name) += *total
	}
}

// storedOutlines has none of the methods, which the codec would call again.
type storedOutlines ChartPoints

// MarshalBinary returns the stored form.
func (o *ChartPoints) MarshalBinary() ([]byte, error) { return cbor.Marshal((*storedOutlines)(o)) }

// UnmarshalBinary reads the stored form.
func (o *ChartPoints) UnmarshalBinary(data []byte) error {
	return cbor.Unmarshal(data, (*storedOutlines)(o))
}

// How many of a bucket number's bits a sketch drops. A percentile is then at most 0.8%, or 3.2%, too high.
const (
	fineSketch   = 3
	coarseSketch = 5
)

// Sketch is a histogram with fewer, wider buckets, so that a chart can keep one
// for each of its points. Only sketches that drop the same bits are merged.
type Sketch struct {
	dropped, first int
	counts         []uint32
	max            time.Duration
}

// cover makes room for the buckets from low to high.
func (s *Sketch) cover(low, high int) {
	if len(s.counts) == 0 {
		s.first = low
	}
	if low < s.first {
		s.counts, s.first = slices.Concat(make([]uint32, s.first-low), s.counts), low
	}
	s.counts = append(s.counts, make([]uint32, max(high+1-s.first-len(s.counts), 0))...)
}

func (s *Sketch) count(bucket int, n uint64) {
	if i := bucket - s.first; i < 0 || i >= len(s.counts) {
		s.cover(bucket, bucket)
	}
	sum := &s.counts[bucket-s.first]
	*sum = uint32(min(uint64(*sum)+n, math.MaxUint32))
}

func (s *Sketch) add(h *Histogram, dropped int) {
	if h.count == 0 {
		return
	}
	s.dropped, s.max = dropped, max(s.max, h.max)
	s.cover(bucketOf(min(h.min, MaxTrackable))>>dropped, bucketOf(min(h.max, MaxTrackable))>>dropped)
	for bucket, n := range h.paged() {
		s.count(bucket>>dropped, uint64(n))
	}
	for _, packed := range h.packed {
		for bucket, n := range unpacked(packed) {
			s.count(bucket>>dropped, uint64(n))
		}
	}
}

func (s *Sketch) merge(other *Sketch) {
	if len(other.counts) == 0 {
		return
	}
	s.dropped, s.max = other.dropped, max(s.max, other.max)
	s.cover(other.first, other.first+len(other.counts)-1)
	for i, n := range other.counts {
		s.count(other.first+i, uint64(n))
	}
}

// Percentile is in milliseconds, and NaN without samples. That of 100 is the exact maximum.
func (s *Sketch) Percentile(percent float64) float64 {
	var total, seen int64
	for _, n := range s.counts {
		total += int64(n)
	}
	if total == 0 {
		return math.NaN()
	}
	wanted := rank(percent, total)
	for i, n := range s.counts {
		if seen += int64(n); seen >= wanted && seen < total {
			return *millis(lowestIn((s.first+i+1)<<s.dropped) - 1)
		}
	}
	return *millis(s.max)
}

// MarshalBinary returns varints: the bits dropped, the first bucket, the maximum, and each count.
func (s *Sketch) MarshalBinary() (data []byte, _ error) {
	for _, n := range []uint64{uint64(s.dropped), uint64(s.first), uint64(s.max)} {
		data = binary.AppendUvarint(data, n)
	}
	for _, n := range s.counts {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data, nil
}

// UnmarshalBinary replaces s by a stored sketch.
func (s *Sketch) UnmarshalBinary(data []byte) error {
	var head [3]uint64
	counts, read := make([]uint32, 0, len(data)), 0
	for ; len(data) > 0; read++ {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			break
		}
		if data = data[size:]; read < len(head) {
			head[read] = n
		} else {
			counts = append(counts, uint32(n))
		}
	}
	if len(data) > 0 || read < len(head) || head[0] > rowBits || head[1] > bucketCount || head[2] > math.MaxInt64 {
		return errors.New("a sketch has impossible buckets")
	}
	*s = Sketch{int(head[0]), int(head[1]), counts, time.Duration(head[2])}
	return nil
}
