package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// HistoryAge is how long a run is kept after it has ended.
const HistoryAge = 30 * 24 * time.Hour

// Records is the control records as they stand.
type Records struct {
	Workspace *Workspace
	Runs      map[string]*Run
	Agents    map[string]*Agent
	// Pools are by name. A pool that was only just ordered has no record.
	Pools map[string]*PoolStatus
	// Lease is nil until a coordinator has been elected.
	Lease *LeaderLease
}

// NewRecords returns the state of a workspace that nothing was ever applied to.
func NewRecords() *Records {
	return &Records{
		Workspace: &Workspace{}, Runs: map[string]*Run{},
		Agents: map[string]*Agent{}, Pools: map[string]*PoolStatus{},
	}
}

// Update is one write to the control records. Exactly one field is set.
type Update struct {
	Workspace     *Workspace
	Run           *Run
	Agent         *Agent
	Pool          *PoolStatus
	Lease         *LeaderLease
	AttachedApply string
	// Current, on a shared store, is a local time: every write from before it has been delivered.
	Current time.Time
	Err     error
}

// Apply brings the state up to date.
func (st *Records) Apply(u Update) error {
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
func (st *Records) Run(o *RunSpec) *Run {
	if r := st.Runs[o.Run]; r != nil {
		return r
	}
	return o.NewRun()
}

// Phase is that of an order's run, allowing for a stop that the coordinator has yet to act on.
func (st *Records) Phase(o *RunSpec) Phase {
	phase := st.Run(o).Phase
	if o.Stop != nil && !phase.Ended() {
		return Draining
	}
	return phase
}

// Pool returns a pool's record, which is empty if the keeper has not yet made one.
func (st *Records) Pool(name string) *PoolStatus {
	return cmp.Or(st.Pools[name], &PoolStatus{Name: name})
}

// PoolProblem says why a pool's items get no verdict: an agent cannot run its checks, or the target did not answer.
func (st *Records) PoolProblem(name string) string {
	if failure := st.PoolFailure(name); failure != "" {
		return failure
	}
	return st.Pool(name).Problem
}

// PoolFailure says why an agent cannot run a pool's checks, or is empty.
func (st *Records) PoolFailure(name string) string {
	for _, id := range slices.Sorted(maps.Keys(st.Agents)) {
		if failure := st.Agents[id].Failures[PoolAddress(name)]; failure != "" {
			return failure
		}
	}
	return ""
}

// Idle reports whether there is nothing for an agent to do: every run has ended,
// nothing is armed, no dependency is served, and no pool needs keeping.
func (st *Records) Idle() bool {
	for name := range st.Workspace.Pools {
		if !st.PoolIdle(name) {
			return false
		}
	}
	return len(st.Workspace.Schedules)+len(st.Workspace.Dependencies) == 0 && st.RunsEnded()
}

// RunsEnded reports whether every run has ended.
func (st *Records) RunsEnded() bool {
	for i := range st.Workspace.Specs {
		if !st.Run(&st.Workspace.Specs[i]).Phase.Ended() {
			return false
		}
	}
	return true
}

// PoolIdle reports whether an ordered pool can do without an agent.
func (st *Records) PoolIdle(name string) bool {
	order, p := st.Workspace.Pools[name], st.Pools[name]
	if p == nil || p.Revision < order.Revision || p.Busy || p.Outside > 0 {
		return false
	}
	return !order.Served || order.Closed() || st.Workspace.Halted() || p.Error != ""
}

// IsLeader reports whether an agent holds the coordinator's lease.
func (st *Records) IsLeader(agent string) bool {
	return st.Lease != nil && st.Lease.Agent == agent && !st.Lease.Resigned
}

// ShardShare returns an agent's share of the shards of the runs that have not ended,
// from 0 to 1, and why it takes none, of all runs or of some.
func (st *Records) ShardShare(a *Agent) (share float64, idle string) {
	var held, all int
	var reasons []string
	for i := range st.Workspace.Specs {
		run := st.Run(&st.Workspace.Specs[i])
		if why := a.CannotRun[run.ID]; why != "" {
			reasons = append(reasons, "simulation."+run.Simulation+": "+why)
		}
		if !run.Phase.Ended() {
			held, all = held+run.Assignments[a.ID].Shards.Len(), all+len(Shards{})*64
		}
	}
	if a.Leaving {
		reasons = []string{"it is leaving"}
	}
	return float64(held) / float64(max(all, 1)), cmp.Or(a.Refused, strings.Join(reasons, "; "))
}

// Expired spares a run that has an order: without its record, the order would ask for it afresh.
func (st *Records) Expired(r *Run, now time.Time) bool {
	return r.EndedBefore(now.Add(-HistoryAge)) && !slices.ContainsFunc(st.Workspace.Specs, func(o RunSpec) bool { return o.Run == r.ID })
}

// forgetExpired keeps the state of a watch that lasts for months from growing.
// It hears of no removal, so it goes by the time of the newest order.
func (st *Records) forgetExpired() {
	if orders := st.Workspace.Specs; len(orders) > 0 {
		now := orders[len(orders)-1].CreatedAt
		maps.DeleteFunc(st.Runs, func(_ string, r *Run) bool { return st.Expired(r, now) })
	}
}

var (
	// ErrFull is what a write fails with when a limit on a shared store's storage is reached.
	ErrFull = errors.New("the store is full")
	// ErrNearlyFull is what Store.CheckCapacity fails with when load must not run.
	ErrNearlyFull = errors.New("the store is short of room")
)

// ErrNotLeader is what a campaign or a term's write fails with when the lease is another's.
var ErrNotLeader = errors.New("another agent has become the coordinator")

// ErrReplaced means that the store no longer has what this process read from it or wrote to it.
var ErrReplaced = errors.New("the store has lost data: it was emptied, or went back to an earlier copy")

// ErrDiskLow is what Room fails with when load must not run.
var ErrDiskLow = errors.New("the disk is nearly full")

// StoreFormatVersion is the version of everything in a store. A store with a higher one is rejected.
const StoreFormatVersion = 1

// ErrNewerFormat is in the error for data that a later simload wrote.
var ErrNewerFormat = errors.New("upgrade simload")

// CheckFormat refuses what has a later format version than the one that this simload writes.
func CheckFormat(what string, found, own int) error {
	if found > own {
		return fmt.Errorf("%s has format version %d, and this simload reads up to %d: %w", what, found, own, ErrNewerFormat)
	}
	return nil
}
