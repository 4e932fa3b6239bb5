// Package quota keeps an agent within its part of max_per_second and of total_sessions.
package quota

import (
	"sync"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// MaxBurst is how much unused time a Rate makes up at once, so that a late timer does not lower the rate.
const MaxBurst = 5 * time.Millisecond

// A Waiter is an attempt in a Rate's queue. One that is withdrawn takes nothing of the rate.
type Waiter interface{ IsWithdrawn() bool }

// Rate admits attempts at even intervals, in the order in which they came. The zero Rate admits all of them at once.
// Its methods are safe for concurrent use, except for Set.
type Rate[W Waiter] struct {
	// interval is the time between attempts, or 0 without a limit.
	interval time.Duration

	// mu guards the rest. next is when the next attempt may go.
	mu    sync.Mutex
	next  time.Duration
	queue []W
}

// Set changes the limit. 0 removes it.
func (r *Rate[W]) Set(now time.Duration, perSecond float64) {
	r.interval = 0
	if perSecond > 0 {
		r.interval = time.Duration(min(max(float64(time.Second)/perSecond, 1), float64(traffic.Never/2)))
	}
	if len(r.queue) > 0 {
		r.next = min(r.next, now+r.interval)
	}
}

// IsSet reports whether there is a limit.
func (r *Rate[W]) IsSet() bool { return r.interval > 0 }

// AdmitOrQueue admits an attempt if it may go now. Otherwise it queues a new waiter, and returns how many are ahead.
func (r *Rate[W]) AdmitOrQueue(now time.Duration, newWaiter func() W) (ahead int, queued bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropWithdrawn()
	if len(r.queue) == 0 && r.isDue(now) {
		r.scheduleNext(now)
		return 0, false
	}
	r.queue = append(r.queue, newWaiter())
	return len(r.queue) - 1, true
}

// AdmitWaiter removes the first waiter if it may go now. Otherwise it returns the zero W, and when to try again.
func (r *Rate[W]) AdmitWaiter(now time.Duration) (admitted W, next time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropWithdrawn()
	switch {
	case len(r.queue) == 0:
		return admitted, traffic.Never
	case !r.isDue(now):
		return admitted, r.next
	}
	r.scheduleNext(now)
	return r.pop(), now
}

// Reserve takes the next turn, ahead of the waiters, and returns its time. That is at most MaxBurst before now.
func (r *Rate[W]) Reserve(now time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduleNext(now)
	return r.next - r.interval
}

func (r *Rate[W]) isDue(now time.Duration) bool { return r.interval <= 0 || now >= r.next }

func (r *Rate[W]) scheduleNext(now time.Duration) { r.next = max(r.next, now-MaxBurst) + r.interval }

func (r *Rate[W]) dropWithdrawn() {
	for len(r.queue) > 0 && r.queue[0].IsWithdrawn() {
		r.pop()
	}
}

func (r *Rate[W]) pop() W {
	first := r.queue[0]
	clear(r.queue[:1])
	r.queue = r.queue[1:]
	return first
}
