package loadmodel

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// An open population's delayed arrival is just one that no cursor has passed, so their queue takes no memory.

// NextArrival returns the client id and the time of this agent's next arrival, or traffic.Never.
func (m *Model) NextArrival() (id int64, due time.Duration) {
	number := m.cursors.Next()
	if number < 0 {
		return 0, traffic.Never
	}
	if at, _ := m.arrivals.Peek(); at != number {
		m.arrivals.MoveTo(number)
	}
	_, due = m.arrivals.Peek()
	return m.firstID + number, due
}

// PassArrival moves on from the arrival that NextArrival returned.
func (m *Model) PassArrival(id int64) { m.cursors.Advance(id-m.firstID+1, m.share) }

// PassArrivalsBefore moves on from the arrivals that are due before a time, and returns how many were this agent's.
func (m *Model) PassArrivalsBefore(clock time.Duration) int64 {
	upTo := m.arrivals.CountBefore(clock)
	passed := m.cursors.CountBelow(upTo)
	m.cursors.Advance(upTo, m.share)
	return passed
}

// ArrivalsDue counts the arrivals before a time, of all agents and of the populations that this one replaced.
func (m *Model) ArrivalsDue(clock time.Duration) int64 {
	return m.earlierArrivals + m.arrivals.CountBefore(clock)
}

// ArrivalsLeft returns how many of the first total arrivals, counted as in ArrivalsDue, this agent has yet to handle.
func (m *Model) ArrivalsLeft(total int64) int64 {
	return m.cursors.CountBelow(total - m.earlierArrivals)
}

// IDAt returns the id of the first arrival at or after a time.
func (m *Model) IDAt(clock time.Duration) int64 { return m.firstID + m.arrivals.CountBefore(clock) }

// TakeWanted returns this agent's share of the arrivals that the curve has asked for between the last call's clock
// and until, which is clock or the population's end. It is 0 for a closed population, and with total_sessions.
func (m *Model) TakeWanted(clock, until time.Duration) float64 {
	from := m.wantedUntil
	m.wantedUntil = max(from, clock)
	if !m.IsOpen() || m.spec.TotalSessions > 0 || until <= from {
		return 0
	}
	return float64(m.share.Len()) / traffic.Shards * (m.load.Integral(until) - m.load.Integral(from))
}
