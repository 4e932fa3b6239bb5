package acceptance

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/load/pool"
)

// LocalPool holds the items that a test has leased from one pool, and serves the engine's pool requests
// from them in every pass. Each item is healthy, in use by the engine, or waiting to be restored.
type LocalPool struct {
	// Reuse is the pool's setting. Without it, a used item is dropped.
	Reuse bool
	// HasWaiters is set while an action waits to take an item.
	HasWaiters bool
	// UnhealthyReason is why the last failed restore failed. NoVerdictReason is why the last inconclusive check was so.
	UnhealthyReason, NoVerdictReason string

	rows          []string
	healthy, used []int // indexes into rows
	restoring     int   // how many items the engine is checking and fixing
}

// Add adds an item. Unless it is known to be healthy, it must be restored before use.
func (p *LocalPool) Add(row string, healthy bool) {
	if healthy {
		p.healthy = append(p.healthy, len(p.rows))
	} else {
		p.used = append(p.used, len(p.rows))
	}
	p.rows = append(p.rows, row)
}

// Take returns the healthy item that was added first, so that the order in which checks finish does not matter.
func (p *LocalPool) Take() (pool.Grant, bool) {
	if len(p.healthy) == 0 {
		return pool.Grant{}, false
	}
	slices.Sort(p.healthy)
	slot := p.healthy[0]
	p.healthy = p.healthy[1:]
	return p.grant(slot), true
}

func (p *LocalPool) grant(slot int) pool.Grant {
	return pool.Grant{Ticket: pool.Ticket{Slot: slot}, Item: p.rows[slot]}
}

// TakeForRestore returns used items for the engine to check and fix, keeping at most limit in progress.
func (p *LocalPool) TakeForRestore(limit int) (grants []pool.Grant) {
	for ; len(p.used) > 0 && p.restoring < limit; p.restoring++ {
		grants = append(grants, p.grant(p.used[0]))
		p.used = p.used[1:]
	}
	return grants
}

// Idle reports whether no item is being restored or waiting to be.
func (p *LocalPool) Idle() bool { return p.restoring+len(p.used) == 0 }

// HandleRequest takes back the items that the engine returns, and records whether it is waiting for more.
func (p *LocalPool) HandleRequest(request pool.Request) {
	p.HasWaiters = min(request.Lease, request.Waiting) > 0
	for _, r := range request.Returns {
		switch r.Outcome {
		case pool.Unused:
			p.healthy = append(p.healthy, r.Slot)
		case pool.Used:
			if p.Reuse {
				p.used = append(p.used, r.Slot)
			}
		case pool.Healthy:
			p.healthy = append(p.healthy, r.Slot)
			p.restoring--
		case pool.Unhealthy:
			p.UnhealthyReason = r.Reason
			p.restoring--
		case pool.Inconclusive:
			p.NoVerdictReason = cmp.Or(r.Reason, "they were cut short")
			p.restoring--
		}
	}
}
