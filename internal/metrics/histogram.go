// Package metrics counts what a run does and how long it takes, merges those
// counts over time and agents, and turns them into the figures of a report.
package metrics

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// Buckets are laid out as HdrHistogram's are for a unit of 1 ns and 3 digits:
// two rows of 1,024 buckets 1 ns wide, then one row for each doubling.
const (
	rowBits  = 10
	pageBits = 5
	rowCount = 33

	rowSize     = 1 << rowBits
	pageSize    = 1 << pageBits
	bucketCount = rowCount * rowSize

	// maxBacklog bounds the bytes of packed buckets, with sliceSize for each slice's header.
	maxBacklog = 16 << 10
	sliceSize  = 24

	// fewSamples are copied packed, since most would need a page of their own.
	fewSamples = 1000

	// MaxTrackable is the longest time that has a bucket of its own, about 73 minutes.
	MaxTrackable = time.Duration(1<<(rowCount-1+rowBits) - 1)
)

// Histogram holds times to three digits, and their exact count, sum, minimum
// and maximum. The zero Histogram is empty and ready. It must not be recorded
// to after being copied.
type Histogram struct {
	count int64
	// beyond counts the samples that were longer than Top.
	beyond   int64
	min, max time.Duration
	// The sum takes 128 bits: 64 would overflow at 292 years of waiting, which
	// 100,000 clients gather in little over a day.
	sumHigh, sumLow uint64

	// Rows and their pages are allocated on first touch and kept. The masks say
	// which hold counts, so that reading and emptying cost only what was touched.
	rows *[rowCount]*row
	used uint64
	// packed are further buckets, as they were loaded, and backlog is their size in
	// bytes. Adding many at once to the rows is several times faster than one at
	// a time, when every page has left the processor's cache. None is ever changed.
	packed  [][]byte
	backlog int
}

type row struct {
	pages [rowSize / pageSize]*[pageSize]int64
	used  uint64
}

// bucketOf returns the index of the bucket that holds d, for 0 ≤ d ≤ Top.
func bucketOf(d time.Duration) int {
	shift := bits.Len64(uint64(d)|(2*rowSize-1)) - (rowBits + 1)
	return shift<<rowBits + int(d>>shift)
}

// lowestIn returns the shortest time that falls in a bucket.
func lowestIn(bucket int) time.Duration {
	shift := max(bucket>>rowBits-1, 0)
	return time.Duration(bucket-shift<<rowBits) << shift
}

// Record adds one sample. A negative one counts as 0; one beyond Top goes in the
// last bucket, and still counts in full towards the mean and the maximum.
func (h *Histogram) Record(d time.Duration) {
	d = max(d, 0)
	h.widen(d, d)
	h.addSum(0, uint64(d))
	if d > MaxTrackable {
		h.beyond++
		d = MaxTrackable
	}
	h.add(bucketOf(d), 1)
}

// RecordPaced adds d, and the samples that a client which sends every interval
// would have taken had d not held it up: d less one interval, less two, and so
// on down to interval. That is HdrHistogram's expected-interval rule.
func (h *Histogram) RecordPaced(d, interval time.Duration) {
	h.Record(d)
	if interval <= 0 || d <= interval {
		return
	}
	// A bucket at a time, so that a long stall at a short pace takes bounded work.
	for most := d - interval; most >= interval; {
		bucket, floor := bucketCount-1, MaxTrackable+1
		if most <= MaxTrackable {
			bucket = bucketOf(most)
			floor = lowestIn(bucket)
		}
		n := (most-max(floor, interval))/interval + 1
		least := most - (n-1)*interval
		h.widen(least, most)
		high, low := bits.Mul64(uint64(n), uint64(least)+uint64(most))
		h.addSum(high>>1, high<<63|low>>1)
		if most > MaxTrackable {
			h.beyond += int64(n)
		}
		h.add(bucket, int64(n))
		most = least - interval
	}
}

func (h *Histogram) widen(least, most time.Duration) {
	if h.count == 0 || least < h.min {
		h.min = least
	}
	h.max = max(h.max, most)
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

// page returns the one that holds a bucket, and marks it as used.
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
	r.used |= 1 << j
	h.used |= 1 << i
	return r.pages[j]
}

// Count returns the number of samples.
func (h *Histogram) Count() int64 { return h.count }

// Min returns the shortest sample, or 0 if there is none.
func (h *Histogram) Min() time.Duration { return h.min }

// Max returns the longest sample, or 0 if there is none.
func (h *Histogram) Max() time.Duration { return h.max }

// mean returns the average sample, or 0 if there is none.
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
	h.widen(other.min, other.max)
	h.addSum(other.sumHigh, other.sumLow)
	h.beyond += other.beyond
	h.count += other.count
	if h.rows == nil && other.used != 0 && other.count <= fewSamples {
		packed := other.packPages(make([]byte, 0, 3*other.count+2))
		h.packed, h.backlog = append(h.packed, packed), h.backlog+len(packed)+sliceSize
	} else {
		h.mergePages(other)
	}
	h.packed, h.backlog = append(h.packed, other.packed...), h.backlog+other.backlog
	if h.backlog > maxBacklog {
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
		whole := scratch.Get().(*Histogram) // reading changes nothing, so many may read at once
		defer scratch.Put(whole)
		whole.reset()
		whole.packed = slices.Clone(h.packed)
		whole.mergePages(h)
		whole.unpack()
		whole.paged()(yield)
	}
}

// scratch holds histograms for their pages, which cost more to make than to empty.
var scratch = sync.Pool{New: func() any { return new(Histogram) }}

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

// packPages is pack(packed, h.paged()) without a call for each bucket.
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
						packed, previous = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(bucket-previous)), uint64(n)), bucket
					}
				}
			}
		}
	}
	return packed
}

func pack(packed []byte, buckets iter.Seq2[int, int64]) []byte {
	previous := 0
	for bucket, n := range buckets {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(bucket-previous)), uint64(n))
		previous = bucket
	}
	return packed
}

// unpack moves the packed buckets to the rows. They are varints that alternate
// the distance from the previous bucket and a count.
func (h *Histogram) unpack() {
	// pages spares all but the first bucket of each page the way through the rows.
	var pages [bucketCount / pageSize]*[pageSize]int64
	for _, packed := range h.packed {
		for bucket, at := uint64(0), 0; at < len(packed); {
			step, n, size := uint64(packed[at]), uint64(packed[at+1]), 2
			if step|n >= 0x80 {
				step, n, size = pair(packed[at:])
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
	h.packed, h.backlog = h.packed[:0], 0
}

// pair reads two varints. Their size is 0 if they are damaged.
func pair(packed []byte) (step, n uint64, size int) {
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
			step, n, size := pair(packed[at:])
			if bucket, at = bucket+int(step), at+size; !yield(bucket, int64(n)) {
				return
			}
		}
	}
}
