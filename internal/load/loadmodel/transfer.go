package loadmodel

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// This file moves a population's load with its shards, from one agent to another.

// IsCatchingUp reports whether shards from an earlier transfer are at another arrival than the agent's other shards.
func (m *Model) IsCatchingUp() bool { return len(m.cursors) > 1 }

// ReleaseArrivals gives up the arrivals of the shards that the agent no longer has, all at one arrival number.
func (m *Model) ReleaseArrivals() {
	if len(m.cursors) == 0 {
		return
	}
	m.handoverNumber = m.cursors.Furthest()
	m.cursors = traffic.Cursors{{Share: *m.share, From: m.handoverNumber}}
	if m.share.Len() == 0 {
		m.cursors = nil
	}
}

// HandoverID returns the id from which the destination of the last ReleaseArrivals continues.
func (m *Model) HandoverID() int64 { return m.firstID + m.handoverNumber }

// ApplyAssignment takes over the shards that an assignment brings from other agents.
func (m *Model) ApplyAssignment(assignment *state.Assignment, clock time.Duration) {
	for _, transfer := range assignment.Incoming {
		m.acceptTransfer(transfer, clock)
	}
	if from := assignment.Quotas[m.spec.Name].From; from > 0 {
		m.cursors.Advance(from-m.earlierArrivals, m.share)
	}
	m.cursors.Merge(m.share)
	if m.incomingClients.Start == traffic.Never && assignment.Reserved[m.spec.Name] == 0 {
		m.startIncoming(clock)
	}
}

func (m *Model) acceptTransfer(transfer state.Transfer, clock time.Duration) {
	share := traffic.Share(transfer.Shards)
	if m.IsOpen() {
		from := max(transfer.From[m.spec.Name]-m.firstID, 0)
		if transfer.Lost {
			from = m.arrivals.CountBefore(transfer.At)
		}
		m.cursors = append(m.cursors, traffic.Cursor{Share: share, From: from})
		return
	}
	level := m.maxLevelWithSkew(clock)
	pending := m.incomingClients.Level(clock) + int(share.Count(int64(min(level, m.spec.MaxClients))))
	rate := transfer.SpawnShare * m.spec.SpawnRate
	m.incomingClients = traffic.Ramp{From: pending, Start: traffic.Never, PerSecond: rate}
}

// maxLevelWithSkew returns the most clients that the shards' previous agent may have wanted, if its clock is ahead.
func (m *Model) maxLevelWithSkew(clock time.Duration) int {
	level, _ := m.DesiredClients(clock)
	recovering := m.recovering
	ahead, _ := m.DesiredClients(clock + 2*state.MaxSkew)
	m.recovering = recovering
	return max(level, ahead)
}

// startIncoming begins to start the clients of transferred shards. Even the first one waits for one interval, since
// other destination agents start theirs at the same time.
func (m *Model) startIncoming(clock time.Duration) {
	m.incomingClients.Start = clock
	if m.incomingClients.PerSecond > 0 {
		m.incomingClients.Start += time.Duration(float64(time.Second) / m.incomingClients.PerSecond)
	}
}

// IncomingClients returns how many clients of transferred shards have yet to start here, and when that next changes.
func (m *Model) IncomingClients(clock time.Duration) (pending int, next time.Duration) {
	pending = m.incomingClients.Level(clock)
	if pending <= 0 {
		return 0, traffic.Never
	}
	return pending, m.incomingClients.NextLevelChange(clock)
}
