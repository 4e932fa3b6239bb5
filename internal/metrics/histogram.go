// Package metrics counts what a run does and how long it takes, merges those counts across time and agents, and
// computes the figures of a report from them. The central type is Set.
package metrics

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// Buckets are laid out as in an HdrHistogram with a unit of 1 ns and 3 digits: two rows of 1,024 buckets that are 1 ns
// wide, then one row for each doubling. A row is allocated in pages of 32 buckets.
const (
	rowBits  = 10
	pageBits = 5
	rowCount = 33

	rowSize     = 1 << rowBits
	pageSize    = 1 << pageBits
	bucketCount = rowCount * rowSize

	// maxPackedBytes limits Histogram.packed, with each slice counted as its length plus sliceHeaderBytes.
	maxPackedBytes   = 16 << 10
	sliceHeaderBytes = 24

	// A histogram of up to maxPackedSamples is merged in packed form (see pack): most samples would need a page each.
	maxPackedSamples = 1000

	// MaxTrackable is the longest duration that has its own bucket, about 73 minutes.
	MaxTrackable = time.Duration(1<<(rowCount-1+rowBits) - 1)
)

// Histogram holds durations to three significant digits, and their exact count, sum, minimum and maximum. The zero
// Histogram is empty and ready to use. Do not record to a Histogram after copying it.
type Histogram struct {
	count int64
	// overflow counts the samples that were longer than MaxTrackable.
	overflow int64
	min, max time.Duration
	// The sum has 128 bits: 64 would overflow at 292 years, which 100,000 clients accumulate in little over a day.
	sumHigh, sumLow uint64

	// Rows and their pages are allocated on first use, and never freed. The bit masks named used mark the ones that hold
	// counts, so that reading and resetting skip the rest.
	rows *[rowCount]*row
	used uint64
	// packed holds further counts in their stored encoding, and packedBytes is its size. Unpacking many at once is several
	// times faster than one at a time, which misses the CPU cache on every page. The slices are immutable.
	packed      [][]byte
	packedBytes int
}

type row struct {
	pages [rowSize / pageSize]*[pageSize]int64
	used  uint64
}

// bucketOf returns the index of the bucket that holds d, for 0 ≤ d ≤ MaxTrackable.
func bucketOf(d time.Duration) int {
	shift := bits.Len64(uint64(d)|(2*rowSize-1)) - (rowBits + 1)
	return shift<<rowBits + int(d>>shift)
}

// lowerBound returns the shortest duration that falls in a bucket.
func lowerBound(bucket int) time.Duration {
	shift := max(bucket>>rowBits-1, 0)
	return time.Duration(bucket-shift<<rowBits) << shift
}

// Record adds one sample. A negative one counts as 0. One above MaxTrackable goes in the last bucket, but counts in
// full towards the mean and the maximum.
func (h *Histogram) Record(d time.Duration) {
	d = max(d, 0)
	h.extendRange(d, d)
	h.addSum(0, uint64(d))
	if d > MaxTrackable {
		h.overflow++
		d = MaxTrackable
	}
	h.add(bucketOf(d), 1)
}

// RecordPaced records d and corrects for coordinated omission, by HdrHistogram's expected-interval rule: it also
// records what a client sending every interval missed, which is d-interval, d-2*interval and so on down to interval.
func (h *Histogram) RecordPaced(d, interval time.Duration) {
	h.Record(d)
	if interval <= 0 || d <= interval {
		return
	}
	// Each iteration fills one bucket, so that a long stall with a short interval takes bounded work.
	for longest := d - interval; longest >= interval; {
		bucket, floor := bucketCount-1, MaxTrackable+1
		if longest <= MaxTrackable {
			bucket = bucketOf(longest)
			floor = lowerBound(bucket)
		}
		n := (longest-max(floor, interval))/interval + 1
		shortest := longest - (n-1)*interval
		h.extendRange(shortest, longest)
		high, low := bits.Mul64(uint64(n), uint64(shortest)+uint64(longest))
		h.addSum(high>>1, high<<63|low>>1)
		if longest > MaxTrackable {
			h.overflow += int64(n)
		}
		h.add(bucket, int64(n))
		longest = shortest - interval
	}
}

func (h *Histogram) extendRange(shortest, longest time.Duration) {
	if h.count == 0 || shortest < h.min {
		h.min = shortest
	}
	h.max = max(h.max, longest)
}

func (h *Histogram) addSum(high, low uint64) {
	var carry uint64
	h.sumLow, carry = bits.Add64(h.sumLow, low, 0)
	h.sumHigh += high + carry
}

func (h *Histogram) add(bucket int, n int64) {
	h.page(bucket)[bucket&(pageSize-1)] += n
	h.count += n
}

// page returns the page that holds a bucket, and marks it as used.
func (h *Histogram) page(bucket int) *[pageSize]int64 {
	if h.rows == nil {
		h.rows = new([rowCount]*row)
	}
	i, j := bucket>>rowBits, bucket&(rowSize-1)>>pageBits
	r := h.rows[i]
	if r == nil {
		r = new(row)
		h.rows[i] = r
	}
	if r.pages[j] == nil {
		r.pages[j] = new([pageSize]int64)
	}
	if r.used&(1<<j) == 0 { // a row may share a cache line with another core's data, so it is seldom written
		r.used |= 1 << j
	}
	h.used |= 1 << i
	return r.pages[j]
}

// Count returns the number of samples.
func (h *Histogram) Count() int64 { return h.count }

// Min returns the shortest sample, or 0 if there is none.
func (h *Histogram) Min() time.Duration { return h.min }

