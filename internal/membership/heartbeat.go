// Package membership holds the rules by which an agent belongs to a workspace:
// how long it may send, when its incarnation is over, when its clock is too far
// out, and when it gives way or may leave. Times go in; it does no I/O.
package membership

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/model"
)

// Heartbeat works out until when one incarnation of an agent may send. Its times are the agent's own.
type Heartbeat struct {
	shared  bool
	timeout time.Duration
	// stored is how far the last stored heartbeat reaches, and heard how far the member's watch does.
	stored, heard time.Time
	ended         bool
}

// NewHeartbeat starts an incarnation. It has no shards yet, so it has one timeout in which to be heard.
func NewHeartbeat(now time.Time, timeout time.Duration, shared bool) *Heartbeat {
	until := now.Add(timeout)
	return &Heartbeat{shared: shared, timeout: timeout, stored: until, heard: until}
}

// Until is the end of the permit. On a shared store, an agent that could miss a halt does not send.
func (h *Heartbeat) Until() time.Time {
	if h.shared {
		return earlier(h.stored, h.heard)
	}
	return h.stored
}

// Ended reports whether the incarnation is over, which is for good. On a shared
// store that is once its permit has lapsed. The embedded agent has nobody to
// take its place, and so may be away until its runs count as lost.
func (h *Heartbeat) Ended(now time.Time) bool {
	limit := h.Until()
	if !h.shared {
		limit = limit.Add(max(model.LostAfter-h.timeout, 0))
	}
	h.ended = h.ended || !beforeByBothClocks(now, limit)
	return h.ended
}

// Declare comes before a heartbeat is written. A shorter timeout counts at once,
// as others may act on it before the write is known to have landed.
func (h *Heartbeat) Declare(now time.Time, timeout time.Duration) {
	if !h.Ended(now) {
		until := now.Add(timeout)
		h.timeout, h.stored, h.heard = timeout, earlier(h.stored, until), earlier(h.heard, until)
	}
}

// Stored takes in that the last declared heartbeat has landed. The permit counts
// from when its write began, as others count from after it.
func (h *Heartbeat) Stored(now, began time.Time) {
	if !h.Ended(now) {
		h.stored = began.Add(h.timeout)
	}
}

// HearCurrent takes in that the member has heard every order given before t.
func (h *Heartbeat) HearCurrent(now, t time.Time) {
	if until := t.Add(h.timeout); !h.Ended(now) && until.After(h.heard) {
		h.heard = until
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
	case least > model.MostSkew:
		return fmt.Sprintf(refusal, least.Round(time.Millisecond), "ahead of", model.MostSkew)
	case most < -model.MostSkew:
		return fmt.Sprintf(refusal, -most.Round(time.Millisecond), "behind", model.MostSkew)
	case least >= -model.MostSkew && most <= model.MostSkew:
		return ""
	}
	return was
}
