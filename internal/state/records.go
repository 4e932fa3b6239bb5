package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// HistoryAge is how long a run is kept after it has ended.
const HistoryAge = 30 * 24 * time.Hour

// Records is an in-memory copy of a workspace's records in the store.
type Records struct {
	Workspace *Workspace
	Runs      map[string]*Run
	Agents    map[string]*Agent
	// Pools are by name. A pool that was only just applied has no status yet.
	Pools map[string]*PoolStatus
	// Lease is nil until a coordinator has been elected.
	Lease *LeaderLease
}

// NewRecords returns the records of a workspace that nothing was ever applied to.
func NewRecords() *Records {
	return &Records{
		Workspace: &Workspace{}, Runs: map[string]*Run{},
		Agents: map[string]*Agent{}, Pools: map[string]*PoolStatus{},
	}
}

// Update is one event of a watch on the records. Exactly one field is set.
type Update struct {
	Workspace *Workspace
	Run       *Run
	Agent     *Agent
	Pool      *PoolStatus
	Lease     *LeaderLease
	// AttachedApply is the id of an apply command that stays in the foreground, and has just sent a heartbeat.
	AttachedApply string
	// Current says that the watch has caught up: every write before this time, on the local clock, has been delivered.
	Current time.Time
	Err     error
}

// Apply updates the records, and returns the update's error.
func (recs *Records) Apply(u Update) error {
	switch {
	case u.Workspace != nil:
		recs.Workspace = u.Workspace
		recs.dropExpired()
	case u.Run != nil:
		recs.Runs[u.Run.ID] = u.Run
	case u.Agent != nil:
		recs.Agents[u.Agent.ID] = u.Agent
	case u.Lease != nil:
		recs.Lease = u.Lease
	case u.Pool != nil:
		recs.Pools[u.Pool.Name] = u.Pool
	}
	return u.Err
}

// Run returns the record of a spec's run, or one in the phase Starting if the coordinator has not created it yet.
func (recs *Records) Run(spec *RunSpec) *Run {
	if r := recs.Runs[spec.Run]; r != nil {
		return r
	}
	return spec.NewRun()
}

// Phase returns the phase of a spec's run. A stop that the coordinator has not acted on yet counts as Draining.
func (recs *Records) Phase(spec *RunSpec) Phase {
	phase := recs.Run(spec).Phase
	if spec.Stop != nil && !phase.Ended() {
		return Draining
	}
	return phase
}

// Pool returns a pool's status, which is empty if the allocator has not written one yet.
func (recs *Records) Pool(name string) *PoolStatus {
	return cmp.Or(recs.Pools[name], &PoolStatus{Name: name})
}

// PoolProblem says why a pool's checks reach no verdict: an agent cannot run them, or the target did not answer.
func (recs *Records) PoolProblem(name string) string {
	return cmp.Or(recs.PoolFailure(name), recs.Pool(name).Problem)
}

// PoolFailure says why an agent cannot run a pool's checks, or is empty.
func (recs *Records) PoolFailure(name string) (failure string) {
	address, firstAgent := PoolAddress(name), ""
	for id, a := range recs.Agents {
		if text := a.Failures[address]; text != "" && (failure == "" || id < firstAgent) {
			failure, firstAgent = text, id
		}
	}
	return failure
}

// Idle reports whether agents have nothing to do: no active run, schedule, dependency or busy pool.
func (recs *Records) Idle() bool {
	for name := range recs.Workspace.Pools {
		if !recs.PoolIdle(name) {
			return false
		}
	}
	return len(recs.Workspace.Schedules)+len(recs.Workspace.Dependencies) == 0 && recs.RunsEnded()
}

// RunsEnded reports whether every run has ended.
func (recs *Records) RunsEnded() bool {
	return !slices.ContainsFunc(recs.Workspace.Specs, func(spec RunSpec) bool { return !recs.Run(&spec).Phase.Ended() })
}

// PoolIdle reports whether a pool needs no agent: it is up to date and at rest, and does not serve other tools.
func (recs *Records) PoolIdle(name string) bool {
	spec, p := recs.Workspace.Pools[name], recs.Pools[name]
	if p == nil || p.Revision < spec.Revision || p.Busy || p.Outside > 0 {
		return false
	}
	return !spec.Served || spec.Closed() || recs.Workspace.Halted() || p.Error != ""
}