// Max returns the longest sample, or 0 if there is none.
func (h *Histogram) Max() time.Duration { return h.max }

func (h *Histogram) mean() time.Duration {
	if h.count == 0 {
		return 0
	}
	mean, _ := bits.Div64(h.sumHigh, h.sumLow, uint64(h.count))
	return time.Duration(mean)
}

// Merge adds the samples of other.
func (h *Histogram) Merge(other *Histogram) {
	if other.count == 0 {
		return
	}
	h.extendRange(other.min, other.max)
	h.addSum(other.sumHigh, other.sumLow)
	h.overflow += other.overflow
	h.count += other.count
	if h.rows == nil && other.used != 0 && other.count <= maxPackedSamples {
		packed := other.packPages(make([]byte, 0, 3*other.count+2))
		h.packed, h.packedBytes = append(h.packed, packed), h.packedBytes+len(packed)+sliceHeaderBytes
	} else {
		h.mergePages(other)
	}
	h.packed, h.packedBytes = append(h.packed, other.packed...), h.packedBytes+other.packedBytes
	if h.packedBytes > maxPackedBytes {
		h.unpack()
	}
}

func (h *Histogram) mergePages(other *Histogram) {
	for i := range setBits(other.used) {
		for j := range setBits(other.rows[i].used) {
			page := h.page(i<<rowBits | j<<pageBits)
			for k, n := range other.rows[i].pages[j] {
				page[k] += n
			}
		}
	}
}

// buckets yields each bucket that holds samples with its count, lowest first.
func (h *Histogram) buckets() iter.Seq2[int, int64] {
	if len(h.packed) == 0 {
		return h.paged()
	}
	if h.used == 0 && len(h.packed) == 1 {
		return unpacked(h.packed[0])
	}
	return func(yield func(int, int64) bool) {
		merged := scratch.Get().(*Histogram) // a copy, so that concurrent reads are safe
		defer scratch.Put(merged)
		merged.reset()
		merged.packed = slices.Clone(h.packed)
		merged.mergePages(h)
		merged.unpack()
		merged.paged()(yield)
	}
}

// scratch reuses histograms, because allocating their pages costs more than clearing them.
var scratch = sync.Pool{New: func() any { return new(Histogram) }}

// paged is like buckets, but ignores the packed counts.
func (h *Histogram) paged() iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for i := range setBits(h.used) {
			for j := range setBits(h.rows[i].used) {
				for k, n := range h.rows[i].pages[j] {
					if n != 0 && !yield(i<<rowBits|j<<pageBits|k, n) {
						return
					}
				}
			}
		}
	}
}

// reset empties the histogram and keeps its pages for the next samples.
func (h *Histogram) reset() {
	for i := range setBits(h.used) {
		r := h.rows[i]
		for j := range setBits(r.used) {
			clear(r.pages[j][:])
		}
		r.used = 0
	}
	*h = Histogram{rows: h.rows}
}

func setBits(mask uint64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; mask != 0; mask &= mask - 1 {
			if !yield(bits.TrailingZeros64(mask)) {
				return
			}
		}
	}
}

// packPages is an inlined pack(packed, h.paged()), which avoids a function call for each bucket.
func (h *Histogram) packPages(packed []byte) []byte {
	previous := 0
	for rows := h.used; rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows)
		for pages := h.rows[i].used; pages != 0; pages &= pages - 1 {
			j := bits.TrailingZeros64(pages)
			page := h.rows[i].pages[j]
			for k := 0; k < pageSize; k += 4 {
				if page[k]|page[k+1]|page[k+2]|page[k+3] == 0 {
					continue
				}
				for l, n := range page[k : k+4] {
					if bucket := i<<rowBits | j<<pageBits | (k + l); n != 0 {
						packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(bucket-previous)), uint64(n))
						previous = bucket
					}
				}
			}
		}
	}
	return packed
}

// pack appends two varints for each bucket: its distance from the previous bucket, and its count.
func pack(packed []byte, buckets iter.Seq2[int, int64]) []byte {
	previous := 0
	for bucket, n := range buckets {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(bucket-previous)), uint64(n))
		previous = bucket
	}
	return packed
}

// unpack moves the packed counts into the rows.
func (h *Histogram) unpack() {
	var pages [bucketCount / pageSize]*[pageSize]int64 // caches the lookups through the rows
	for _, packed := range h.packed {
		for bucket, at := uint64(0), 0; at < len(packed); {
			step, n, size := uint64(packed[at]), uint64(packed[at+1]), 2
			if step|n >= 0x80 { // a varint of more than one byte
				step, n, size = readPair(packed[at:])
			}
			bucket, at = bucket+step, at+size
			page := &pages[bucket>>pageBits]
			if *page == nil {
				*page = h.page(int(bucket))
			}
			(*page)[bucket&(pageSize-1)] += int64(n)
		}
	}
	clear(h.packed)
	h.packed, h.packedBytes = h.packed[:0], 0
}

// readPair reads the two varints of one packed bucket. size is 0 if they are invalid.
func readPair(packed []byte) (step, n uint64, size int) {
	step, i := binary.Uvarint(packed)
	n, j := binary.Uvarint(packed[max(i, 0):])
	if i <= 0 || j <= 0 {
		return 0, 0, 0
	}
	return step, n, i + j
}

func unpacked(packed []byte) iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		for bucket, at := 0, 0; at < len(packed); {
			step, n, size := readPair(packed[at:])
			bucket, at = bucket+int(step), at+size
			if !yield(bucket, int64(n)) {
				return
			}
		}
	}
}
