package coordinator

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// proxiesReady reports whether every dependency's proxy is up. It returns a stop if one cannot be.
func (c *Coordinator) proxiesReady(now time.Time) (bool, *state.Stop) {
	var agents []*state.Agent
	for _, id := range c.liveAgents(now) {
		agents = append(agents, c.agents[id].Agent)
	}
	ready := true
	for _, name := range slices.Sorted(maps.Keys(c.workspace.Dependencies)) {
		acked, problem := c.workspace.Dependencies[name].Acknowledged(name, agents)
		if problem != "" {
			return false, state.ErrorStop(problem)
		}
		ready = ready && acked
	}
	return ready, nil
}

// collectFaultStats gives a run's record what the agents' proxies have counted, and notes whether any
// may still inject a fault. One that has expired cannot: its leases ran out with its heartbeat.
func (c *Coordinator) collectFaultStats(r *run) {
	if r.injecting = false; len(r.Declared.Faults) == 0 {
		return
	}
	for _, a := range c.agents {
		report, process := a.Proxies.Runs[r.ID], a.Proxies.Process
		r.injecting = r.injecting || process != "" && !report.Final && !a.Gone
		if len(report.Stats) > 0 && !reflect.DeepEqual(report.Stats, r.FaultStats[process]) && !c.isSuperseded(a) {
			r.FaultStats = maps.Collect(maps.All(r.FaultStats))
			r.FaultStats[process], r.changed = report.Stats, true
		}
	}
}

// isSuperseded reports whether an agent's process has since been heard under another id.
func (c *Coordinator) isSuperseded(a *knownAgent) bool {
	for _, other := range c.agents {
		if other.Proxies.Process == a.Proxies.Process && other.Seen.After(a.Seen) {
			return true
		}
	}
	return false
}
