package main

import (
	"maps"
	"strings"

	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

type statusJSON struct {
	FormatVersion int                          `json:"format_version"`
	Halted        bool                         `json:"halted"`
	Halt          *state.Halt                  `json:"halt,omitempty"`
	Simulations   map[string]simulationJSON    `json:"simulations"`
	LostSchedules []string                     `json:"lost_schedules,omitempty"`
	Disarmed      map[string]string            `json:"disarmed,omitempty"`
	DiskLow       string                       `json:"disk_low,omitempty"`
	Pools         map[string]state.ItemCounts  `json:"pools"`
	Dependencies  map[string]status.Dependency `json:"dependencies,omitempty"`
	Agents        []agentJSON                  `json:"agents"`
	Dashboard     *string                      `json:"dashboard"`
	DashboardLink *string                      `json:"dashboard_link"`
}

type simulationJSON struct {
	Run           string                        `json:"run"`
	Phase         state.Phase                   `json:"phase"`
	Populations   map[string]state.Level        `json:"populations"`
	Schedule      *scheduleJSON                 `json:"schedule,omitempty"`
	Targets       map[string]state.TargetStatus `json:"targets,omitempty"`
	SilentSeconds float64                       `json:"silent_s,omitempty"`
}

type agentJSON struct {
	ID          string `json:"id"`
	PID         int    `json:"pid"`
	Clients     int    `json:"clients"`
	Host        string `json:"host"`
	Coordinator bool   `json:"coordinator"`
	// Share and CPU are from 0 to 1.
	Share     float64  `json:"share"`
	Cores     int      `json:"cores"`
	CPU       float64  `json:"cpu"`
	LagMillis *float64 `json:"lag_ms"`
	// Reason says why it takes no shards.
	Reason string `json:"reason,omitempty"`
}

func newStatusJSON(s status.Status) statusJSON {
	out := statusJSON{FormatVersion: formatVersion, Halted: s.Halted, Halt: s.Halt, Pools: newPoolsJSON(s.Pools), Agents: []agentJSON{}}
	out.DiskLow = s.DiskLow
	out.Simulations = withSchedules(newSimulationsJSON(s.Runs), s.Schedules)
	out.Disarmed, out.LostSchedules, out.Dependencies = s.Disarmed, s.LostSchedules, newDependenciesJSON(s.Dependencies)
	if api := s.Dashboard(); api.Link != "" {
		out.Dashboard, out.DashboardLink = new(strings.TrimSuffix(api.URL, "/")+"/"), &api.Link
	}
	for _, a := range s.Agents {
		out.Agents = append(out.Agents, agentJSON{
			ID: a.ID, PID: a.PID, Clients: a.Clients, Host: a.Host, Coordinator: a.IsCoordinator,
			Share: a.Share, Cores: a.Cores, CPU: a.CPU, LagMillis: a.LagMillis, Reason: a.IdleReason,
		})
	}
	return out
}

func newPoolsJSON(pools []*state.PoolStatus) map[string]state.ItemCounts {
	out := map[string]state.ItemCounts{}
	for _, p := range pools {
		out[p.Name] = p.Counts
	}
	return out
}

func newSimulationsJSON(runs []status.Run) map[string]simulationJSON {
	out := map[string]simulationJSON{}
	for _, r := range runs {
		out[r.Simulation] = simulationJSON{
			Run: r.ID, Phase: r.Phase, Populations: maps.Collect(maps.All(r.Populations)), Targets: r.Targets,
			SilentSeconds: r.StaleFor.Seconds(),
		}
	}
	return out
}

func newDependenciesJSON(all []status.Dependency) map[string]status.Dependency {
	out := map[string]status.Dependency{}
	for _, d := range all {
		out[d.Name] = d
	}
	return out
}
