package queue

import (
	"slices"

	"github.com/simload/simload/internal/base/linked"
)

// demand is what one action takes: a value from each of a list of queues. Actions with the same list share a demand.
type demand struct {
	// queues are in the order of the action's slots. parts has each of them once, sorted by name.
	queues  []*queue
	parts   []demandPart
	waiters linked.List[Taker, *Taker]
}

type demandPart struct {
	queue *queue
	count int
}

// demandFor returns the demand for a list of queues. The Set must be locked.
func demandFor(queues []*queue) *demand {
	for _, d := range queues[0].demands {
		if slices.Equal(d.queues, queues) {
			return d
		}
	}
	d := &demand{queues: queues}
	for _, q := range slices.SortedFunc(slices.Values(queues), compareNames) {
		if last := len(d.parts) - 1; last >= 0 && d.parts[last].queue == q {
			d.parts[last].count++
			continue
		}
		d.parts, q.demands = append(d.parts, demandPart{q, 1}), append(q.demands, d)
	}
	return d
}

// take reserves for a taker the oldest item of each of its queues, and reports true. If a queue has none, it reserves
// nothing, and the taker waits.
func (s *Set) take(t *Taker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := t.access.demand
	if d.canBeMet() {
		t.reserve()
		return true
	}
	s.lastWaiter++
	t.number = s.lastWaiter
	d.waiters.Add(t)
	s.noteTraffic()
	return false
}

func (d *demand) canBeMet() bool {
	for _, part := range d.parts {
		if part.queue.items.len() < part.count {
			return false
		}
	}
	return true
}

func (t *Taker) reserve() {
	for _, q := range t.access.demand.queues {
		t.items = append(t.items, q.items.takeOldest())
		q.reserved.Add(1)
	}
}

// serve follows the arrival of items in some queues. It serves the longest waiters whose demands can now be met.
func serve(served []*Taker, queues ...*queue) []*Taker {
	for t := nextToServe(queues); t != nil; t = nextToServe(queues) {
		t.access.demand.waiters.Remove(t)
		t.reserve()
		served = append(served, t)
	}
	return served
}

func nextToServe(queues []*queue) (longest *Taker) {
	for _, q := range queues {
		for _, d := range q.demands {
			if t := d.waiters.First(); t != nil && (longest == nil || t.number < longest.number) && d.canBeMet() {
				longest = t
			}
		}
	}
	return longest
}

// giveBack returns a taker's items to their places, even in a full queue. A taker that has none stops waiting.
func (s *Set) giveBack(t *Taker, served []*Taker) []*Taker {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteTraffic()
	d := t.access.demand
	if len(t.items) == 0 {
		d.waiters.Remove(t)
		return served
	}
	for i, q := range d.queues {
		q.items.insert(t.items[i])
		q.reserved.Add(-1)
	}
	t.dropItems()
	return serve(served, d.queues...)
}

// AppendLacking appends the names of the queues that have too few values for a taker. It appends none unless the taker,
// which may be nil, is waiting and has not been served.
func (t *Taker) AppendLacking(names []string) []string {
	if !t.IsWaiting() {
		return names
	}
	s := t.access.port.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part := range t.access.demand.parts {
		if len(t.items) == 0 && part.queue.items.len() < part.count {
			names = append(names, part.queue.name)
		}
	}
	return names
}
