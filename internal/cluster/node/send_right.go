package node

import (
	"time"

	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/state"
)

// sendRight computes an incarnation's send deadline. Its times are on the agent's own clock.
//
// The agent may send for one heartbeat timeout after the earlier of two times: its last stored heartbeat, and its last
// confirmation that it has the store's current workspace record. So an agent stops by itself when it is cut off, and
// also when its writes succeed but it would miss a halt.
type sendRight struct {
	sharedStore bool
	timeout     time.Duration
	// byHeartbeat and byConfirmation are the deadlines that follow from those two times.
	byHeartbeat, byConfirmation time.Time
	// lapsedAt is when the deadline passed. It is zero until then.
	lapsedAt time.Time
	// ended is set once the incarnation is over for good.
	ended bool
}

// newSendRight gives a new incarnation one timeout to store its first heartbeat. Until then it has no shards.
func newSendRight(now time.Time, timeout time.Duration, shared bool) sendRight {
	until := now.Add(timeout)
	return sendRight{sharedStore: shared, timeout: timeout, byHeartbeat: until, byConfirmation: until}
}

// until is the send deadline. Once the deadline has passed, only recover moves it.
func (r *sendRight) until() time.Time {
	if r.lapsed() {
		return r.lapsedAt
	}
	return earlier(r.byHeartbeat, r.byConfirmation)
}

// checkLapse records, at the start of each step, whether the deadline has passed. Setting the clock back undoes
// nothing.
//
// On a shared store the incarnation ends with the lapse. The embedded agent also serves proxies, leases and schedules
// that no other agent can take over, so it has state.LostAfter in which to recover.
func (r *sendRight) checkLapse(now time.Time) {
	if deadline.Overdue(now, r.until()) >= 0 {
		r.lapsedAt = r.until()
	}
	if r.lapsed() {
		limit := r.lapsedAt.Add(max(state.LostAfter-r.timeout, 0))
		r.ended = r.ended || r.sharedStore || deadline.Overdue(now, limit) >= 0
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

// setTimeout is called before a heartbeat with this timeout is written. A shorter timeout applies at once, because
// other agents may act on it before the write is known to have succeeded.
func (r *sendRight) setTimeout(now time.Time, timeout time.Duration) {
	r.timeout = timeout
	r.byHeartbeat = earlier(r.byHeartbeat, now.Add(timeout))
	r.byConfirmation = earlier(r.byConfirmation, now.Add(timeout))
}

// heartbeatStored records a successful heartbeat. This agent counts the timeout from when the write began and other
// agents from when it ended, so it stops sending before they consider it lost.
func (r *sendRight) heartbeatStored(began time.Time) { r.byHeartbeat = began.Add(r.timeout) }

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
