package rehearsal

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// playedRun is the run of one of a world's simulations.
type playedRun struct {
	sim *program.Simulation
	// record is the coordinator's copy of the run's record, which counts every sample so far.
	record      *state.Run
	total       metrics.Set
	peakClients int
}

func (r *playedRun) add(s metrics.Sample) {
	r.total.Merge(s.Metrics)
	active := 0
	for _, level := range s.Populations {
		active += level.Active
	}
	r.peakClients = max(r.peakClients, active)
}

// startDelay is how long the pools and the shared clients took to get ready, or 0 if the run has not begun.
func (r *playedRun) startDelay(epoch time.Time) time.Duration {
	if r.record.StartedAt.IsZero() {
		return 0
	}
	return r.record.StartedAt.Sub(epoch)
}

// withPartners returns a simulation and its partners, sorted by name. A rehearsal is then the same, whichever of them
// was named.
func withPartners(sim *program.Simulation, partners []*program.Simulation) []*program.Simulation {
	all := append(slices.Clone(partners), sim)
	slices.SortFunc(all, func(a, b *program.Simulation) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// usedPools returns the pools of all the simulations, sorted by name.
func usedPools(sims []*program.Simulation) (pools []*program.Pool) {
	for _, sim := range sims {
		pools = append(pools, sim.UsedPools()...)
	}
	slices.SortStableFunc(pools, func(a, b *program.Pool) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(pools, func(a, b *program.Pool) bool { return a.Name == b.Name })
}
