package node

import (
	"time"

	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/state"
)

// sendRight computes an incarnation's send deadline. Its times are on the agent's own clock.
//
// The agent may send for one timeout after the earlier of two things: the last heartbeat that was stored, and the last
// time that it confirmed that it has the store's current workspace record. So an agent stops by itself when it is cut
// off, and also when its writes succeed but it would miss a halt.
type sendRight struct {
	shared  bool
	timeout time.Duration
	// byHeartbeat and byConfirmation are the deadlines that each of the two gives.
	byHeartbeat, byConfirmation time.Time
	// lapsedAt is when the deadline passed. It is zero until then.
	lapsedAt time.Time
	// ended is set once the incarnation is over for good.
	ended bool
}

// newSendRight gives a new incarnation one timeout in which to be heard. It has no shards yet.
func newSendRight(now time.Time, timeout time.Duration, shared bool) sendRight {
	until := now.Add(timeout)
	return sendRight{shared: shared, timeout: timeout, byHeartbeat: until, byConfirmation: until}
}

// until is the send deadline. Once that has passed, only recover moves it.
func (r *sendRight) until() time.Time {
	if r.lapsed() {
		return r.lapsedAt
	}
	return earlier(r.byHeartbeat, r.byConfirmation)
}

// observe notes whether the deadline has passed by a time. The node calls it at the start of each step. A lapse stands
// even if the clock is then set back.
//
// On a shared store the incarnation ends with the lapse. The embedded agent also serves proxies, leases and schedules
// that no other agent can take over, so it has state.LostAfter in which to recover.
func (r *sendRight) observe(now time.Time) {
	if deadline.Overdue(now, r.until()) >= 0 {
		r.lapsedAt = r.until()
	}
	if r.lapsed() {
		limit := r.lapsedAt.Add(max(state.LostAfter-r.timeout, 0))
		r.ended = r.ended || r.shared || deadline.Overdue(now, limit) >= 0
	}
}

func (r *sendRight) lapsed() bool { return !r.lapsedAt.IsZero() }

// recover lets the embedded agent send again. The caller must first have ended its runs.
// It has no effect until a heartbeat and a confirmation have come since the lapse.
func (r *sendRight) recover(now time.Time) {
	if !r.ended && deadline.Overdue(now, earlier(r.byHeartbeat, r.byConfirmation)) < 0 {
		r.lapsedAt = time.Time{}
	}
}

// declare comes before a heartbeat is written. A shorter timeout counts at once, because others may act on it before
// the write is known to have succeeded.
func (r *sendRight) declare(now time.Time, timeout time.Duration) {
	r.timeout = timeout
	r.byHeartbeat = earlier(r.byHeartbeat, now.Add(timeout))
	r.byConfirmation = earlier(r.byConfirmation, now.Add(timeout))
}

// stored records that the last declared heartbeat is in the store. The deadline counts from when its write began,
// while others count from after it.
func (r *sendRight) stored(began time.Time) { r.byHeartbeat = began.Add(r.timeout) }

// confirm records that the agent had the store's current workspace record at a time.
func (r *sendRight) confirm(at time.Time) {
	if until := at.Add(r.timeout); until.After(r.byConfirmation) {
		r.byConfirmation = until
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
