// Package status derives the current state of runs, schedules, dependencies and agents from the
// store's records. It implements `simload status`, and the other commands use it to follow their work.
package status

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// Status is what a workspace is doing.
type Status struct {
	Halted bool
	// Halt says who halted the workspace and why, while a halt that a command requested is in force.
	Halt *state.Halt
	// Schedules are the armed (active) schedules, by simulation.
	Schedules map[string]Schedule
	// LostSchedules names the simulations whose schedules were lost when their agent exited.
	LostSchedules []string
	// Disarmed holds, by simulation, the reason why the agent turned a schedule off.
	Disarmed map[string]string
	// DiskLow describes the data folder's free space, if that is too little to run load.
	DiskLow string
	// Runs holds the latest run of each simulation, sorted by simulation.
	Runs         []Run
	Pools        []*state.PoolStatus
	Dependencies []Dependency
	// Agents are the live agents, sorted by ID.
	Agents  []Agent
	Backend state.Backend
	// OthersWithAgents names the other embedded workspaces of the data folder whose agents are running.
	OthersWithAgents []string
}

// Read returns the status of a workspace. It needs no configuration.
func Read(ctx context.Context, w *workspace.Workspace) (Status, error) {
	var result Status
	err := w.View(ctx, func(s *store.Store, stored *state.Records) error {
		now, err := workspace.StoreTime(ctx, s)
		if err != nil {
			return err
		}
		result = newStatus(stored, now)
		if !s.Shared() {
			if err := w.Folder.CheckFreeSpace(); errors.Is(err, state.ErrDiskLow) {
				result.DiskLow = err.Error()
			}
		}
		return nil
	})
	result.Backend, result.OthersWithAgents = w.Backend, w.OthersWithAgents()
	if w.IsUnused(err) {
		err = nil
	}
	return result, err
}

func newStatus(stored *state.Records, now time.Time) Status {
	ws := stored.Workspace
	s := Status{
		Halted: ws.Halted(), Halt: ws.ActiveHalt(),
		Schedules: Schedules(ws), LostSchedules: ws.LostSchedules, Disarmed: ws.Disarmed,
		Pools: poolRecords(stored, maps.Keys(ws.Pools)), Dependencies: Dependencies(stored),
	}
	for _, spec := range LatestSpecs(ws) {
		s.Runs = append(s.Runs, OfRun(stored, spec.Run).asOf(now))
	}
	slices.SortFunc(s.Runs, func(a, b Run) int { return strings.Compare(a.Simulation, b.Simulation) })
	for _, id := range slices.Sorted(maps.Keys(stored.Agents)) {
		a := Agent{Agent: stored.Agents[id], IsCoordinator: stored.IsLeader(id)}
		a.Share, a.IdleReason = stored.ShardShare(a.Agent)
		s.Agents = append(s.Agents, a)
	}
	return s
}

// Dashboard returns the API of an agent that serves a dashboard, preferably the coordinator, or else the zero value.
func (s Status) Dashboard() (found state.API) {
	for _, a := range s.Agents {
		if a.API.Link != "" && (found.Link == "" || a.IsCoordinator) {
			found = a.API
		}
	}
	return found
}

// Agent is a live agent and its role in the workspace.
type Agent struct {
	*state.Agent
	IsCoordinator bool
	// Share is the agent's fraction, from 0 to 1, of the shards of the runs that have not ended.
	Share float64
	// IdleReason says why the agent takes no shards of some or all runs.
	IdleReason string
}

// Run is the record of a run, together with what its spec says about it.
type Run struct {
	*state.Run
	// Phase takes into account a requested stop that the coordinator has not acted on yet.
	Phase state.Phase
	// Ends is set if the run ends by itself, rather than running until it is destroyed.
	Ends bool
	// Pools are the pools that the run uses, sorted by name.
	Pools []*state.PoolStatus
	// Faults are the faults of the run's latest revision.
	Faults []state.Fault
	// StaleFor is the age of an active run's figures if they are stale, and otherwise 0. Only Read sets it.
	StaleFor time.Duration
}

