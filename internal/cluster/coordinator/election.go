package coordinator

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// Election tells one agent when to campaign for the lease. The store's
// compare-and-set picks the winner. Its zero value has seen no lease. It never
// compares readings of two clocks.
type Election struct {
	lease *state.LeaderLease
	// heardAt is when the lease was first seen as it now is.
	heardAt time.Time
	// caughtUp is the time up to which every write has been heard.
	caughtUp time.Time
}

// ObserveLease takes in the lease as it was read or watched; nil changes nothing.
// Hearing a write again, as from a watch that has healed, is no renewal.
func (e *Election) ObserveLease(now time.Time, l *state.LeaderLease) {
	if l == nil {
		return
	}
	if old := e.lease; old != nil {
		same := l.Epoch == old.Epoch && l.Resigned == old.Resigned && l.Seen.Equal(old.Seen)
		if same || l.Epoch < old.Epoch {
			return
		}
	}
	e.lease, e.heardAt = l, now
}

// ObserveInitialLease takes in the lease as an agent finds it on joining, when the store's clock read storeNow.
// A lease that ran out before then need not be watched for another timeout.
func (e *Election) ObserveInitialLease(now, storeNow time.Time, l *state.LeaderLease) {
	if l != nil {
		e.ObserveLease(now.Add(-max(storeNow.Sub(l.Seen), 0)), l)
	}
}

// SetCaughtUp takes in that every write made before a time has been heard.
func (e *Election) SetCaughtUp(t time.Time) { e.caughtUp = maxTime(e.caughtUp, t) }

// Lease is the one to campaign over, or nil if there has been none.
func (e *Election) Lease() *state.LeaderLease { return e.lease }

// ShouldCampaign reports whether to campaign: nobody holds the lease, or its holder is
// known not to have renewed it in time. A watch that is behind proves nothing.
func (e *Election) ShouldCampaign() bool {
	return e.lease == nil || e.lease.Resigned || e.caughtUp.Sub(e.heardAt) >= e.lease.Timeout
}

func maxTime(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
