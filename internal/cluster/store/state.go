package store

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// State is the control records as they stand.
type State struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
	Agents    map[string]*state.Agent
	// Pools are by name. A pool that was only just ordered has no record.
	Pools map[string]*state.PoolStatus
	// Lease is nil until a coordinator has been elected.
	Lease *state.LeaderLease
}

// NewState returns the state of a workspace that nothing was ever applied to.
func NewState() *State {
	return &State{
		Workspace: &state.Workspace{}, Runs: map[string]*state.Run{},
		Agents: map[string]*state.Agent{}, Pools: map[string]*state.PoolStatus{},
	}
}

// Update is one write to the control records. Exactly one field is set.
type Update struct {
	Workspace *state.Workspace
	Run       *state.Run
	Agent     *state.Agent
	Pool      *state.PoolStatus
	Lease     *state.LeaderLease
	Holder    string
	// Current, on a shared store, is a local time: every write from before it has been delivered.
	Current time.Time
	Err     error
}

// Apply brings the state up to date.
func (st *State) Apply(u Update) error {
	switch {
	case u.Workspace != nil:
		st.Workspace = u.Workspace
		st.forgetExpired()
	case u.Run != nil:
		st.Runs[u.Run.ID] = u.Run
	case u.Agent != nil:
		st.Agents[u.Agent.ID] = u.Agent
	case u.Lease != nil:
		st.Lease = u.Lease
	case u.Pool != nil:
		st.Pools[u.Pool.Name] = u.Pool
	}
	return u.Err
}

// Run returns the record of an order's run, which is starting if the
// coordinator has not yet made one.
func (st *State) Run(o *state.RunSpec) *state.Run {
	if r := st.Runs[o.Run]; r != nil {
		return r
	}
	return o.NewRun()
}

// Phase is that of an order's run, allowing for a stop that the coordinator has yet to act on.
func (st *State) Phase(o *state.RunSpec) state.Phase {
	phase := st.Run(o).Phase
	if o.Stop != nil && !phase.Ended() {
		return state.Draining
	}
	return phase
}

// Pool returns a pool's record, which is empty if the keeper has not yet made one.
func (st *State) Pool(name string) *state.PoolStatus {
	return cmp.Or(st.Pools[name], &state.PoolStatus{Name: name})
}

// PoolProblem says why a pool's items get no verdict: an agent cannot run its checks, or the target did not answer.
func (st *State) PoolProblem(name string) string {
	if failure := st.PoolFailure(name); failure != "" {
		return failure
	}
	return st.Pool(name).Problem
}

// PoolFailure says why an agent cannot run a pool's checks, or is empty.
func (st *State) PoolFailure(name string) string {
	for _, id := range slices.Sorted(maps.Keys(st.Agents)) {
		if failure := st.Agents[id].Failures[state.PoolAddress(name)]; failure != "" {
			return failure
		}
	}
	return ""
}

// Idle reports whether there is nothing for an agent to do: every run has ended,
// nothing is armed, no dependency is served, and no pool needs keeping.
func (st *State) Idle() bool {
	for name := range st.Workspace.Pools {
		if !st.PoolIdle(name) {
			return false
		}
	}
	return len(st.Workspace.Schedules)+len(st.Workspace.Dependencies) == 0 && st.RunsEnded()
}

// RunsEnded reports whether every run has ended.
func (st *State) RunsEnded() bool {
	for i := range st.Workspace.Specs {
		if !st.Run(&st.Workspace.Specs[i]).Phase.Ended() {
			return false
		}
	}
	return true
}

// PoolIdle reports whether an ordered pool can do without an agent.
func (st *State) PoolIdle(name string) bool {
	order, p := st.Workspace.Pools[name], st.Pools[name]
	if p == nil || p.Revision < order.Revision || p.Busy || p.Outside > 0 {
		return false
	}
	return !order.Served || order.Closed() || st.Workspace.Halted() || p.Error != ""
}

// Coordinates reports whether an agent holds the coordinator's lease.
func (st *State) Coordinates(agent string) bool {
	return st.Lease != nil && st.Lease.Agent == agent && !st.Lease.Resigned
}

// Part returns an agent's share of the shards of the runs that have not ended,
// from 0 to 1, and why it takes none, of all runs or of some.
func (st *State) Part(a *state.Agent) (share float64, idle string) {
	var held, all int
	var reasons []string
	for i := range st.Workspace.Specs {
		run := st.Run(&st.Workspace.Specs[i])
		if why := a.CannotRun[run.ID]; why != "" {
			reasons = append(reasons, "simulation."+run.Simulation+": "+why)
		}
		if !run.Phase.Ended() {
			held, all = held+run.Assignments[a.ID].Shards.Len(), all+traffic.Shards
		}
	}
	if a.Leaving {
		reasons = []string{"it is leaving"}
	}
	return float64(held) / float64(max(all, 1)), cmp.Or(a.Refused, strings.Join(reasons, "; "))
}
