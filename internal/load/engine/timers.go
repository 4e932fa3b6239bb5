package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// A sleeper is woken with the time that it asked for, which is never later
// than the engine's and is the time from which its lateness counts.
type timerOwner interface {
	wake(e *Engine, at time.Duration)
}

// timer is embedded in its owner, so arming one allocates nothing.
type timer struct {
	owner timerOwner
	// position is the index in the heap plus one, or 0 when not armed.
	position int
}

type timerEntry struct {
	at    time.Duration
	timer *timer
}

// timerHeap is a four-way heap. container/heap would box every alarm.
type timerHeap []timerEntry

const fanOut = 4

func (h timerHeap) next() time.Duration {
	if len(h) == 0 {
		return traffic.Never
	}
	return h[0].at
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

// sift puts a where it belongs, starting from the hole at i.
func (h timerHeap) sift(i int, a timerEntry) {
	for i > 0 && a.at < h[(i-1)/fanOut].at {
		i = h.move((i-1)/fanOut, i)
	}
	for first := i*fanOut + 1; first < len(h); first = i*fanOut + 1 {
		least := first
		for c := first + 1; c < min(first+fanOut, len(h)); c++ {
			if h[c].at < h[least].at {
				least = c
			}
		}
		if h[least].at >= a.at {
			break
		}
		i = h.move(least, i)
	}
	h[i], a.timer.position = a, i+1
}

func (h timerHeap) move(from, to int) int {
	h[to] = h[from]
	h[to].timer.position = to + 1
	return from
}
