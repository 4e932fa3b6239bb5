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

// RunStatus is a run as it stands.
type RunStatus struct {
	*state.Run
	// Phase allows for a stop that the coordinator has yet to act on.
	Phase state.Phase
	// Ends tells that the run has an end of its own.
	Ends bool
	// Pools are those that it uses, by name.
	Pools []*state.PoolStatus
	// Faults are those of its latest revision.
	Faults []state.Fault
	// Silent is for how long a run that should be sending has had no figures, or 0 if they are fresh. Only Status sets it.
	Silent time.Duration
}

// staleAfter is the age from which a run's figures say nothing of the present. Agents store them each second.
const staleAfter = 4 * time.Second

// asOf takes the load out of a status whose figures are stale at a time on the store's clock.
func (s RunStatus) asOf(now time.Time) RunStatus {
	age := now.Sub(s.StartedAt) - s.Elapsed
	if s.Phase.Ended() || s.StartedAt.IsZero() || age < staleAfter {
		return s
	}
	run := *s.Run
	run.Populations, run.Targets = nil, nil
	s.Run, s.Silent = &run, age
	return s
}

// InForce reports whether a fault's window is open, and a proxy has said that it took the fault. A hold lifts it.
func (s RunStatus) InForce(name string) bool {
	return s.Phase == state.Running && len(s.FaultTotal(name).Intervals) > 0 && slices.ContainsFunc(s.Faults, func(f state.Fault) bool {
		return f.Name == name && s.Elapsed >= f.After && (f.Lasts == 0 || s.Elapsed < f.After+f.Lasts)
	})
}

func StatusOf(stored *state.Records, id string) RunStatus {
	for i := range stored.Workspace.Specs {
		if order := &stored.Workspace.Specs[i]; order.Run == id {
			run, pools := stored.Run(order), poolRecords(stored, maps.Keys(order.Needs))
			return RunStatus{Run: run, Phase: stored.Phase(order), Ends: order.Ends, Pools: pools, Faults: order.Faults}
		}
	}
	// An apply drops an order only once its run has ended, but news of the one
	// may come before news of the other.
	run := stored.Runs[id]
	if run == nil {
		run = (&state.RunSpec{Run: id}).NewRun()
	}
	return RunStatus{Run: run, Phase: run.Phase}
}

func poolRecords(state *state.Records, names iter.Seq[string]) (pools []*state.PoolStatus) {
	for _, name := range slices.Sorted(names) {
		pools = append(pools, state.Pool(name))
	}
	return pools
}

// Status is what a workspace is doing.
type Status struct {
	Halted bool
	// Halt is set while one that a command asked for is in force.
	Halt *state.Halt
	// Armed are the schedules, by simulation; LostSchedules names those that went with their agent.
	Armed         map[string]Armed
	LostSchedules []string
	// Disarmed says, by simulation, why the agent itself disarmed a schedule.
	Disarmed map[string]string
	// DiskLow says how little room the data folder has, if that is too little for load.
	DiskLow string
	// Runs holds the latest of each simulation, by name.
	Runs         []RunStatus
	Pools        []*state.PoolStatus
	Dependencies []DependencyStatus
	// Agents are those that are alive, by id.
	Agents  []AgentStatus
	Backend state.Backend
}

// Dashboard is the API of an agent that serves one: the coordinator's if it does. It is zero if none does.
func (s Status) Dashboard() (api state.API) {
	for _, a := range s.Agents {
		if a.API.Link != "" && (api.Link == "" || a.Coordinates) {
			api = a.API
		}
	}
	return api
}

// AgentStatus is an agent, and its part in the workspace.
type AgentStatus struct {
	*state.Agent
	Coordinates bool
	// Share is its part of the shards of the runs that have not ended, from 0 to 1.
	Share float64
	// Idle says why it takes no shards, of all runs or of some.
	Idle string
}

