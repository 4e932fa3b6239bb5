// Package shortfall adds up the client-seconds that a closed population wanted, and those that it was denied.
package shortfall

import (
	"time"

	"github.com/simload/simload/internal/metrics"
)

// Demand is the number of clients that a population has wanted since a time, and how many of them a pool or a limit
// has denied.
type Demand struct {
	Since          time.Duration
	Wanted, Denied int
	// AwaitingItems counts the denied clients that lack only a pool item.
	AwaitingItems int
}

// Meter follows one population's demand.
//
// At a start or an update, a population could not lease pool items in advance. The wait for the allocator's first reply
// is therefore excused, unless it lasts long.
type Meter struct {
	demand Demand
	// changedAt is when the engine learned of the last start or update.
	changedAt time.Duration
	// excusedUntil is when the wait begins to count. It is 0 once the allocator has replied.
	excusedUntil time.Duration
}

// Set adds the current demand to the metrics, and switches to the next.
func (m *Meter) Set(next Demand, into *metrics.Sessions) {
	if d := m.demand; next.Since > d.Since {
		if next.Since < m.excusedUntil {
			d.Denied -= d.AwaitingItems
		}
		seconds := (next.Since - d.Since).Seconds()
		into.Wanted += float64(d.Wanted) * seconds
		into.Denied += float64(d.Denied) * seconds
	}
	next.Since = max(next.Since, m.demand.Since)
	m.demand = next
}

// Count adds the demand up to a time to the metrics.
func (m *Meter) Count(until time.Duration, into *metrics.Sessions) {
	same := m.demand
	same.Since = until
	m.Set(same, into)
}

// Excuse leaves out the wait for items that a change of load causes, unless clients were waiting before it.
func (m *Meter) Excuse(now, until time.Duration) {
	if m.demand.AwaitingItems == 0 {
		m.changedAt, m.excusedUntil = now, until
	}
}

// NoteReply ends the excuse if the allocator has replied to a request that was made after the change.
func (m *Meter) NoteReply(requestedAt, now time.Duration, into *metrics.Sessions) {
	if m.excusedUntil > 0 && m.changedAt <= requestedAt {
		m.Count(now, into)
		m.excusedUntil = 0
	}
}
