package metrics

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"
)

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
