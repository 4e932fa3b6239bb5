package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const maxListedRuns = 200

// Workspace is everything that a page shows apart from one run.
type Workspace struct {
	Name   string `json:"name"`
	Halted bool   `json:"halted"`
	// Halt is set while a halt that a user requested is in force.
	Halt *state.Halt `json:"halt"`
	// Simulations holds the latest run of each, by name.
	Simulations []RunEntry `json:"simulations"`
	Schedules   []Schedule `json:"schedules"`
	Pools       []Pool     `json:"pools"`
	Agents      []Agent    `json:"agents"`
	// Runs are the latest 200, newest first, including those still running.
	Runs []RunEntry `json:"runs"`
}

// RunEntry is a run in a list.
type RunEntry struct {
	Run        string       `json:"run"`
	Simulation string       `json:"simulation"`
	Phase      state.Phase  `json:"phase"`
	Result     state.Result `json:"result"`
	Reason     string       `json:"reason"`
	CreatedAt  time.Time    `json:"created_at"`
	DurationS  float64      `json:"duration_s"`
	Count      int64        `json:"count"`
	Failed     int64        `json:"failed"`
	// Clients is the sum over all populations.
	Clients state.Level `json:"clients"`
}

// Schedule is a schedule that will start runs.
type Schedule struct {
	Simulation string    `json:"simulation"`
	Cron       string    `json:"cron"`
	Timezone   string    `json:"timezone"`
	Next       time.Time `json:"next"`
	Skipped    int       `json:"skipped"`
	LastSkip   string    `json:"last_skip"`
}

// Pool counts a pool's items by state. It has none of their contents.
type Pool struct {
	Name    string           `json:"name"`
	Counts  state.ItemCounts `json:"counts"`
	Closed  bool             `json:"closed"`
	Problem string           `json:"problem"`
}

// Agent is a live agent.
type Agent struct {
	ID       string `json:"id"`
	Host     string `json:"host"`
	IsLeader bool   `json:"coordinates"`
	Clients  int    `json:"clients"`
	Cores    int    `json:"cores"`
	// CPU is its use of its cores, and Share its part of the load. Both are from 0 to 1.
	CPU       float64  `json:"cpu"`
	Share     float64  `json:"share"`
	LagMillis *float64 `json:"lag_ms"`
	// IdleReason says why the agent takes no load from some or all runs. It is empty otherwise.
	IdleReason string `json:"idle"`
}

// NewWorkspace returns the view of a workspace's records. It does not modify them.
func NewWorkspace(records *state.Records) Workspace {
	w := records.Workspace
	v := Workspace{Halted: w.Halted(), Halt: w.ActiveHalt(), Schedules: []Schedule{}, Pools: []Pool{}, Agents: []Agent{}}
	v.Simulations, v.Runs = runEntries(records)
	for _, name := range slices.Sorted(maps.Keys(w.Schedules)) {
		s := w.Schedules[name]
		v.Schedules = append(v.Schedules, Schedule{
			Simulation: name, Cron: s.Cron, Timezone: s.Timezone, Next: s.Next, Skipped: s.Skipped, LastSkip: s.LastSkip,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(w.Pools)) {
		p := records.Pool(name)
		v.Pools = append(v.Pools, Pool{name, p.Counts, w.Pools[name].Closed(), cmp.Or(p.Error, p.Problem)})
	}
	for _, id := range slices.Sorted(maps.Keys(records.Agents)) {
		a := records.Agents[id]
		share, idleReason := records.ShardShare(a)
		v.Agents = append(v.Agents, Agent{
			ID: id, Host: a.Host, IsLeader: records.IsLeader(id), Clients: a.Clients, Cores: a.Cores,
			CPU: a.CPU, Share: share, LagMillis: a.LagMillis, IdleReason: idleReason,
		})
	}
	return v
}

// runEntries returns the latest run of each simulation, and the list of recent runs.
func runEntries(records *state.Records) (latest, recent []RunEntry) {
	latest, byID := []RunEntry{}, map[string]RunEntry{}
	for id, run := range records.Runs {
		byID[id] = newRunEntry(run)
	}
	for i := range records.Workspace.Specs {
		spec := &records.Workspace.Specs[i]
		e := newRunEntry(records.Run(spec))
		e.Phase = records.Phase(spec)
		byID[spec.Run] = e
		if spec == records.Workspace.Latest(spec.Simulation) {
			latest = append(latest, e)
		}
	}
	slices.SortFunc(latest, func(a, b RunEntry) int { return strings.Compare(a.Simulation, b.Simulation) })
	recent = slices.AppendSeq([]RunEntry{}, maps.Values(byID))
	slices.SortFunc(recent, func(a, b RunEntry) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), strings.Compare(a.Run, b.Run))
	})
	return latest, recent[:min(len(recent), maxListedRuns)]
}

func newRunEntry(run *state.Run) RunEntry {
	return RunEntry{
		Run: run.ID, Simulation: run.Simulation, Phase: run.Phase, Result: run.Result, Reason: run.Reason,
		CreatedAt: run.CreatedAt, DurationS: report.Seconds(run.Elapsed),
		Count: run.Live.Count, Failed: run.Live.Failed, Clients: run.Level(),
	}
}
