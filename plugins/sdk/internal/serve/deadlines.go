package serve

import (
	"container/heap"
	"context"
	"time"
)

const (
	// patience is how long a handler has to return once its call has ended.
	// After that the call is answered without it.
	patience = 500 * time.Millisecond
	// unscheduled is the slot of a call that is not among the deadlines.
	unscheduled = -1
)

// cancel ends a call's context. It needs s.mu.
func (s *Server) cancel(c *Call, cause error, now time.Time) {
	if c.end(cause) {
		s.deadlines.set(c, now.Add(patience))
	}
}

func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for c := s.deadlines.pop(now); c != nil; c = s.deadlines.pop(now) {
		if cause := c.Err(); cause != nil {
			if !c.hasBegun() {
				cause = c.begin() // it is still in the queue, and this says why it cannot go
			}
			reply := c.outcome(cause)
			s.answer(c, &reply)
		} else {
			s.cancel(c, context.DeadlineExceeded, now)
		}
	}
}

// deadlines times all calls with one timer, which a call that is answered in
// time almost never touches.
type deadlines struct {
	calls  callHeap
	expire func()
	timer  *time.Timer
	armed  time.Time // zero when the timer is not set
}

func (d *deadlines) set(c *Call, due time.Time) {
	d.remove(c)
	c.due = due
	heap.Push(&d.calls, c)
	if d.armed.IsZero() || due.Before(d.armed) {
		d.arm(due)
	}
}

func (d *deadlines) remove(c *Call) {
	if c.slot != unscheduled {
		heap.Remove(&d.calls, c.slot)
	}
}

// pop returns a call that is due. When none is, it sets the timer for the next.
func (d *deadlines) pop(now time.Time) *Call {
	switch {
	case len(d.calls) == 0:
		d.armed = time.Time{}
	case d.calls[0].due.After(now):
		d.arm(d.calls[0].due)
	default:
		return heap.Pop(&d.calls).(*Call)
	}
	return nil
}

func (d *deadlines) arm(due time.Time) {
	if d.armed = due; d.timer == nil {
		d.timer = time.AfterFunc(time.Until(due), d.expire)
	} else {
		d.timer.Reset(time.Until(due))
	}
}

type callHeap []*Call

func (h callHeap) Len() int           { return len(h) }
func (h callHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h callHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *callHeap) Push(x any) {
	c := x.(*Call)
	c.slot, *h = len(*h), append(*h, c)
}

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	c.slot, (*h)[last], *h = unscheduled, nil, (*h)[:last]
	return c
}
