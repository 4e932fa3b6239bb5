package attempt

import "time"

const (
	// MinGrace is the shortest wait that counts as a failure when there is no earlier answer to compare it with.
	MinGrace = time.Second
	// firstAnswerWait is the longest wait that is not a failure, for an action that has never been answered.
	firstAnswerWait = 5 * time.Second
	// A wait is overdue from overdueFactor times the longest one that was answered, but never below overdueFloor, which a
	// busy machine can add by itself.
	overdueFactor = 3
	overdueFloor  = 500 * time.Millisecond
)

// Wait describes an attempt that has no answer yet when its client must leave.
type Wait struct {
	// Silence is how long it has received nothing.
	Silence time.Duration
	Grace   time.Duration
	// Slowest is the longest that an answer to the action has taken, or 0 if there has been none.
	Slowest time.Duration
	// Handover is set if the client's shard went to another agent, which shortens its grace.
	Handover bool

	// The rest is for a stream. LongestPause is the longest wait for one of its messages.
	Stream, HeldOpen, HasUntil bool
	Messages                   int64
	LongestPause               time.Duration
	// NeverOpened is set if the stream is known to have had no answer at all.
	NeverOpened bool
}

// IsOverdue reports whether the attempt has failed, and was not merely interrupted.
func (w Wait) IsOverdue() bool {
	if w.HeldOpen {
		return w.NeverOpened && w.Silence >= MinGrace
	}
	if w.Silence < overdueFactor*w.LongestPause {
		return false // a stream that keeps its usual pace
	}
	if w.Slowest > 0 {
		outlastedGrace := w.Grace >= MinGrace && w.Silence >= w.Grace
		return outlastedGrace || w.Silence >= max(overdueFactor*w.Slowest, overdueFloor)
	}
	// No attempt of this action has ended yet, so there is nothing to compare with.
	open, grace := w.Stream && !w.NeverOpened, max(w.Grace, MinGrace)
	switch {
	case open && !w.HasUntil:
		return false // it may be meant to last
	case open, w.Handover:
		return w.Silence >= grace
	}
	return w.Silence >= min(grace, firstAnswerWait)
}

// MayBeAnswered reports whether waiting longer can still tell a slow answer from none.
func (w Wait) MayBeAnswered() bool {
	switch {
	case w.HeldOpen:
		return false
	case w.Stream && !w.HasUntil && w.Slowest == 0: // it may be meant to last
		return w.Messages == 0 && w.Silence < firstAnswerWait
	}
	return !w.IsOverdue()
}
