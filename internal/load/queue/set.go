package queue

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// Set is the queues of one agent. It is safe for concurrent use. One lock guards all its queues, so that a taker gets
// a value from each of several or from none.
//
// A method that may end waits appends those waiters to its argument served. The caller must wake their owners.
type Set struct {
	remote bool
	// hasTraffic is set while Collect may have something to return.
	hasTraffic atomic.Bool

	mu     sync.Mutex
	queues map[string]*Queue
	// lastWaiter numbers the waiters in the order in which they came.
	lastWaiter uint64
}

// Queue is one queue of a Set.
type Queue struct {
	name     string
	capacity int
	// users are the ids of the runs that keep the queue in being.
	users []string
	// items are those that no taker has. In a remote Set they have been delivered.
	items     buffer
	lastOrder uint64
	// reserved counts the items that takers have and have not yet sent.
	reserved atomic.Int64
	// demands are those that include this queue.
	demands []*Demand

	// These are used only in a remote Set.
	puts, returned  []Item
	reportedWaiting int
}

// NewSet returns a Set without queues.
func NewSet(remote bool) *Set { return &Set{remote: remote, queues: map[string]*Queue{}} }

// Use makes a run a user of a queue, and sets the queue's capacity. A queue that shrinks keeps the values that it has.
func (s *Set) Use(run string, spec *program.Queue) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queueNamed(spec.Name)
	q.capacity = spec.Capacity
	if !slices.Contains(q.users, run) {
		q.users = append(q.users, run)
	}
	return q
}

func (s *Set) queueNamed(name string) *Queue {
	q := s.queues[name]
	if q == nil {
		q = &Queue{name: name}
		s.queues[name] = q
	}
	return q
}

// Release ends a run's use of its queues. A local queue that no other run uses is discarded with its values.
func (s *Set) Release(run string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		q.users = slices.DeleteFunc(q.users, func(user string) bool { return user == run })
		if len(q.users) == 0 && !s.remote {
			s.discard(name)
		}
	}
}

func (s *Set) discard(name string) {
	q := s.queues[name]
	delete(s.queues, name)
	for _, d := range slices.Clone(q.demands) {
		for _, part := range d.parts {
			part.queue.demands = slices.DeleteFunc(part.queue.demands, func(other *Demand) bool { return other == d })
		}
	}
}

// Put adds an item to a queue, and reports false if the queue is full. An item that a waiter gets needs no room.
func (s *Set) Put(q *Queue, it Item, served []*Waiter) (_ []*Waiter, accepted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.remote {
		q.puts = append(q.puts, it)
		s.noteTraffic()
		return served, true
	}
	q.lastOrder++
	it.Order = q.lastOrder
	q.items.insert(it)
	before := len(served)
	served = q.serve(served)
	if len(served) == before && (q.items.len() > q.capacity || q.items.bytes > program.MaxQueueBytes) {
		q.items.dropNewest()
		return served, false
	}
	return served, true
}

// Level returns how many values a local queue holds, with those that takers have yet to send, and the age of the oldest
// that no taker has.
func (s *Set) Level(q *Queue, now time.Duration) (depth int64, oldest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.items.len() > 0 {
		oldest = max(now-q.items.oldest().PutAt, 0)
	}
	return int64(q.items.len()) + q.reserved.Load(), oldest
}
