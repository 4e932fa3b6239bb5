package state

import "time"

// PoolSpec asks for a pool to be kept. Its ledger outlasts the order.
type PoolSpec struct {
	// Revision counts the applies and destroys that have touched the pool.
	Revision int `json:"revision"`
	// Config and Applied are the digests of the sources, and of the pool as the
	// planner compares it.
	Config  string `json:"config"`
	Applied string `json:"applied"`
	// Checks changes with all of Applied but the items. What is free is then checked again.
	Checks string `json:"checks"`
	// Serial is the workspace's when the pool was last applied.
	Serial int64 `json:"serial"`
	// Opened is the revision that created the pool, or opened it again. What was
	// free before then is checked again.
	Opened int `json:"opened"`
	// Served keeps the agent there for other tools, when there is nothing to run.
	Served bool `json:"served,omitempty"`
	// CloseBy is set once the pool is destroyed or removed from the configuration.
	// Outside leases are taken back and none is given; restoring goes on until then.
	CloseBy time.Time `json:"close_by,omitzero"`
}

// Closed reports whether the pool has been destroyed or removed.
func (o PoolSpec) Closed() bool { return !o.CloseBy.IsZero() }

// PoolAddress is how a pool is named among other things, as in Agent.Failures.
func PoolAddress(name string) string { return "pool." + name }

// ItemCounts are a pool's items by state.
type ItemCounts struct {
	Free        int `json:"free"`
	Leased      int `json:"leased"`
	Dirty       int `json:"dirty"`
	Restoring   int `json:"restoring"`
	Quarantined int `json:"quarantined"`
	Spent       int `json:"spent"`
}

// Total is the number of items.
func (c ItemCounts) Total() int {
	return c.Free + c.Leased + c.Dirty + c.Restoring + c.Quarantined + c.Spent
}

// PoolStatus is the record of a pool as it stands.
type PoolStatus struct {
	Name string `json:"name"`
	// Revision is the order's that the ledger has caught up with.
	Revision int        `json:"revision"`
	Counts   ItemCounts `json:"counts"`
	// Outside is how many of the leased items other tools hold.
	Outside int `json:"outside"`
	// Busy is set while agents hold items, or there is restoring to do that has
	// been neither halted nor given up.
	Busy bool `json:"busy"`
	// Problem is why the last restoration reached no verdict; a verdict clears it.
	Problem string `json:"problem,omitempty"`
	// Error is set if the pool cannot be kept at all.
	Error string `json:"error,omitempty"`
	// Saves is how often the ledger had been saved when the record was written.
	Saves int `json:"saves,omitempty"`
	// Damaged is set once the ledger is found to have lost changes, until the pool is restored or opened again.
	Damaged bool `json:"damaged,omitempty"`
	// Unknown is how many of the spent items count as spent only because of such a loss.
	Unknown int `json:"unknown,omitempty"`

	// Restored, Requests and Fixes, which are by check, count since the pool was opened.
	Restored int64            `json:"restored"`
	Requests int64            `json:"requests"`
	Fixes    map[string]int64 `json:"fixes,omitempty"`
}
