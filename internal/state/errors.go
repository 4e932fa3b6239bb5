package state

import "errors"

var (
	// ErrFull is what a write fails with when a limit on a shared store's storage is reached.
	ErrFull = errors.New("the store is full")
	// ErrNearlyFull is what Store.CheckCapacity fails with when load must not run.
	ErrNearlyFull = errors.New("the store is short of room")
)

// ErrNotLeader is what a campaign or a term's write fails with when the lease is another's.
var ErrNotLeader = errors.New("another agent has become the coordinator")

// ErrReplaced means that the store no longer has what this process read from it or wrote to it.
var ErrReplaced = errors.New("the store has lost data: it was emptied, or went back to an earlier copy")

// ErrDiskLow is what Room fails with when load must not run.
var ErrDiskLow = errors.New("the disk is nearly full")
