package state

import "time"

// PoolSpec is the desired state of a pool, as last applied. The pool's ledger outlives it.
type PoolSpec struct {
	// Revision counts the applies and destroys that have touched the pool.
	Revision int `json:"revision"`
	// Config is the digest of the sources. Applied is the digest of the stored planner.Pool, which the next plan compares.
	Config  string `json:"config"`
	Applied string `json:"applied"`
	// Checks is a digest of the pool's settings, without its items. When it changes, the free items are checked again.
	Checks string `json:"checks"`
	// Serial is Workspace.Serial when the pool was last applied.
	Serial int64 `json:"serial"`
	// Opened is the revision that created or reopened the pool. Items that were free before then are checked again.
	Opened int `json:"opened"`
	// Served keeps the agent running to serve leases to other tools, even when there is no run.
	Served bool `json:"served,omitempty"`
	// CloseBy is set once the pool is destroyed or removed from the configuration. Other tools' leases are revoked and no
	// new ones are granted. Items are still restored until this time.
	CloseBy time.Time `json:"close_by,omitzero"`
}

// Closed reports whether the pool has been destroyed or removed.
func (spec PoolSpec) Closed() bool { return !spec.CloseBy.IsZero() }

// PoolAddress returns "pool.NAME", which distinguishes a pool from a run in maps such as Agent.Failures.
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

// PoolStatus is the observed state of a pool, written by the allocator.
type PoolStatus struct {
	Name string `json:"name"`
	// Revision is the last PoolSpec revision that was applied to the ledger.
	Revision int        `json:"revision"`
	Counts   ItemCounts `json:"counts"`
	// Outside is how many of the leased items other tools hold.
	Outside int `json:"outside"`
	// Busy is set while agents hold items, or while dirty items are still to be restored: not after a halt or CloseBy.
	Busy bool `json:"busy"`
	// Problem is why the last check of an item reached no verdict. The next verdict clears it.
	Problem string `json:"problem,omitempty"`
	// Error is set if the allocator cannot serve the pool at all.
	Error string `json:"error,omitempty"`
	// Saves is how often the ledger had been saved when the record was written.
	Saves int `json:"saves,omitempty"`
	// Damaged is set once the ledger is found to have lost changes, until the pool is restored or opened again.
	Damaged bool `json:"damaged,omitempty"`
	// Unknown is how many items count as spent only because the lost changes left their state unknown.
	Unknown int `json:"unknown,omitempty"`

	// Since the pool was opened: the items Restored, the Requests that checks and fixes sent, and the Fixes by check.
	Restored int64            `json:"restored"`
	Requests int64            `json:"requests"`
	Fixes    map[string]int64 `json:"fixes,omitempty"`
}
