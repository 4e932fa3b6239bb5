package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const listedRuns = 200

// NewWorkspace returns the view of a state, which it only reads.
func NewWorkspace(state *state.Records) Workspace {
	w := state.Workspace
	v := Workspace{Halted: w.Halted(), Halt: w.ActiveHalt(), Schedules: []Schedule{}, Pools: []Pool{}, Agents: []Agent{}}
	v.Simulations, v.Runs = entries(state)
	for _, name := range slices.Sorted(maps.Keys(w.Schedules)) {
		s := w.Schedules[name]
		v.Schedules = append(v.Schedules, Schedule{
			Simulation: name, Cron: s.Cron, Timezone: s.Timezone, Next: s.Next, Skipped: s.Skipped, LastSkip: s.LastSkip,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(w.Pools)) {
		p := state.Pool(name)
		v.Pools = append(v.Pools, Pool{Name: name, Counts: p.Counts, Closed: w.Pools[name].Closed(), Problem: cmp.Or(p.Error, p.Problem)})
	}
	for _, id := range slices.Sorted(maps.Keys(state.Agents)) {
		a := state.Agents[id]
		share, idle := state.ShardShare(a)
		v.Agents = append(v.Agents, Agent{
			ID: id, Host: a.Host, Coordinates: state.IsLeader(id), Clients: a.Clients, Cores: a.Cores,
			CPU: a.CPU, Share: share, LagMillis: a.LagMillis, Idle: idle,
		})
	}
	return v
}

func entries(state *state.Records) (latest, all []Entry) {
	latest, byID := []Entry{}, map[string]Entry{}
	for id, run := range state.Runs {
		byID[id] = entry(run)
	}
	for i := range state.Workspace.Specs {
		order := &state.Workspace.Specs[i]
		e := entry(state.Run(order))
		e.Phase = state.Phase(order)
		if byID[order.Run] = e; order == state.Workspace.Latest(order.Simulation) {
			latest = append(latest, e)
		}
	}
	slices.SortFunc(latest, func(a, b Entry) int { return strings.Compare(a.Simulation, b.Simulation) })
	all = slices.AppendSeq([]Entry{}, maps.Values(byID))
	slices.SortFunc(all, func(a, b Entry) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(a.Run, b.Run))
	})
	return latest, all[:min(len(all), listedRuns)]
}

func entry(run *state.Run) Entry {
	return Entry{
		Run: run.ID, Simulation: run.Simulation, Phase: run.Phase, Result: run.Result, Reason: run.Reason, CreatedAt: run.CreatedAt,
		DurationS: report.Seconds(run.Elapsed), Count: run.Live.Count, Failed: run.Live.Failed, Clients: run.Level(),
	}
}
