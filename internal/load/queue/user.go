package queue

import (
	"sync/atomic"
	"time"
)

// user is one run's use of a queue.
type user struct {
	// waiting counts the run's takers that wait.
	waiting atomic.Int64
	// beforeDrain is what waiting was at drainAt, when the latest of the run's populations began to drain. The Set's
	// lock guards both.
	beforeDrain int64
	drainAt     time.Duration
}

func (u *user) waitingLevel(drained bool) int64 {
	if drained {
		return u.beforeDrain
	}
	return u.waiting.Load()
}

// NoteDrain records how many of a run's takers wait, before a drain of one of its populations ends their waits. Of the
// populations that end at the same time, the first one's count is kept.
func (s *Set) NoteDrain(run string, end time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		if u := q.users[run]; u != nil && (end != u.drainAt || u.beforeDrain == 0) {
			u.beforeDrain, u.drainAt = u.waiting.Load(), end
		}
	}
}
