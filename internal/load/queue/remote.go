package queue

import (
	"cmp"
	"maps"
	"slices"
)

// This file has what only a remote Set does.

func (s *Set) noteTraffic() {
	if s.remote && !s.hasTraffic.Load() {
		s.hasTraffic.Store(true)
	}
}

// HasTraffic reports whether Collect should be called. It takes no lock, and is always false for a local Set.
func (s *Set) HasTraffic() bool { return s.hasTraffic.Load() }

// deliver gives the cluster's items to the longest waiters. The next Collect returns those that nobody wants.
func (s *Set) deliver(name string, items []Item, served []*Taker) []*Taker {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queueNamed(name)
	for _, it := range items {
		q.items.insert(it)
	}
	q.reportedWaiting = -1 // so that the next Collect reports the queue
	s.noteTraffic()
	return serve(served, q)
}

// Collect returns the traffic of each queue that has had some since the last call, sorted by name.
//
// A taker of several values gets them one queue after the other, in the order of their names, so two agents never each
// keep what the other waits for. Its first items stay here until it has all, or until ReturnPartial.
func (s *Set) Collect() (all []Traffic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasTraffic.Store(false)
	queues := slices.SortedFunc(maps.Values(s.queues), compareNames)
	for _, q := range queues {
		wanted := q.wanted()
		q.returnAllBut(wanted)
		t := Traffic{Name: q.name, Puts: q.puts, Returned: q.returned, Waiting: wanted - q.items.len()}
		if len(t.Puts)+len(t.Returned) > 0 || t.Waiting != q.reportedWaiting {
			slices.SortStableFunc(t.Returned, func(a, b Item) int { return cmp.Compare(a.Order, b.Order) })
			all = append(all, t)
		}
		q.puts, q.returned, q.reportedWaiting = nil, nil, t.Waiting
		if len(q.users) == 0 {
			s.discard(q.name)
		}
	}
	return all
}

// ReturnPartial makes the next Collect return the items that wait here for those of another queue, so that takers on
// other agents can have them.
func (s *Set) ReturnPartial() {
	if !s.remote {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		if q.items.len() > 0 {
			q.returnAllBut(0)
			s.noteTraffic()
		}
	}
}

func (q *queue) returnAllBut(keep int) {
	for q.items.len() > keep {
		q.returned = append(q.returned, q.items.dropNewest())
	}
}

// wanted returns how many of a queue's items its waiters could use, given what is here of the queues before it.
func (q *queue) wanted() (total int) {
	for _, d := range q.demands {
		takers := d.waiters.Len()
		for _, part := range d.parts {
			if part.queue == q {
				total += takers * part.count
				break
			}
			takers = min(takers, part.queue.items.len()/part.count)
		}
	}
	return total
}

func compareNames(a, b *queue) int { return cmp.Compare(a.name, b.name) }
