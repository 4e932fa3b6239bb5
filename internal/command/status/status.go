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

// Run is a run as it stands.
type Run struct {
	*state.Run
	// Phase allows for a stop that the coordinator has yet to act on.
	Phase state.Phase
	// Ends tells that the run has an end of its own.
	Ends bool
	// Pools are those that it uses, by name.
	Pools []*state.PoolStatus
	// Faults are those of its latest revision.
	Faults []state.Fault
	// StaleFor is for how long a run that should be sending has had no figures, or 0 if they are fresh. Only Status sets it.
	StaleFor time.Duration
}

// staleAfter is the age from which a run's figures say nothing of the present. Agents store them each second.
const staleAfter = 4 * time.Second

// asOf takes the load out of a status whose figures are stale at a time on the store's clock.
func (s Run) asOf(now time.Time) Run {
	age := now.Sub(s.StartedAt) - s.Elapsed
	if s.Phase.Ended() || s.StartedAt.IsZero() || age < staleAfter {
		return s
	}
	run := *s.Run
	run.Populations, run.Targets = nil, nil
	s.Run, s.StaleFor = &run, age
	return s
}

// FaultInForce reports whether a fault's window is open, and a proxy has said that it took the fault. A hold lifts it.
func (s Run) FaultInForce(name string) bool {
	return s.Phase == state.Running && len(s.FaultTotal(name).Intervals) > 0 && slices.ContainsFunc(s.Faults, func(f state.Fault) bool {
		return f.Name == name && s.Elapsed >= f.After && (f.Lasts == 0 || s.Elapsed < f.After+f.Lasts)
	})
}

func OfRun(stored *state.Records, id string) Run {
	for i := range stored.Workspace.Specs {
		if spec := &stored.Workspace.Specs[i]; spec.Run == id {
			run, pools := stored.Run(spec), poolRecords(stored, maps.Keys(spec.Needs))
			return Run{Run: run, Phase: stored.Phase(spec), Ends: spec.Ends, Pools: pools, Faults: spec.Faults}
		}
	}
	// An apply drops an order only once its run has ended, but news of the one
	// may come before news of the other.
	run := stored.Runs[id]
	if run == nil {
		run = (&state.RunSpec{Run: id}).NewRun()
	}
	return Run{Run: run, Phase: run.Phase}
}

func poolRecords(stored *state.Records, names iter.Seq[string]) (pools []*state.PoolStatus) {
	for _, name := range slices.Sorted(names) {
		pools = append(pools, stored.Pool(name))
	}
	return pools
}

// Status is what a workspace is doing.
type Status struct {
	Halted bool
	// Halt is set while one that a command asked for is in force.
	Halt *state.Halt
	// Schedules are the schedules, by simulation; LostSchedules names those that went with their agent.
	Schedules     map[string]Schedule
	LostSchedules []string
	// Disarmed says, by simulation, why the agent itself disarmed a schedule.
	Disarmed map[string]string
	// DiskLow says how little room the data folder has, if that is too little for load.
	DiskLow string
	// Runs holds the latest of each simulation, by name.
	Runs         []Run
	Pools        []*state.PoolStatus
	Dependencies []Dependency
	// Agents are those that are alive, by id.
	Agents  []Agent
	Backend state.Backend
}

// Dashboard is the API of an agent that serves one: the coordinator's if it does. It is zero if none does.
func (s Status) Dashboard() (api state.API) {
	for _, a := range s.Agents {
		if a.API.Link != "" && (api.Link == "" || a.IsCoordinator) {
			api = a.API
		}
	}
	return api
}

// Agent is an agent, and its part in the workspace.
type Agent struct {
	*state.Agent
	IsCoordinator bool
	// Share is its part of the shards of the runs that have not ended, from 0 to 1.
	Share float64
	// IdleReason says why it takes no shards, of all runs or of some.
	IdleReason string
}

func agentStatusOf(stored *state.Records, a *state.Agent) Agent {
	status := Agent{Agent: a, IsCoordinator: stored.IsLeader(a.ID)}
	status.Share, status.IdleReason = stored.ShardShare(a)
	return status
}

// Status reads what is running, and needs no configuration.
func Read(ctx context.Context, w *workspace.Workspace) (Status, error) {
	var status Status
	err := w.View(ctx, func(s *store.Store, stored *state.Records) error {
		now, err := workspace.StoreTime(ctx, s)
		if err != nil {
			return err
		}
		status = Status{Halted: stored.Workspace.Halted(), Pools: poolRecords(stored, maps.Keys(stored.Workspace.Pools))}
		status.Schedules, status.LostSchedules = Schedules(stored.Workspace), stored.Workspace.LostSchedules
		status.Disarmed, status.Dependencies = stored.Workspace.Disarmed, Dependencies(stored)
		if !s.Shared() {
			if low := w.Folder.CheckFreeSpace(); errors.Is(low, state.ErrDiskLow) {
				status.DiskLow = low.Error()
			}
		}
		status.Halt = stored.Workspace.ActiveHalt()
		for _, spec := range LatestSpecs(stored.Workspace) {
			status.Runs = append(status.Runs, OfRun(stored, spec.Run).asOf(now))
		}
		slices.SortFunc(status.Runs, func(a, b Run) int { return strings.Compare(a.Simulation, b.Simulation) })
		for _, id := range slices.Sorted(maps.Keys(stored.Agents)) {
			status.Agents = append(status.Agents, agentStatusOf(stored, stored.Agents[id]))
		}
		return nil
	})
	// A mistyped workspace must not pass for one in which nothing is running.
	if status.Backend = w.Backend; errors.Is(err, workspace.ErrNoStore) && w.Override.Workspace == "" {
		err = nil
	}
	return status, err
}

// Schedule is a simulation's schedule as it stands.
type Schedule struct {
	state.Schedule
	// Firings are the next few, in the schedule's time zone.
	Firings []time.Time
}

// armedIn returns a workspace's schedules, by simulation.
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

func Dependencies(stored *state.Records) (all []Dependency) {
	agents := slices.Collect(maps.Values(stored.Agents))
	for _, name := range slices.Sorted(maps.Keys(stored.Workspace.Dependencies)) {
		spec := stored.Workspace.Dependencies[name]
		d := Dependency{Name: name, Listen: spec.Listen, Upstream: spec.Upstream}
		answered, problem := spec.Acknowledged(name, agents)
		if d.Served, d.Problem = answered && problem == "", problem; len(agents) == 0 {
			d.Problem = "no agent is running to serve it"
		}
		if d.Served && len(agents) == 1 {
			d.Listen = agents[0].Proxies.Status[name].Listen // with the port that the system chose for 0
		}
		all = append(all, d)
	}
	return all
}

// latestOrders returns the newest order of each simulation, oldest first.
func LatestSpecs(w *state.Workspace) (orders []*state.RunSpec) {
	for i := range w.Specs {
		if o := &w.Specs[i]; o == w.Latest(o.Simulation) {
			orders = append(orders, o)
		}
	}
	return orders
}

func PoolInUse(stored *state.Records, pool string) bool {
	return stored.Workspace.ScheduleNeeds(pool) || slices.ContainsFunc(stored.Workspace.Specs, func(o state.RunSpec) bool {
		return o.Needs[pool] > 0 && !stored.Run(&o).Phase.Ended()
	})
}

func NewestFirst(runs []*state.Run) []*state.Run {
	slices.SortFunc(runs, func(a, b *state.Run) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
	return runs
}