// OfRun returns the status of the run with an ID.
func OfRun(stored *state.Records, id string) Run {
	for i := range stored.Workspace.Specs {
		if spec := &stored.Workspace.Specs[i]; spec.Run == id {
			run, pools := stored.Run(spec), poolRecords(stored, maps.Keys(spec.Needs))
			return Run{Run: run, Phase: stored.Phase(spec), Ends: spec.Ends, Pools: pools, Faults: spec.Faults}
		}
	}
	// An apply removes a spec only once its run has ended, but a watch may deliver the removal first.
	run := stored.Runs[id]
	if run == nil {
		run = (&state.RunSpec{Run: id}).NewRun()
	}
	return Run{Run: run, Phase: run.Phase}
}

// staleAfter is the age at which a run's figures count as stale. Agents store them every second.
const staleAfter = 4 * time.Second

// asOf returns r as seen at now, on the store's clock. If its figures are stale, it clears them and sets StaleFor.
func (r Run) asOf(now time.Time) Run {
	age := now.Sub(r.StartedAt) - r.Elapsed
	if r.Phase.Ended() || r.StartedAt.IsZero() || age < staleAfter {
		return r
	}
	run := *r.Run
	run.Populations, run.Targets = nil, nil
	r.Run, r.StaleFor = &run, age
	return r
}

// FaultInForce reports whether a fault is due now and a proxy has acknowledged it. A guardrail's hold suspends faults.
func (r Run) FaultInForce(name string) bool {
	inWindow := func(f state.Fault) bool {
		return f.Name == name && r.Elapsed >= f.After && (f.Lasts == 0 || r.Elapsed < f.After+f.Lasts)
	}
	return r.Phase == state.Running && len(r.FaultTotal(name).Intervals) > 0 && slices.ContainsFunc(r.Faults, inWindow)
}

// LatestSpecs returns the newest run spec of each simulation, oldest first.
func LatestSpecs(w *state.Workspace) (specs []*state.RunSpec) {
	for i := range w.Specs {
		if spec := &w.Specs[i]; spec == w.Latest(spec.Simulation) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// NewestFirst sorts runs in place, and returns them.
func NewestFirst(runs []*state.Run) []*state.Run {
	slices.SortFunc(runs, func(a, b *state.Run) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID))
	})
	return runs
}

func poolRecords(stored *state.Records, names iter.Seq[string]) (pools []*state.PoolStatus) {
	for _, name := range slices.Sorted(names) {
		pools = append(pools, stored.Pool(name))
	}
	return pools
}

// PoolInUse reports whether a schedule, or a run that has not ended, needs a pool.
func PoolInUse(stored *state.Records, name string) bool {
	needsPool := func(spec state.RunSpec) bool { return spec.Needs[name] > 0 && !stored.Run(&spec).Phase.Ended() }
	return stored.Workspace.ScheduleNeeds(name) || slices.ContainsFunc(stored.Workspace.Specs, needsPool)
}

// Schedule is an armed schedule.
type Schedule struct {
	state.Schedule
	// Firings are the next few start times, in the schedule's time zone.
	Firings []time.Time
}

// Schedules returns a workspace's armed schedules, by simulation.
func Schedules(w *state.Workspace) map[string]Schedule {
	armed := map[string]Schedule{}
	for name, s := range w.Schedules {
		armed[name] = Schedule{Schedule: s, Firings: cron.Upcoming(s.Cron, s.Timezone, s.Next.Add(-time.Nanosecond))}
	}
	return armed
}

// Dependency is an applied dependency, and whether its proxy is up.
type Dependency struct {
	Name     string `json:"-"`
	Listen   string `json:"listen"`
	Upstream string `json:"upstream"`
	Served   bool   `json:"served"`
	// Problem says why it is not served.
	Problem string `json:"problem,omitempty"`
}

// Dependencies returns the applied dependencies, sorted by name.
func Dependencies(stored *state.Records) (dependencies []Dependency) {
	agents := slices.Collect(maps.Values(stored.Agents))
	for _, name := range slices.Sorted(maps.Keys(stored.Workspace.Dependencies)) {
		spec := stored.Workspace.Dependencies[name]
		d := Dependency{Name: name, Listen: spec.Listen, Upstream: spec.Upstream}
		acknowledged, problem := spec.Acknowledged(name, agents)
		d.Served, d.Problem = acknowledged && problem == "", problem
		if len(agents) == 0 {
			d.Problem = "no agent is running to serve it"
		}
		if d.Served && len(agents) == 1 {
			d.Listen = agents[0].Proxies.Status[name].Listen // with the port that the system chose for 0
		}
		dependencies = append(dependencies, d)
	}
	return dependencies
}
