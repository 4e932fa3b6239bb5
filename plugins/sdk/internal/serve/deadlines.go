package serve

import (
	"container/heap"
	"context"
	"math"
	"sync/atomic"
	"time"
)

const (
	// cancelGrace is how long a handler has to return after its call is cancelled. After that, the reply is sent without
	// waiting for the handler.
	cancelGrace = 500 * time.Millisecond
	// unscheduled is the heapIndex of a call that has no deadline.
	unscheduled = -1
)

// cancel cancels a call's context and starts its grace period. The caller must hold s.mu.
func (s *Server) cancel(c *Call, cause error, now time.Time) {
	first := c.cancelContext(cause)
	if first {
		s.deadlines.set(c, now.Add(cancelGrace))
	}
}

// expire cancels the calls that have timed out, and answers those whose grace period is over.
func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for c := s.deadlines.pop(now); c != nil; c = s.deadlines.pop(now) {
		if cause := c.Err(); cause != nil {
			if !c.hasBegun() {
				cause = c.begin() // the call is still queued, and begin returns why it cannot be sent
			}
			reply := c.finalReply(cause)
			s.answer(c, &reply)
		} else {
			s.cancel(c, context.DeadlineExceeded, now)
		}
	}
}

// deadlines tracks all calls with one heap and one timer. A call that is answered in time rarely resets the timer.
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
	if c.heapIndex != unscheduled {
		heap.Remove(&d.calls, c.heapIndex)
	}
}

// pop returns a call that is due. If there is none, it returns nil and sets the timer for the next deadline.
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
	d.armed = due
	if d.timer == nil {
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
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *callHeap) Push(x any) {
	c := x.(*Call)
	c.heapIndex = len(*h)
	*h = append(*h, c)
}

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	c.heapIndex = unscheduled
	(*h)[last], *h = nil, (*h)[:last]
	return c
}

// sendDeadline is the time until which calls may begin. Calls share one for as long as each batch extends it before it
// passes, that is, while the agent's heartbeat is unbroken.
type sendDeadline struct{ untilUnixMilli atomic.Int64 }

// renew returns the deadline for a new batch. A deadline that has passed is replaced rather than extended, so that
// calls which were due during an outage are not sent late.
func (d *sendDeadline) renew(now time.Time, startBy int64) *sendDeadline {
	if startBy == 0 {
		startBy = math.MaxInt64
	}
	if d == nil || !d.allows(now) || startBy < d.untilUnixMilli.Load() {
		d = &sendDeadline{}
	}
	d.untilUnixMilli.Store(startBy)
	return d
}

func (d *sendDeadline) allows(now time.Time) bool { return now.UnixMilli() < d.untilUnixMilli.Load() }
