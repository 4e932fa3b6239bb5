package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// ObservePool takes in a pool's record.
func (c *Coordinator) ObservePool(p *state.PoolStatus) { c.pools[p.Name] = p }

// poolsReady reports whether the pools can serve a run's first demand, or as much
// of it as they ever will. It returns a stop if one can serve none of it.
func (c *Coordinator) poolsReady(r *run) (bool, *state.Stop) {
	ready := true
	for _, name := range slices.Sorted(maps.Keys(r.spec.Needs)) {
		p := c.pools[name]
		if p == nil || p.Revision < c.workspace.Pools[name].Revision {
			ready = false
			continue
		}
		if why := c.poolProblem(p); why != "" {
			return false, state.ErrorStop(fmt.Sprintf("pool.%s %s", name, why))
		}
		stillRestoring := p.Busy && p.Counts.Dirty+p.Counts.Restoring > 0
		ready = ready && (p.Counts.Free >= r.spec.Needs[name] || !stillRestoring)
	}
	return ready, nil
}

func (c *Coordinator) poolProblem(p *state.PoolStatus) string {
	failure := p.Error
	for _, id := range slices.Sorted(maps.Keys(c.agents)) {
		failure = cmp.Or(failure, c.agents[id].Failures[state.PoolAddress(p.Name)])
	}
	switch n := p.Counts; {
	case failure != "":
		return "cannot be kept: " + failure
	case n.Free+n.Leased+n.Restoring > 0 || n.Dirty > 0 && p.Busy:
		return ""
	case n.Dirty > 0:
		return "could not be checked: " + cmp.Or(p.Problem, "no check reached a verdict")
	default:
		return fmt.Sprintf("has no item to lease: %d are quarantined and %d spent; see `simload pool status`", n.Quarantined, n.Spent)
	}
}

// checkExhaustedPools returns a stop if all that a run still waits for is sessions for which no item will come.
func (c *Coordinator) checkExhaustedPools(now time.Time, r *run) (stop *state.Stop) {
	since := r.exhaustedSince
	r.exhaustedSince = 0
	if !r.Phase.Active() || r.simulation == nil || !r.simulation.EndsWithPopulations || r.Revision != r.spec.Revision {
		return nil
	}
	sending := slices.DeleteFunc(r.activeAgents(), r.isDraining)
	for _, p := range r.simulation.Populations {
		shape, _ := p.Shape()
		_, ends := shape.End()
		active := slices.ContainsFunc(sending, func(id string) bool { return !r.progress[id].Snapshot.Populations[p.Name].Ended })
		if !active || !ends && p.TotalSessions == 0 {
			continue
		}
		started := r.totals.Metrics.Sessions(p.Name).Started
		n, exhausted := c.exhausted(p.Pool)
		if ends || !exhausted || started >= p.TotalSessions {
			return nil
		}
		stop = &state.Stop{Early: true, Reason: fmt.Sprintf("pool.%s has no item left after %d of population.%s's %d sessions: %d are quarantined and %d spent",
			p.Pool.Name, started, p.Name, p.TotalSessions, n.Quarantined, n.Spent)}
	}
	if stop == nil {
		return nil
	}
	// The pool's record can be ahead of the samples that count the last sessions.
	r.exhaustedSince = cmp.Or(since, max(now.Sub(r.StartedAt), 1))
	if slices.ContainsFunc(sending, func(id string) bool { return r.progress[id].Elapsed <= r.exhaustedSince+state.MaxSkew }) {
		return nil
	}
	return stop
}

// exhausted reports whether every item of a pool, which may be nil, is spent or quarantined.
func (c *Coordinator) exhausted(spec *program.Pool) (state.ItemCounts, bool) {
	if spec == nil {
		return state.ItemCounts{}, false
	}
	p := c.pools[spec.Name]
	if p == nil || p.Revision < c.workspace.Pools[spec.Name].Revision {
		return state.ItemCounts{}, false
	}
	n := p.Counts
	return n, n.Free+n.Leased+n.Dirty+n.Restoring == 0
}
