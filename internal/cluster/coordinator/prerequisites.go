package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// ObservePool records a pool's status.
func (c *Coordinator) ObservePool(p *state.PoolStatus) { c.pools[p.Name] = p }

// poolsReady reports whether the pools have the items that a run needs to start, or as many as they will ever have. It
// returns a reason to stop the run if a pool can supply no item.
func (c *Coordinator) poolsReady(r *run) (bool, *state.Stop) {
	ready := true
	for _, name := range slices.Sorted(maps.Keys(r.spec.Needs)) {
		p := c.currentPool(name)
		if p == nil {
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

// poolProblem returns why a pool will never supply an item, or "".
func (c *Coordinator) poolProblem(p *state.PoolStatus) string {
	failure := p.Error
	for _, id := range c.agentIDs() {
		failure = cmp.Or(failure, c.agents[id].Failures[state.PoolAddress(p.Name)])
	}
	switch n := p.Counts; {
	case failure != "":
		return "cannot be served: " + failure
	case n.Free+n.Leased+n.Restoring > 0 || n.Dirty > 0 && p.Busy:
		return ""
	case n.Dirty > 0:
		return "could not be checked: " + cmp.Or(p.Problem, "no check reached a verdict")
	default:
		return fmt.Sprintf("has no item to lease: %d are quarantined and %d spent; see `simload pool status`",
			n.Quarantined, n.Spent)
	}
}

// checkExhaustedPools returns a reason to stop a run whose remaining sessions all need a pool that has run out.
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
		if !r.isRunningOn(sending, p.Name) || !ends && p.TotalSessions == 0 {
			continue
		}
		started := r.totals.Metrics.Sessions(p.Name).Started
		if ends || started >= p.TotalSessions || p.Pool == nil || c.currentPool(p.Pool.Name) == nil {
			return nil
		}
		n := c.pools[p.Pool.Name].Counts
		if n.Free+n.Leased+n.Dirty+n.Restoring > 0 {
			return nil
		}
		stop = &state.Stop{Early: true, Reason: fmt.Sprintf(
			"pool.%s has no item left after %d of population.%s's %d sessions: %d are quarantined and %d spent",
			p.Pool.Name, started, p.Name, p.TotalSessions, n.Quarantined, n.Spent)}
	}
	if stop == nil {
		return nil
	}
	// The pool's record can be ahead of the samples that count the last sessions.
	r.exhaustedSince = cmp.Or(since, max(now.Sub(r.StartedAt), 1))
	isBehind := func(id string) bool { return r.progress[id].Elapsed <= r.exhaustedSince+state.MaxSkew }
	if slices.ContainsFunc(sending, isBehind) {
		return nil
	}
	return stop
}

// currentPool returns a pool's status, or nil until it reflects the pool's latest revision.
func (c *Coordinator) currentPool(name string) *state.PoolStatus {
	if p := c.pools[name]; p != nil && p.Revision >= c.workspace.Pools[name].Revision {
		return p
	}
	return nil
}

// proxiesReady reports whether every dependency's proxy is up. If one cannot start, it returns a reason to stop.
func (c *Coordinator) proxiesReady(now time.Time) (bool, *state.Stop) {
	var agents []*state.Agent
	for _, id := range c.liveAgents(now) {
		agents = append(agents, c.agents[id].Agent)
	}
	ready := true
	for _, name := range slices.Sorted(maps.Keys(c.workspace.Dependencies)) {
		answered, problem := c.workspace.Dependencies[name].Acknowledged(name, agents)
		if problem != "" {
			return false, state.ErrorStop(problem)
		}
		ready = ready && answered
	}
	return ready, nil
}

// collectFaultStats copies the counts of the agents' proxies into a run's record, and notes whether any proxy may still
// inject a fault. An expired agent's proxy cannot, since its faults end when the heartbeats do.
func (c *Coordinator) collectFaultStats(r *run) {
	r.mayInjectFaults = false
	if len(r.Declared.Faults) == 0 {
		return
	}
	// latest has each process's newest heartbeat. A process that joins again does so under another id.
	latest := make(map[string]*knownAgent, len(c.agents))
	for _, id := range c.agentIDs() {
		a := c.agents[id]
		process := a.Proxies.Process
		r.mayInjectFaults = r.mayInjectFaults || process != "" && !a.Proxies.Runs[r.ID].Final && !a.Gone
		if other := latest[process]; other == nil || a.Seen.After(other.Seen) {
			latest[process] = a
		}
	}
	all := maps.Collect(maps.All(r.FaultStats))
	for process, a := range latest {
		if stats := a.Proxies.Runs[r.ID].Stats; len(stats) > 0 && !reflect.DeepEqual(stats, all[process]) {
			all[process] = stats
			r.FaultStats, r.changed = all, true
		}
	}
}
