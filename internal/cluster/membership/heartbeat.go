// Package membership holds the rules by which an agent belongs to a workspace:
// how long it may send, when its incarnation is over, when its clock is too far
// out, and when it gives way or may leave. Times go in; it does no I/O.
package membership

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/state"
)

// Heartbeat works out until when one incarnation of an agent may send. Its times are the agent's own.
//
// The right to send lasts one timeout from the earlier of two things: the last heartbeat that was stored,
// and the last time that the agent confirmed that it has the store's current workspace record.
type Heartbeat struct {
	shared  bool
	timeout time.Duration
	// stored is how far the last stored heartbeat reaches, and confirmed how far the last confirmation does.
	stored, confirmed time.Time
	// lapsedAt is when the right to send ran out. It is zero while the right holds.
	lapsedAt time.Time
	ended    bool
}

// NewHeartbeat starts an incarnation. It has no shards yet, so it has one timeout in which to be heard.
func NewHeartbeat(now time.Time, timeout time.Duration, shared bool) *Heartbeat {
	until := now.Add(timeout)
	return &Heartbeat{shared: shared, timeout: timeout, stored: until, confirmed: until}
}

// Until is the end of the right to send. Once that has lapsed, only Recover moves it.
func (h *Heartbeat) Until() time.Time {
	if !h.lapsedAt.IsZero() {
		return h.lapsedAt
	}
	return earlier(h.stored, h.confirmed)
}

// Lapsed reports whether the right to send has run out.
func (h *Heartbeat) Lapsed(now time.Time) bool {
	if !beforeByBothClocks(now, h.Until()) {
		h.lapsedAt = h.Until()
	}
	return !h.lapsedAt.IsZero()
}

// Recover lets the embedded agent send again. The caller must first have ended the runs that it had.
// It has no effect until a heartbeat and a confirmation have come since the lapse.
func (h *Heartbeat) Recover(now time.Time) {
	if !h.Ended(now) && beforeByBothClocks(now, earlier(h.stored, h.confirmed)) {
		h.lapsedAt = time.Time{}
	}
}

// Ended reports whether the incarnation is over, which is for good. On a shared store that is once its
// right to send has lapsed. The embedded agent also serves proxies, leases and schedules that no other
// agent can take over, so it has model.LostAfter in which to recover.
func (h *Heartbeat) Ended(now time.Time) bool {
	if h.Lapsed(now) {
		limit := h.lapsedAt.Add(max(state.LostAfter-h.timeout, 0))
		h.ended = h.ended || h.shared || !beforeByBothClocks(now, limit)
	}
	return h.ended
}

// Declare comes before a heartbeat is written. A shorter timeout counts at once,
// as others may act on it before the write is known to have landed.
func (h *Heartbeat) Declare(now time.Time, timeout time.Duration) {
	if !h.Ended(now) {
		until := now.Add(timeout)
		h.timeout, h.stored, h.confirmed = timeout, earlier(h.stored, until), earlier(h.confirmed, until)
	}
}

// Stored takes in that the last declared heartbeat has landed. The permit counts
// from when its write began, as others count from after it.
func (h *Heartbeat) Stored(now, began time.Time) {
	if !h.Ended(now) {
		h.stored = began.Add(h.timeout)
	}
}

// HearCurrent takes in that, at t, the agent had the store's current workspace record.
func (h *Heartbeat) HearCurrent(now, t time.Time) {
	if until := t.Add(h.timeout); !h.Ended(now) && until.After(h.confirmed) {
		h.confirmed = until
	}
}

// beforeByBothClocks consults both clocks: the monotonic one stands still while a machine
// sleeps, and the wall clock can be set back.
func beforeByBothClocks(now, limit time.Time) bool {
	return now.Before(limit) && now.UnixNano() < limit.UnixNano()
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// BeatEvery spaces heartbeats and renewals of the lease. Whatever has passed
// since the last is lost to riding out an election in the store.
func BeatEvery(timeout time.Duration) time.Duration { return min(timeout/6, time.Second) }

// JudgeClock returns why an agent is refused, or "". The store's clock read stored
// at some moment between before and after. A reading too slow to tell leaves was standing.
func JudgeClock(was string, before, stored, after time.Time) string {
	const refusal = "its clock is at least %s %s the store's, and %s is the most allowed; set both by NTP"
	switch least, most := before.Sub(stored), after.Sub(stored); {
	case least > state.MaxSkew:
		return fmt.Sprintf(refusal, least.Round(time.Millisecond), "ahead of", state.MaxSkew)
	case most < -state.MaxSkew:
		return fmt.Sprintf(refusal, -most.Round(time.Millisecond), "behind", state.MaxSkew)
	case least >= -state.MaxSkew && most <= state.MaxSkew:
		return ""
	}
	return was
}
