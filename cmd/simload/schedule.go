package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

// scheduleLines describe each armed simulation, and end in an empty line.
func scheduleLines(p termfmt.Palette, armed map[string]status.Schedule) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(armed)) {
		s := armed[name]
		lines = append(lines, p.Good("simulation."+termfmt.Safe(name))+" is scheduled. Next firings:")
		for _, at := range s.Firings {
			lines = append(lines, "  "+at.Format(cron.Layout))
		}
		if s.Skipped > 0 {
			lines = append(lines, p.Warn(fmt.Sprintf("  %s skipped; the latest, because %s", termfmt.Count(int64(s.Skipped)), s.LastSkip)))
		}
		lines = append(lines, "")
	}
	return lines
}

type scheduleJSON struct {
	Cron     string      `json:"cron"`
	Timezone string      `json:"timezone"`
	Next     []time.Time `json:"next"`
	Skipped  int         `json:"skipped"`
}

// withSchedules adds the armed simulations. One with no run going is "scheduled".
func withSchedules(out map[string]simulationJSON, armed map[string]status.Schedule) map[string]simulationJSON {
	for name, s := range armed {
		sim, ran := out[name]
		if !ran || sim.Phase.Ended() {
			sim.Phase, sim.Populations = state.Scheduled, map[string]state.Level{}
		}
		sim.Schedule = &scheduleJSON{s.Cron, s.Timezone, s.Firings, s.Skipped}
		out[name] = sim
	}
	return out
}
