package queue

import (
	"slices"

	"github.com/simload/simload/internal/base/linked"
)

// Demand is what one action takes: a value from each of a list of queues. Actions with the same list share a Demand.
type Demand struct {
	// queues are in the order of the action's slots. parts has each of them once, sorted by name.
	queues  []*Queue
	parts   []demandPart
	waiters linked.List[Waiter, *Waiter]
}

type demandPart struct {
	queue *Queue
	count int
}

// Waiter is a taker that waits for the items of a Demand.
type Waiter struct {
	// Owner is for the caller, to find whom to wake.
	Owner Owner
	// Items are indexed like the Demand's queues. They are set when the waiter is served.
	Items []Item

	linked.Links[Waiter]
	demand *Demand
	number uint64
	served bool
}

// Owner is whoever waits. The Set never calls it.
type Owner interface {
	// WorkerIndex says which of the agent's workers must be woken.
	WorkerIndex() int
}

// Demand returns the Demand for a list of queues, which a run must be using.
func (s *Set) Demand(queues []*Queue) *Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range queues[0].demands {
		if slices.Equal(d.queues, queues) {
			return d
		}
	}
	d := &Demand{queues: queues}
	for _, q := range slices.SortedFunc(slices.Values(queues), compareNames) {
		if last := len(d.parts) - 1; last >= 0 && d.parts[last].queue == q {
			d.parts[last].count++
			continue
		}
		d.parts, q.demands = append(d.parts, demandPart{q, 1}), append(q.demands, d)
	}
	return d
}

// Take appends to items the oldest item of each of a Demand's queues, and reports true. If a queue has none, it takes
// nothing, and adds the result of newWaiter to those that wait. newWaiter must not use the Set.
//
// The items are reserved for the caller, who must pass them to Demand.Sent or to GiveBack.
func (s *Set) Take(d *Demand, items []Item, newWaiter func() *Waiter) (_ []Item, taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.canBeMet() {
		return d.reserve(items), true
	}
	s.lastWaiter++
	w := newWaiter()
	w.demand, w.number = d, s.lastWaiter
	d.waiters.Add(w)
	s.noteTraffic()
	return items, false
}

func (d *Demand) canBeMet() bool {
	for _, part := range d.parts {
		if part.queue.items.len() < part.count {
			return false
		}
	}
	return true
}

func (d *Demand) reserve(items []Item) []Item {
	for _, q := range d.queues {
		items = append(items, q.items.takeOldest())
		q.reserved.Add(1)
	}
	return items
}

// serve gives a queue's items to the longest waiters whose demands can be met.
func (q *Queue) serve(served []*Waiter) []*Waiter {
	for q.items.len() > 0 {
		var longest *Waiter
		for _, d := range q.demands {
			if w := d.waiters.First(); w != nil && (longest == nil || w.number < longest.number) && d.canBeMet() {
				longest = w
			}
		}
		if longest == nil {
			break
		}
		longest.demand.waiters.Remove(longest)
		longest.Items, longest.served = longest.demand.reserve(longest.Items), true
		served = append(served, longest)
	}
	return served
}

// Sent says that the items of one Take have been used, and are no longer in their queues. It takes no lock.
func (d *Demand) Sent() {
	for _, q := range d.queues {
		q.reserved.Add(-1)
	}
}

// GiveBack returns the items of one Take to their places in their queues, even if those are full.
func (s *Set) GiveBack(d *Demand, items []Item, served []*Waiter) []*Waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.giveBack(d, items, served)
}

func (s *Set) giveBack(d *Demand, items []Item, served []*Waiter) []*Waiter {
	for i, q := range d.queues {
		q.items.insert(items[i])
		q.reserved.Add(-1)
	}
	for _, part := range d.parts {
		served = part.queue.serve(served)
	}
	s.noteTraffic()
	return served
}

// Withdraw ends a wait. If the waiter has been served meanwhile, its items are given back.
func (s *Set) Withdraw(w *Waiter, served []*Waiter) []*Waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.served {
		return s.giveBack(w.demand, w.Items, served)
	}
	w.demand.waiters.Remove(w)
	s.noteTraffic()
	return served
}
