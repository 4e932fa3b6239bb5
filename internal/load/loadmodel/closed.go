package loadmodel

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

// rampTo starts a ramp to a fixed number of clients.
func (m *Model) rampTo(l Load, clock time.Duration) {
	ramp := traffic.Ramp{To: l.Curve.Level(clock), Start: clock, PerSecond: l.Spec.SpawnRate}
	if m.spec != nil {
		ramp.From, _ = m.DesiredClients(clock)
	}
	if l.Hold {
		ramp.To = min(ramp.To, ramp.From)
	}
	if ramp.To < ramp.From {
		ramp.PerSecond = l.Spec.DrainRate
	}
	unchanged := m.spec != nil && m.spec.Curve == "" && m.ramp.To == ramp.To && m.ramp.PerSecond == ramp.PerSecond
	if !unchanged {
		m.ramp, m.recovering = ramp, false
	}
}

// Recover brings the clients back after a gap, no faster than the spawn rate.
func (m *Model) Recover(clock time.Duration) {
	m.ramp = traffic.Ramp{To: m.ramp.To, Start: clock, PerSecond: m.spec.SpawnRate}
	if m.spec.Curve != "" {
		m.ramp.To, m.recovering = math.MaxInt32, true
	}
}

// DesiredClients returns the number of clients over all agents, and the next time at which that may change.
func (m *Model) DesiredClients(clock time.Duration) (level int, next time.Duration) {
	if m.spec.Curve == "" {
		return m.ramp.Level(clock), m.ramp.NextLevelChange(clock)
	}
	level, next = m.load.Level(clock), m.load.NextLevelChange(clock)
	if m.recovering {
		if ceiling := m.ramp.Level(clock); ceiling < level {
			return ceiling, min(next, m.ramp.NextLevelChange(clock))
		}
		m.recovering = false
	}
	return level, next
}

// LocalClients returns this agent's part of DesiredClients, within max_clients.
func (m *Model) LocalClients(clock time.Duration) int {
	level, _ := m.DesiredClients(max(clock, 0))
	return m.localShare(min(level, m.spec.MaxClients))
}

// PlannedClients returns this agent's part of the curve or the ramp, as if there had been no gap in a curve.
func (m *Model) PlannedClients(clock time.Duration) int {
	if m.spec.Curve == "" {
		return m.localShare(m.ramp.Level(clock))
	}
	return m.localShare(m.load.Level(clock))
}

// SettledClients returns this agent's part of the curve, or of the number that the ramp leads to.
func (m *Model) SettledClients(clock time.Duration) int {
	if m.spec.Curve == "" {
		return m.localShare(m.ramp.To)
	}
	return m.localShare(m.load.Level(max(clock, 0)))
}