func agentStatusOf(state *state.Records, a *state.Agent) AgentStatus {
	status := AgentStatus{Agent: a, Coordinates: state.IsLeader(a.ID)}
	status.Share, status.Idle = state.ShardShare(a)
	return status
}

// Status reads what is running, and needs no configuration.
func ReadStatus(ctx context.Context, w *workspace.Workspace) (Status, error) {
	var status Status
	err := w.Visit(ctx, func(s *store.Store, stored *state.Records) error {
		now, err := workspace.StoreTime(ctx, s)
		if err != nil {
			return err
		}
		status = Status{Halted: stored.Workspace.Halted(), Pools: poolRecords(stored, maps.Keys(stored.Workspace.Pools))}
		status.Armed, status.LostSchedules = ArmedIn(stored.Workspace), stored.Workspace.LostSchedules
		status.Disarmed, status.Dependencies = stored.Workspace.Disarmed, DependenciesIn(stored)
		if !s.Shared() {
			if low := w.Folder.CheckFreeSpace(); errors.Is(low, state.ErrDiskLow) {
				status.DiskLow = low.Error()
			}
		}
		status.Halt = stored.Workspace.ActiveHalt()
		for _, order := range LatestOrders(stored.Workspace) {
			status.Runs = append(status.Runs, StatusOf(stored, order.Run).asOf(now))
		}
		slices.SortFunc(status.Runs, func(a, b RunStatus) int { return strings.Compare(a.Simulation, b.Simulation) })
		for _, id := range slices.Sorted(maps.Keys(stored.Agents)) {
			status.Agents = append(status.Agents, agentStatusOf(stored, stored.Agents[id]))
		}
		return nil
	})
	// A mistyped workspace must not pass for one in which nothing is running.
	if status.Backend = w.Backend; errors.Is(err, workspace.ErrNoStore) && w.Choice.Workspace == "" {
		err = nil
	}
	return status, err
}

// Armed is a simulation's schedule as it stands.
type Armed struct {
	state.Schedule
	// Firings are the next few, in the schedule's time zone.
	Firings []time.Time
}

// armedIn returns a workspace's schedules, by simulation.
func ArmedIn(w *state.Workspace) map[string]Armed {
	armed := map[string]Armed{}
	for name, s := range w.Schedules {
		armed[name] = Armed{Schedule: s, Firings: cron.Upcoming(s.Cron, s.Timezone, s.Next.Add(-time.Nanosecond))}
	}
	return armed
}

// DependencyStatus is an applied dependency, and whether its proxy is up.
type DependencyStatus struct {
	Name     string `json:"-"`
	Listen   string `json:"listen"`
	Upstream string `json:"upstream"`
	Served   bool   `json:"served"`
	// Problem says why it is not served.
	Problem string `json:"problem,omitempty"`
}

func DependenciesIn(state *state.Records) (all []DependencyStatus) {
	agents := slices.Collect(maps.Values(state.Agents))
	for _, name := range slices.Sorted(maps.Keys(state.Workspace.Dependencies)) {
		order := state.Workspace.Dependencies[name]
		d := DependencyStatus{Name: name, Listen: order.Listen, Upstream: order.Upstream}
		answered, problem := order.Acknowledged(name, agents)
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
func LatestOrders(w *state.Workspace) (orders []*state.RunSpec) {
	for i := range w.Specs {
		if o := &w.Specs[i]; o == w.Latest(o.Simulation) {
			orders = append(orders, o)
		}
	}
	return orders
}

func InUse(stored *state.Records, pool string) bool {
	return stored.Workspace.ScheduleNeeds(pool) || slices.ContainsFunc(stored.Workspace.Specs, func(o state.RunSpec) bool {
		return o.Needs[pool] > 0 && !stored.Run(&o).Phase.Ended()
	})
}

func NewestFirst(runs []*state.Run) []*state.Run {
	slices.SortFunc(runs, func(a, b *state.Run) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
	return runs
}
