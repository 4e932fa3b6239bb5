package metrics

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// ChartPoint is the small subset of a Span that a chart needs. It excludes auxiliary traffic (see Key).
type ChartPoint struct {
	Start       time.Duration               `cbor:"1,keyasint"`
	Width       time.Duration               `cbor:"2,keyasint"`
	All         ActionPoint                 `cbor:"3,keyasint"`
	Service     Sketch                      `cbor:"4,keyasint"`
	Lag         Sketch                      `cbor:"5,keyasint"`
	Actions     map[string]*ActionPoint     `cbor:"6,keyasint,omitempty"`
	Populations map[string]*PopulationPoint `cbor:"7,keyasint,omitempty"`
	Outcomes    map[string]*float64         `cbor:"8,keyasint,omitempty"`
	Queues      map[string]*QueuePoint      `cbor:"9,keyasint,omitempty"`
}

// ActionPoint holds the attempts of one action, or of all, in a ChartPoint.
type ActionPoint struct {
	Count   int64  `cbor:"1,keyasint,omitempty"`
	OK      int64  `cbor:"2,keyasint,omitempty"`
	Failed  int64  `cbor:"3,keyasint,omitempty"`
	Latency Sketch `cbor:"4,keyasint"`

	BytesSent     int64 `cbor:"5,keyasint,omitempty"`
	BytesReceived int64 `cbor:"6,keyasint,omitempty"`
}

// PopulationPoint is one population in a ChartPoint. Desired and Active are in client-seconds, the rest in sessions.
type PopulationPoint struct {
	Desired int64 `cbor:"1,keyasint,omitempty"`
	Active  int64 `cbor:"2,keyasint,omitempty"`
	Started int64 `cbor:"3,keyasint,omitempty"`
	Dropped int64 `cbor:"4,keyasint,omitempty"`

	Open OpenLoad `cbor:"5,keyasint,omitzero"`
}

// OpenLoad is the part of a population's load from the time in which it was open. An apply can change a population's
// curve or its model, and the latest configuration then no longer says what came before.
type OpenLoad struct {
	// Wanted is the sessions that the curve asked for, unless there was a total_sessions. Started is those that began.
	Wanted  float64 `cbor:"1,keyasint,omitempty"`
	Started int64   `cbor:"2,keyasint,omitempty"`
	// Desired and Active are in client-seconds.
	Desired int64 `cbor:"3,keyasint,omitempty"`
	Active  int64 `cbor:"4,keyasint,omitempty"`
}

func (l *OpenLoad) merge(other OpenLoad) {
	l.Wanted, l.Started = l.Wanted+other.Wanted, l.Started+other.Started
	l.Desired, l.Active = l.Desired+other.Desired, l.Active+other.Active
}

// ChartPoints holds the points of a span, and of the earlier spans whose samples arrived late (Span.Late). Together
// they cover the samples with the sequence numbers First to Last.
type ChartPoints struct {
	First  uint64        `cbor:"1,keyasint"`
	Last   uint64        `cbor:"2,keyasint"`
	Points []*ChartPoint `cbor:"3,keyasint"`
}

// ChartPoints returns the points of the span and of s.Late.
func (s *Span) ChartPoints() *ChartPoints {
	points := &ChartPoints{First: s.First, Last: s.Last}
	for _, late := range s.Late {
		points.Points = append(points.Points, late.ChartPoint())
	}
	points.Points = append(points.Points, s.ChartPoint())
	return points
}

// ChartPoint returns the point of the span, without s.Late.
func (s *Span) ChartPoint() *ChartPoint {
	point := &ChartPoint{Start: s.Start, Width: s.Width}
	for key, series := range s.Metrics.series {
		if key.Auxiliary == "" {
			point.All.add(series, fineShift)
			point.Service.add(&series.Service, fineShift)
			point.Lag.add(&series.Lag, fineShift)
			entry(&point.Actions, key.Action).add(series, coarseShift)
		}
	}
	for name, level := range s.ClientSeconds {
		*entry(&point.Populations, name) = PopulationPoint{Desired: int64(level.Desired), Active: int64(level.Active)}
	}
	for name, sessions := range s.Metrics.sessions {
		p := entry(&point.Populations, name)
		p.Started, p.Dropped, p.Open = sessions.Started, sessions.Dropped, sessions.Open
	}
	for name, total := range s.Metrics.outcomes {
		*entry(&point.Outcomes, name) = *total
	}
	for name, q := range s.Metrics.queues {
		entry(&point.Queues, name).add(q)
	}
	return point
}

func (a *ActionPoint) add(s *Series, shift int) {
	a.Count, a.OK, a.Failed = a.Count+s.Count(), a.OK+s.OK, a.Failed+s.Failed
	a.Latency.add(&s.Latency, shift)
	if n := s.counters[BytesSent]; n != nil {
		a.BytesSent += *n
	}
	if n := s.counters[BytesReceived]; n != nil {
		a.BytesReceived += *n
	}
}

