package acceptance

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/load/pool"
)

// Shelf holds the items that a test has drawn from one pool, from pass to pass.
// An item is healthy, out with the engine, or used and waiting to be restored.
type Shelf struct {
	// Reuse is the pool's. Without it, a used item is let go.
	Reuse bool

	rows          []string
	healthy, used []int
	restoring     int
	// Awaited is set while an action waits to take an item.
	Awaited bool
	// Unhealthy is why the last item was given up, and Doubt why the last check came to no verdict.
	Unhealthy, Doubt string
}

// Add shelves a row, which is to be checked first unless it is known to be healthy.
func (s *Shelf) Add(row string, healthy bool) {
	if healthy {
		s.healthy = append(s.healthy, len(s.rows))
	} else {
		s.used = append(s.used, len(s.rows))
	}
	s.rows = append(s.rows, row)
}

// Take gives the earliest healthy item, so that the order of verdicts decides nothing.
func (s *Shelf) Take() (pool.Grant, bool) {
	if len(s.healthy) == 0 {
		return pool.Grant{}, false
	}
	slices.Sort(s.healthy)
	slot := s.healthy[0]
	s.healthy = s.healthy[1:]
	return s.grant(slot), true
}

func (s *Shelf) grant(slot int) pool.Grant {
	return pool.Grant{Ticket: pool.Ticket{Slot: slot}, Item: s.rows[slot]}
}

// Restore gives up to that many used items, for the engine to check and fix.
func (s *Shelf) Restore(most int) (grants []pool.Grant) {
	for ; len(s.used) > 0 && s.restoring < most; s.restoring++ {
		grants, s.used = append(grants, s.grant(s.used[0])), s.used[1:]
	}
	return grants
}

// Settled reports whether no item needs, or is waiting for, a verdict.
func (s *Shelf) Settled() bool { return s.restoring+len(s.used) == 0 }

// Hear takes in what the engine has to say to the pool.
func (s *Shelf) Hear(request pool.Request) {
	s.Awaited = min(request.Lease, request.Waiting) > 0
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
			s.Unhealthy, s.restoring = r.Reason, s.restoring-1
		case pool.NoVerdict:
			s.Doubt, s.restoring = cmp.Or(r.Reason, "they were cut short"), s.restoring-1
		}
	}
}
