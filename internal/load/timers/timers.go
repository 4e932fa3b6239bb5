// Package timers orders timers by the time at which they fire. It reads no clock: its user pops those that are due.
package timers

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// Timer is embedded in its owner, so arming one allocates nothing.
type Timer[O any] struct {
	Owner O
	// position is the index in the heap plus one, or 0 when not armed.
	position int
}

// Armed reports whether the timer is in a heap.
func (t *Timer[O]) Armed() bool { return t.position != 0 }

type entry[O any] struct {
	at    time.Duration
	timer *Timer[O]
}

// Heap is a 4-ary min-heap. container/heap would allocate for every entry.
type Heap[O any] []entry[O]

const fanOut = 4

// Next returns when the first timer fires, or traffic.Never.
func (h Heap[O]) Next() time.Duration {
	if len(h) == 0 {
		return traffic.Never
	}
	return h[0].at
}

// Due returns when t fires, or traffic.Never if it is not armed.
func (h Heap[O]) Due(t *Timer[O]) time.Duration {
	if !t.Armed() {
		return traffic.Never
	}
	return h[t.position-1].at
}

// Set arms or moves t; traffic.Never disarms it.
func (h *Heap[O]) Set(t *Timer[O], at time.Duration) {
	if at == traffic.Never {
		h.Stop(t)
		return
	}
	if t.position == 0 {
		if len(*h) == cap(*h) {
			*h = slices.Grow(*h, len(*h)) // append grows a large slice by a quarter, which leaves four times the garbage
		}
		*h = append(*h, entry[O]{})
		t.position = len(*h)
	}
	h.sift(t.position-1, entry[O]{at, t})
}

// Stop disarms t, if it is armed.
func (h *Heap[O]) Stop(t *Timer[O]) {
	if t.position == 0 {
		return
	}
	i, end := t.position-1, len(*h)-1
	last := (*h)[end]
	(*h)[end], t.position = entry[O]{}, 0
	*h = (*h)[:end]
	if i < end {
		h.sift(i, last)
	}
}

// Pop removes the first timer, and returns it with its time.
func (h *Heap[O]) Pop() (*Timer[O], time.Duration) {
	first := (*h)[0]
	h.Stop(first.timer)
	return first.timer, first.at
}

// sift puts an entry where it belongs, starting from the hole at i.
func (h Heap[O]) sift(i int, e entry[O]) {
	for i > 0 && e.at < h[(i-1)/fanOut].at {
		i = h.move((i-1)/fanOut, i)
	}
	for first := i*fanOut + 1; first < len(h); first = i*fanOut + 1 {
		least := first
		for c := first + 1; c < min(first+fanOut, len(h)); c++ {
			if h[c].at < h[least].at {
				least = c
			}
		}
		if h[least].at >= e.at {
			break
		}
		i = h.move(least, i)
	}
	h[i], e.timer.position = e, i+1
}

func (h Heap[O]) move(from, to int) int {
	h[to] = h[from]
	h[to].timer.position = to + 1
	return from
}
