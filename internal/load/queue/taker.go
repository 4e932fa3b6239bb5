package queue

import (
	"time"

	"github.com/simload/simload/internal/base/linked"
	"github.com/simload/simload/internal/base/value"
)

// Taker gets the values of one invocation of an action. It lives from NewTaker until Use or Close, and has all of its
// values or none.
type Taker struct {
	// Since is when its latest wait began.
	Since time.Duration

	access *Access
	owner  Owner
	// waiting is set from a Take that fails until the owner learns that the wait is over.
	waiting bool
	// servedAt is set by the port that serves it.
	servedAt time.Duration

	// The Set's lock guards the rest while the taker waits.
	linked.Links[Taker]
	number uint64
	// items are indexed like Action.TakeValues.
	items []Item
}

// Owner is the invocation that a Taker works for.
type Owner interface {
	// Served says that the taker has had its values since a time.
	Served(at time.Duration)
}

// NewTaker returns a Taker without values.
func (a *Access) NewTaker(owner Owner) *Taker {
	var t *Taker
	if p, last := a.port, len(a.port.free)-1; last >= 0 {
		t, p.free = p.free[last], p.free[:last]
	} else {
		t = new(Taker)
	}
	t.access, t.owner = a, owner
	return t
}

// IsWaiting reports whether the taker's owner is waiting to be served. t may be nil.
func (t *Taker) IsWaiting() bool { return t != nil && t.waiting }

// HasValues reports whether the taker, which may be nil, has its values.
func (t *Taker) HasValues() bool { return t != nil && !t.waiting && len(t.items) > 0 }

// Take reports whether the taker has its values or can have them now. If not, it begins to wait.
func (t *Taker) Take(now time.Duration) bool {
	if t.HasValues() {
		return true
	}
	taken := t.access.port.set.take(t)
	if !taken {
		t.waiting, t.Since = true, now
		t.access.port.wake(t.access.port.served, now)
		for _, q := range t.access.waits {
			q.metrics.Waits++
			q.taker.Unmet++
			q.user.waiting.Add(1)
		}
	}
	return taken
}

func (t *Taker) endWait(at time.Duration) {
	t.waiting = false
	for _, q := range t.access.waits {
		q.metrics.Wait.Record(at - t.Since)
		q.user.waiting.Add(-1)
	}
}

// Value returns the value for one of Action.TakeValues.
func (t *Taker) Value(index int) value.Value { return t.items[index].Value }

// Use counts the taker's values as taken, for good. The taker must not be used again.
func (t *Taker) Use(now time.Duration) {
	for i, q := range t.access.takes {
		q.metrics.Taken++
		q.taker.Taken++
		q.metrics.Age.Record(max(now-t.items[i].PutAt, 0))
		q.queue.reserved.Add(-1)
	}
	t.dropItems()
	t.recycle()
}

// GiveBack returns the values that a taker has to the front of their queues. It may then Take again.
func (t *Taker) GiveBack(now time.Duration) {
	p := t.access.port
	p.wake(p.set.giveBack(t, p.served), now)
}

// Close ends the taker's wait, or gives back its values. The taker must not be used again.
func (t *Taker) Close(now time.Duration) {
	if t.waiting { // it is not recycled, since it may be on its way to the inbox
		for _, q := range t.access.waits {
			q.taker.Unmet++
		}
		t.endWait(now)
		t.GiveBack(now)
		return
	}
	if t.HasValues() {
		t.GiveBack(now)
	}
	t.recycle()
}

func (t *Taker) dropItems() {
	clear(t.items)
	t.items = t.items[:0]
}

func (t *Taker) recycle() {
	p := t.access.port
	t.access, t.owner, p.free = nil, nil, append(p.free, t)
}
