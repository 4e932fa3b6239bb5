package model

import "time"

// Lease names the agent that coordinates a workspace. It changes only by
// compare-and-set.
type Lease struct {
	Agent string `json:"agent"`
	// Epoch counts the terms, from 1.
	Epoch int64 `json:"epoch"`
	// Timeout is how long the holder may act after it has written the lease.
	Timeout time.Duration `json:"timeout_ns"`
	// Resigned lets another take over at once.
	Resigned bool `json:"resigned,omitempty"`
	// Seen is the store's clock at the write, filled in by the store.
	Seen time.Time `json:"-"`
}
