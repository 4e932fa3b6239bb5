// Package gaps records the periods in which an agent did not send its part of a run. Times are on the run's clock.
package gaps

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// unsentReason is the reason for a gap that no outage explains, as when a worker's step outlasts the send deadline.
const unsentReason = "actions were left unsent, as simload or a provider had stalled"

// List holds one agent's gaps in a run. The last of them may still be open.
type List struct {
	gaps []state.Gap
	open bool
}

// All returns a copy of the gaps.
func (l *List) All() []state.Gap { return slices.Clone(l.gaps) }

// Open begins a gap, unless one is open. It merges with a gap from NoteUnsent that ended within the last second, since
// unsent calls are the first sign of most outages.
func (l *List) Open(since time.Duration, reason string) {
	if l.open {
		return
	}
	l.open, since = true, max(since, 0)
	if n := len(l.gaps); n > 0 {
		last := &l.gaps[n-1]
		if last.Reason == unsentReason && since < last.At+last.For+time.Second {
			last.At, last.Reason = min(last.At, since), reason
			return
		}
		since = max(since, last.At+last.For)
	}
	l.gaps = state.WithGap(l.gaps, state.Gap{At: since, Reason: reason})
}

// Extend makes the open gap, if there is one, last until now.
func (l *List) Extend(now time.Duration) {
	if l.open {
		gap := &l.gaps[len(l.gaps)-1]
		gap.For = max(now-gap.At, 0)
	}
}

// Close ends the open gap where it was last extended to.
func (l *List) Close() { l.open = false }

// NoteUnsent records a call that a provider was given, and has now reported as never sent.
func (l *List) NoteUnsent(givenAt, now time.Duration) {
	if !l.open {
		l.Open(givenAt, unsentReason)
		l.Extend(now)
		l.Close()
	}
}
