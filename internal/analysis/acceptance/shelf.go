package acceptance

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/load/pool"
)

// LocalPool holds the items that a test has drawn from one pool, from pass to pass.
// An item is healthy, out with the engine, or used and waiting to be restored.
type LocalPool struct {
	// Reuse is the pool's. Without it, a used item is let go.
	Reuse bool

	rows          []string
	healthy, used []int
	restoring     int
	// HasWaiters is set while an action waits to take an item.
	HasWaiters bool
	// UnhealthyReason is why the last item was given up, and NoVerdictReason why the last check came to no verdict.
	UnhealthyReason, NoVerdictReason string
}

// Add shelves a row, which is to be checked first unless it is known to be healthy.
func (s *LocalPool) Add(row string, healthy bool) {
	if healthy {
		s.healthy = append(s.healthy, len(s.rows))
	} else {
		s.used = append(s.used, len(s.rows))
	}
	s.rows = append(s.rows, row)
}

// Take gives the earliest healthy item, so that the order of verdicts decides nothing.
func (s *LocalPool) Take() (pool.Grant, bool) {
	if len(s.healthy) == 0 {
		return pool.Grant{}, false
	}
	slices.Sort(s.healthy)
	slot := s.healthy[0]
	s.healthy = s.healthy[1:]
	return s.grant(slot), true
}

func (s *LocalPool) grant(slot int) pool.Grant {
	return pool.Grant{Ticket: pool.Ticket{Slot: slot}, Item: s.rows[slot]}
}

// TakeForRestore gives up to that many used items, for the engine to check and fix.
func (s *LocalPool) TakeForRestore(most int) (grants []pool.Grant) {
	for ; len(s.used) > 0 && s.restoring < most; s.restoring++ {
		grants, s.used = append(grants, s.grant(s.used[0])), s.used[1:]
	}
	return grants
}

// Idle reports whether no item needs, or is waiting for, a verdict.
func (s *LocalPool) Idle() bool { return s.restoring+len(s.used) == 0 }

// HandleRequest takes in what the engine has to say to the pool.
func (s *LocalPool) HandleRequest(request pool.Request) {
	s.HasWaiters = min(request.Lease, request.Waiting) > 0
	for _, r := range request.Returns {
		switch r.Outcome {
		case pool.Unused:
			s.healthy = append(s.healthy, r.Slot)
		case pool.Used:
			if s.Reuse {
				s.used = append(s.used, r.Slot)
			}
		case pool.Healthy:
			s.healthy, s.restoring = append(s.healthy, r.Slot), s.restoring-1
		case pool.Unhealthy:
			s.UnhealthyReason, s.restoring = r.Reason, s.restoring-1
		case pool.NoVerdict:
			s.NoVerdictReason, s.restoring = cmp.Or(r.Reason, "they were cut short"), s.restoring-1
		}
	}
}
