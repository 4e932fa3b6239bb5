package queue

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// Set is the queues of one agent. It is safe for concurrent use. One lock guards all its queues, so that a taker gets
// a value from each of several or from none. Clients reach it through their worker's Port.
//
// A method that may end waits appends those takers to its argument served, and the Port wakes them.
type Set struct {
	remote bool
	// hasTraffic is set while Collect may have something to return.
	hasTraffic atomic.Bool

	mu     sync.Mutex
	queues map[string]*queue
	// lastWaiter numbers the waiters in the order in which they came.
	lastWaiter uint64
}

// queue is one queue of a Set.
type queue struct {
	name     string
	capacity int
	// users are by run. The queue exists as long as it has one.
	users map[string]*user
	// items are those that no taker has. In a remote Set they have been delivered.
	items     buffer
	lastOrder uint64
	// reserved counts the items that takers have and have not yet sent.
	reserved atomic.Int64
	// demands are those that include this queue.
	demands []*demand

	// These are used only in a remote Set.
	puts, returned  []Item
	reportedWaiting int
}

// NewSet returns a Set without queues.
func NewSet(remote bool) *Set { return &Set{remote: remote, queues: map[string]*queue{}} }

// Use makes a run a user of a queue, and sets the queue's capacity. A queue that shrinks keeps the values that it has.
func (s *Set) Use(run string, spec *program.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queueNamed(spec.Name)
	q.capacity = spec.Capacity
	if q.users[run] == nil {
		q.users[run] = new(user)
	}
}

func (s *Set) queueNamed(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{name: name, users: map[string]*user{}}
		s.queues[name] = q
	}
	return q
}

// Release ends a run's use of its queues. A local queue that no other run uses is discarded with its values.
func (s *Set) Release(run string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		delete(q.users, run)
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
			part.queue.demands = slices.DeleteFunc(part.queue.demands, func(other *demand) bool { return other == d })
		}
	}
}

// put adds an item to a queue, and reports false if the queue is full. An item that a waiter gets needs no room.
func (s *Set) put(q *queue, it Item, served []*Taker) (_ []*Taker, accepted bool) {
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
	served = serve(served, q)
	if len(served) == before && (q.items.len() > q.capacity || q.items.bytes > program.MaxQueueBytes) {
		q.items.dropNewest()
		return served, false
	}
	return served, true
}

// Preload adds values to a local queue that nobody waits for yet, whatever its capacity. They count as nobody's puts.
func (s *Set) Preload(name string, values []value.Value, now time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queueNamed(name)
	for _, x := range values {
		q.lastOrder++
		q.items.insert(Item{Value: x, PutAt: now, Order: q.lastOrder})
	}
}

// Observe records in a run's metrics the level of each queue that the run uses, at a time on the engine's clock and on
// the run's. The depth includes the values that takers have yet to send. In a remote Set it is left to the cluster.
// If the run's load has been drained, the waiting takers are those that NoteDrain counted last.
func (s *Set) Observe(run string, m *metrics.Set, now, elapsed time.Duration, drained bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		if q.users[run] == nil {
			continue
		}
		level := metrics.QueueLevel{Waiting: q.users[run].waitingLevel(drained)}
		if !s.remote {
			level.Depth = int64(q.items.len()) + q.reserved.Load()
		}
		if !s.remote && q.items.len() > 0 {
			level.Oldest = max(now-q.items.oldest().PutAt, 0)
		}
		m.Queue(name).Observe("", elapsed, level)
	}
}
