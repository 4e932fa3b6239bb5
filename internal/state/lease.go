package state

import (
	"cmp"
	"time"
)

// LeaderLease names the agent that coordinates a workspace. It changes only by
// compare-and-set.
type LeaderLease struct {
	Agent string `json:"agent"`
	// Epoch counts the terms, from 1.
	Epoch int64 `json:"epoch"`
	// Timeout is how long the holder may act after it has written the lease.
	Timeout time.Duration `json:"timeout_ns"`
	// Resigned lets another take over at once.
	Resigned bool `json:"resigned,omitempty"`
	// PreviousLeader is the agent of the last term that took over the runs and schedules, until this term has done so.
	// A term may end before that, and the next one must still find out whether that agent had a successor in time.
	PreviousLeader string `json:"former,omitempty"`
	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}

// LastLeader is the agent of the latest term that is known to have taken over the runs and schedules.
func (l *LeaderLease) LastLeader() string { return cmp.Or(l.PreviousLeader, l.Agent) }
