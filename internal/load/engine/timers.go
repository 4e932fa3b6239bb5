package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// timerOwner is woken with the time that it set. That is never after the engine's time, and lateness counts from it.
type timerOwner interface {
	wake(e *Engine, at time.Duration)
}

// timer is embedded in its owner, so arming one allocates nothing.
type timer struct {
	owner timerOwner
	// position is the index in the heap plus one, or 0 when not armed.
	position int
}

func (t *timer) armed() bool { return t.position != 0 }

type timerEntry struct {
	at    time.Duration
	timer *timer
}

// timerHeap is a 4-ary min-heap. container/heap would allocate for every entry.
type timerHeap []timerEntry

const fanOut = 4

func (h timerHeap) next() time.Duration {
	if len(h) == 0 {
		return traffic.Never
	}
	return h[0].at
}

// due returns when t fires, or traffic.Never if it is not armed.
func (h timerHeap) due(t *timer) time.Duration {
	if !t.armed() {
		return traffic.Never
	}
	return h[t.position-1].at
}

// set arms or moves t; traffic.Never disarms it.
func (h *timerHeap) set(t *timer, at time.Duration) {
	if at == traffic.Never {
		h.stop(t)
		return
	}
	if t.position == 0 {
		*h = append(*h, timerEntry{})
		t.position = len(*h)
	}
	h.sift(t.position-1, timerEntry{at, t})
}

func (h *timerHeap) stop(t *timer) {
	if t.position == 0 {
		return
	}
	i, end := t.position-1, len(*h)-1
	last := (*h)[end]
	(*h)[end], t.position = timerEntry{}, 0
	*h = (*h)[:end]
	if i < end {
		h.sift(i, last)
	}
}

func (h *timerHeap) pop() (*timer, time.Duration) {
	first := (*h)[0]
	h.stop(first.timer)
	return first.timer, first.at
}

// sift puts an entry where it belongs, starting from the hole at i.
func (h timerHeap) sift(i int, entry timerEntry) {
	for i > 0 && entry.at < h[(i-1)/fanOut].at {
		i = h.move((i-1)/fanOut, i)
	}
	for first := i*fanOut + 1; first < len(h); first = i*fanOut + 1 {
		least := first
		for c := first + 1; c < min(first+fanOut, len(h)); c++ {
			if h[c].at < h[least].at {
				least = c
			}
		}
		if h[least].at >= entry.at {
			break
		}
		i = h.move(least, i)
	}
	h[i], entry.timer.position = entry, i+1
}

func (h timerHeap) move(from, to int) int {
	h[to] = h[from]
	h[to].timer.position = to + 1
	return from
}