func (a *ActionPoint) merge(other *ActionPoint) {
	a.Count, a.OK, a.Failed = a.Count+other.Count, a.OK+other.OK, a.Failed+other.Failed
	a.Latency.merge(&other.Latency)
	a.BytesSent, a.BytesReceived = a.BytesSent+other.BytesSent, a.BytesReceived+other.BytesReceived
}

// Merge adds other's counts, in any order. It does not change Start or Width.
func (point *ChartPoint) Merge(other *ChartPoint) {
	point.All.merge(&other.All)
	point.Service.merge(&other.Service)
	point.Lag.merge(&other.Lag)
	for name, a := range other.Actions {
		entry(&point.Actions, name).merge(a)
	}
	for name, p := range other.Populations {
		sum := entry(&point.Populations, name)
		sum.Desired, sum.Active = sum.Desired+p.Desired, sum.Active+p.Active
		sum.Started, sum.Dropped = sum.Started+p.Started, sum.Dropped+p.Dropped
		sum.Open.merge(p.Open)
	}
	for name, total := range other.Outcomes {
		*entry(&point.Outcomes, name) += *total
	}
	for name, q := range other.Queues {
		entry(&point.Queues, name).merge(q)
	}
}

// storedChartPoints has no methods, so that the CBOR library does not call MarshalBinary recursively.
type storedChartPoints ChartPoints

// MarshalBinary returns the stored form.
func (points *ChartPoints) MarshalBinary() ([]byte, error) {
	return cbor.Marshal((*storedChartPoints)(points))
}

// UnmarshalBinary reads the stored form.
func (points *ChartPoints) UnmarshalBinary(data []byte) error {
	return cbor.Unmarshal(data, (*storedChartPoints)(points))
}

// A Sketch drops this many low bits of a bucket's index. Percentiles are then at most 0.8%, or 3.2%, too high.
const (
	fineShift   = 3
	coarseShift = 5
)

// Sketch is a histogram with fewer, wider buckets, so that a chart can keep one for each of its points. Only sketches
// with the same shift can be merged.
type Sketch struct {
	shift, first int
	counts       []uint32
	max          time.Duration
}

// grow extends counts to cover the buckets from low to high.
func (s *Sketch) grow(low, high int) {
	if len(s.counts) == 0 {
		s.first = low
	}
	if low < s.first {
		s.counts, s.first = slices.Concat(make([]uint32, s.first-low), s.counts), low
	}
	s.counts = append(s.counts, make([]uint32, max(high+1-s.first-len(s.counts), 0))...)
}

func (s *Sketch) addCount(bucket int, n uint64) {
	if i := bucket - s.first; i < 0 || i >= len(s.counts) {
		s.grow(bucket, bucket)
	}
	sum := &s.counts[bucket-s.first]
	*sum = uint32(min(uint64(*sum)+n, math.MaxUint32))
}

func (s *Sketch) add(h *Histogram, shift int) {
	if h.count == 0 {
		return
	}
	s.shift, s.max = shift, max(s.max, h.max)
	s.grow(bucketOf(min(h.min, MaxTrackable))>>shift, bucketOf(min(h.max, MaxTrackable))>>shift)
	for bucket, n := range h.paged() {
		s.addCount(bucket>>shift, uint64(n))
	}
	for _, packed := range h.packed {
		for bucket, n := range unpacked(packed) {
			s.addCount(bucket>>shift, uint64(n))
		}
	}
}

func (s *Sketch) merge(other *Sketch) {
	if len(other.counts) == 0 {
		return
	}
	s.shift, s.max = other.shift, max(s.max, other.max)
	s.grow(other.first, other.first+len(other.counts)-1)
	for i, n := range other.counts {
		s.addCount(other.first+i, uint64(n))
	}
}

// Percentile returns milliseconds, or NaN without samples. The 100th percentile is the exact maximum.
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
		seen += int64(n)
		if seen >= wanted && seen < total {
			return *millis(lowerBound((s.first+i+1)<<s.shift) - 1)
		}
	}
	return *millis(s.max)
}

// MarshalBinary returns varints: the shift, the first bucket, the maximum, and each count.
func (s *Sketch) MarshalBinary() (data []byte, _ error) {
	for _, n := range []uint64{uint64(s.shift), uint64(s.first), uint64(s.max)} {
		data = binary.AppendUvarint(data, n)
	}
	for _, n := range s.counts {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data, nil
}

// UnmarshalBinary replaces s by a stored sketch.
func (s *Sketch) UnmarshalBinary(data []byte) error {
	var head [3]uint64 // the shift, the first bucket and the maximum
	counts, read := make([]uint32, 0, len(data)), 0
	for ; len(data) > 0; read++ {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			break
		}
		data = data[size:]
		if read < len(head) {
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