// IsLeader reports whether an agent holds the leader lease.
func (recs *Records) IsLeader(agent string) bool {
	return recs.Lease != nil && recs.Lease.Agent == agent && !recs.Lease.Resigned
}

// ShardShare returns the fraction of the active runs' shards that an agent has, and why it declines any runs.
func (recs *Records) ShardShare(a *Agent) (share float64, idleReason string) {
	var held, total int
	var reasons []string
	for i := range recs.Workspace.Specs {
		run := recs.Run(&recs.Workspace.Specs[i])
		if reason := a.CannotRun[run.ID]; reason != "" {
			reasons = append(reasons, "simulation."+run.Simulation+": "+reason)
		}
		if !run.Phase.Ended() {
			held += run.Assignments[a.ID].Shards.Len()
			total += len(Shards{}) * 64
		}
	}
	if a.Leaving {
		reasons = []string{"it is leaving"}
	}
	return float64(held) / float64(max(total, 1)), cmp.Or(a.Refused, strings.Join(reasons, "; "))
}

// Expired reports whether a run may be deleted. A run that still has a spec may not, since it would start again.
func (recs *Records) Expired(r *Run, now time.Time) bool {
	isItsSpec := func(spec RunSpec) bool { return spec.Run == r.ID }
	return r.EndedBefore(now.Add(-HistoryAge)) && !slices.ContainsFunc(recs.Workspace.Specs, isItsSpec)
}

// dropExpired bounds the memory of a watch that lasts for months. A watch does not report deletions, so expired runs
// are dropped here, with the newest spec's creation as the current time.
func (recs *Records) dropExpired() {
	if specs := recs.Workspace.Specs; len(specs) > 0 {
		now := specs[len(specs)-1].CreatedAt
		maps.DeleteFunc(recs.Runs, func(_ string, r *Run) bool { return recs.Expired(r, now) })
	}
}

// These errors of package store are declared here, so that pure packages can test for them.
var (
	// ErrFull means that a write was rejected because a shared store has reached a storage limit.
	ErrFull = errors.New("the store is full")
	// ErrNearlyFull means that a shared store is too close to a storage limit for load to run.
	ErrNearlyFull = errors.New("the store is short of room")
	// ErrDiskLow means that the data folder's disk has too little free space for load to run.
	ErrDiskLow = errors.New("the disk is nearly full")
	// ErrNotLeader means that taking the leader lease, or writing as the leader, failed because another agent holds it.
	ErrNotLeader = errors.New("another agent has become the coordinator")
	// ErrReplaced means that the store no longer has what this process read from it or wrote to it.
	ErrReplaced = errors.New("the store has lost data: it was emptied, or went back to an earlier copy")
)

// StoreFormatVersion is the version of everything in a store. A store with a higher one is rejected.
const StoreFormatVersion = 1

// ErrNewerFormat is wrapped by the error for data that a newer simload wrote.
var ErrNewerFormat = errors.New("upgrade simload")

// CheckFormat rejects data whose format version is newer than the supported one. what names the data in the error.
func CheckFormat(what string, found, supported int) error {
	if found > supported {
		return fmt.Errorf("%s has format version %d, and this simload reads up to %d: %w",
			what, found, supported, ErrNewerFormat)
	}
	return nil
}

// Clone returns a copy that shares no memory with the run.
func (r *Run) Clone() *Run {
	clone := cloneRecord(r)
	clone.Seen = r.Seen
	return clone
}

// Clone returns a copy that shares no memory with the workspace.
func (w *Workspace) Clone() *Workspace { return cloneRecord(w) }

// cloneRecord copies by way of JSON, as the store does. It panics for a record that could not be stored.
func cloneRecord[R Run | Workspace](record *R) *R {
	clone := new(R)
	text, err := json.Marshal(record)
	if err == nil {
		err = json.Unmarshal(text, clone)
	}
	if err != nil {
		panic(err)
	}
	return clone
}
