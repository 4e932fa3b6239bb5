// Package loadmodel follows one population's load on one agent: how many clients a closed population should have, and
// which arrival of an open one is next. It starts and stops no client. All times are on the run's clock.
package loadmodel

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// Model is a population's position in its load. The zero Model is that of a population without a load.
type Model struct {
	// spec and load are nil until SetLoad.
	spec *program.Population
	load *traffic.Curve
	// share points at the shards that the agent has now.
	share *traffic.Share

	// ramp leads a closed population to its fixed number of clients. With a curve, it applies only while recovering is
	// set, and limits how fast clients come back after a gap.
	ramp       traffic.Ramp
	recovering bool
	// incomingClients counts down the clients that other agents have handed over and that have yet to start here.
	incomingClients traffic.Ramp

	arrivals *traffic.Arrivals
	cursors  traffic.Cursors
	// firstID is the id of arrival 0. earlierArrivals counts the arrivals of the populations that this one replaced.
	firstID, earlierArrivals int64
	// wantedUntil is the time up to which the arrivals that load asks for have been counted.
	wantedUntil time.Duration
	// handoverNumber is the arrival number at which this agent last gave shards to other agents.
	handoverNumber int64
}

// New returns the Model of a population whose clients have ids from nextID on.
func New(spec *program.Population, share *traffic.Share, nextID, earlierArrivals int64) Model {
	// Round up to a multiple of the shards, so that ids stay with their shards.
	firstID := (nextID + traffic.Shards - 1) / traffic.Shards * traffic.Shards
	m := Model{share: share, firstID: firstID, earlierArrivals: earlierArrivals}
	if spec.Model == program.Open && share.Len() > 0 {
		m.cursors = traffic.Cursors{{Share: *share}}
	}
	return m
}

// Load is what a population follows from some time on.
type Load struct {
	Spec *program.Population
	// Curve is the Spec's, after any override. It lasts until End.
	Curve *traffic.Curve
	End   time.Duration
	// Seed spaces the arrivals. Hold keeps a closed population from growing.
	Seed uint64
	Hold bool
}

// SetLoad makes the population follow a load from a time on.
func (m *Model) SetLoad(l Load, clock time.Duration) {
	if l.Spec.Model == program.Open {
		if m.arrivals == nil {
			m.arrivals = traffic.NewArrivals(traffic.Constant(0), l.End)
		}
		m.arrivals.SetSpacing(l.Spec.Poisson, l.Seed)
		m.arrivals.Change(clock, l.Curve, l.End)
	} else if l.Spec.Curve == "" {
		m.rampTo(l, clock)
	}
	m.spec, m.load = l.Spec, l.Curve
}

// IsOpen reports whether the population follows a rate of arrivals.
func (m *Model) IsOpen() bool { return m.arrivals != nil }

func (m *Model) localShare(level int) int { return int(m.share.Count(int64(level))) }

// Snapshot returns what another agent needs to follow the same load.
func (m *Model) Snapshot() state.PopulationSnapshot {
	saved := state.PopulationSnapshot{FirstID: m.firstID, Earlier: m.earlierArrivals}
	if m.IsOpen() {
		saved.Segment = m.arrivals.Segment()
	} else {
		saved.Ramp = new(state.Ramp(m.ramp))
	}
	return saved
}

// Restore continues from another agent's Snapshot.
func (m *Model) Restore(saved state.PopulationSnapshot) {
	m.firstID, m.earlierArrivals = saved.FirstID, saved.Earlier
	if saved.Segment != nil && m.IsOpen() {
		m.arrivals.Restore(saved.Segment)
	}
	if saved.Ramp != nil {
		m.ramp = traffic.Ramp(*saved.Ramp)
	}
}

// ArrivalsIn returns how many arrivals this agent has in a period at the rate of a time, and at least 1.
func (m *Model) ArrivalsIn(period, clock time.Duration) int {
	all := math.Ceil(min(m.load.At(max(clock, 0))*period.Seconds(), pool.MaxRequestItems))
	return max(m.localShare(int(all)), 1)
}
