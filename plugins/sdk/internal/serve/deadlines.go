package serve

import (
	"cmp"
	"container/heap"
	"math"
	"sync/atomic"
	"time"
)

// deadlines tracks when a stream's calls are due, with one timer. Nearly every call is answered before the timer next
// fires, so calls wait in an unordered list, and only those that are left then enter the heap.
type deadlines struct {
	epoch    time.Time // the zero of due times
	unsorted callHeap  // in no order
	sorted   callHeap
	expire   func()
	timer    *time.Timer
	armed    bool
	armedFor time.Duration
}

// deadlineEntry is a call's place in deadlines.
type deadlineEntry struct {
	due      time.Duration // when the call times out or, once cancelled, is answered without its handler
	position int32
	list     deadlineList
}

type deadlineList uint8

const (
	inNoList deadlineList = iota
	inUnsorted
	inSorted
)

// add makes a call that has no deadline due a while after start, a time since d.epoch.
func (d *deadlines) add(c *Call, start, after time.Duration) {
	c.due, c.list = start+min(after, math.MaxInt64-start), inUnsorted
	d.unsorted.Push(c)
	if !d.armed || c.due < d.armedFor {
		d.arm(c.due)
	}
}

func (d *deadlines) remove(c *Call) {
	switch c.list {
	case inUnsorted:
		d.unsorted.Swap(int(c.position), len(d.unsorted)-1)
		d.unsorted.Pop()
	case inSorted:
		heap.Remove(&d.sorted, int(c.position))
	case inNoList:
	}
	c.list = inNoList
}

// pop removes and returns a call that is due. If there is none, it returns nil and sets the timer for the next one.
func (d *deadlines) pop(now time.Time) *Call {
	for len(d.unsorted) > 0 {
		c := d.unsorted.Pop().(*Call)
		c.list = inSorted
		heap.Push(&d.sorted, c)
	}
	if len(d.sorted) == 0 {
		d.armed = false
		return nil
	}
	first := d.sorted[0]
	if first.due > now.Sub(d.epoch) {
		d.arm(first.due)
		return nil
	}
	d.remove(first)
	return first
}

func (d *deadlines) arm(due time.Duration) {
	d.armed, d.armedFor = true, due
	if wait := due - time.Since(d.epoch); d.timer == nil {
		d.timer = time.AfterFunc(wait, d.expire)
	} else {
		d.timer.Reset(wait)
	}
}

type callHeap []*Call

func (h callHeap) Len() int           { return len(h) }
func (h callHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h callHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = int32(i), int32(j)
}

func (h *callHeap) Push(x any) {
	c := x.(*Call)
	c.position = int32(len(*h))
	*h = append(*h, c)
}

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return c
}

// sendDeadline is the time until which calls may begin. Calls share one sendDeadline for as long as each new batch
// extends it before it passes, that is, while the agent's heartbeat is unbroken.
type sendDeadline struct{ untilUnixMilli atomic.Int64 }

// renew returns the deadline for a new batch. A deadline that has passed is replaced rather than extended, so that
// calls which were due during an outage are not sent late.
func (d *sendDeadline) renew(now time.Time, startBy int64) *sendDeadline {
	startBy = cmp.Or(startBy, math.MaxInt64)
	if d == nil || !d.allows(now) || startBy < d.untilUnixMilli.Load() {
		d = &sendDeadline{}
	}
	d.untilUnixMilli.Store(startBy)
	return d
}

func (d *sendDeadline) allows(now time.Time) bool { return now.UnixMilli() < d.untilUnixMilli.Load() }
