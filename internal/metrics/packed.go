package metrics

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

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
