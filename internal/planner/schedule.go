package planner

import (
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/value"
)

// Schedule starts a run at each firing of a cron line.
type Schedule struct {
	Cron     string        `json:"cron"`
	Timezone string        `json:"timezone,omitempty"`
	Announce time.Duration `json:"announce_ns,omitempty"`
}

func (s *Schedule) settings() []Setting {
	if s == nil {
		return nil
	}
	var settings settingList
	settings.add(true, "cron", s.Cron)
	settings.add(s.Timezone != "", "timezone", s.Timezone)
	settings.add(s.Announce > 0, "announce", value.FormatDuration(s.Announce))
	return settings
}

// diffScheduled is diffSimulation for one that may have a schedule, or have had one.
func diffScheduled(want *Simulation, r run, c Current) (item, bool) {
	applied, armed := c.Armed[r.name]
	var next *Schedule
	if want != nil {
		next = want.Schedule
	}
	it, changed := diffSimulation(want, r)
	switch {
	case r.live && next != nil && it.action == Replace:
		it.warning = "This run drains, and the next starts at the next firing."
	case r.live:
	case next != nil && armed:
		waiting := run{CurrentRun: CurrentRun{Applied: applied}, occasion: r.occasion}
		it, changed = diffWaiting(want, waiting)
	case next != nil:
		it.value, it.warning = "at each firing, "+it.value, ""
		if slices.Contains(c.LostSchedules, r.name) {
			it.warning = "Drift: the schedule was lost with its agent. This arms it again."
		}
	case armed && want == nil:
		it, changed = item{action: Delete, value: "scheduled"}, true
	case armed:
		it.warning = "Without its schedule, it runs now."
	}
	parts := diffSettings("schedule.", applied.Schedule.settings(), next.settings())
	it.parts = append(parts, it.parts...)
	return it, changed || len(parts) > 0
}

// diffWaiting compares a simulation with what its next firing would run. That is
// a new run, so nothing is replaced and no load jumps.
func diffWaiting(want *Simulation, waiting run) (item, bool) {
	waiting.live, waiting.replace = true, nil
	seed := changed("seed", seedText(waiting.Applied.Seed), seedText(want.Seed), "")
	waiting.Applied.Seed = want.Seed
	it, _ := diffSimulation(want, waiting)
	it.value, it.parts = "scheduled", fromNextFiring(append(seed, it.parts...))
	return it, len(it.parts) > 0
}

// fromNextFiring drops what the lines say about load that is under way.
func fromNextFiring(items []item) []item {
	for i := range items {
		it := &items[i]
		it.warning, it.parts = "", fromNextFiring(it.parts)
		if strings.HasPrefix(it.note, valueChanged) {
			it.note = valueChanged
		} else {
			it.note = ""
		}
	}
	return items
}

func (p *Plan) addFirings(name string, s *Schedule, now time.Time) {
	if s == nil {
		return
	}
	if p.firings == nil {
		p.firings = map[string][]time.Time{}
	}
	p.firings[name] = cron.Upcoming(s.Cron, s.Timezone, now)
}

// firingsText lists a simulation's next firings, one a line.
func firingsText(name string, firings []time.Time) string {
	lines := []string{"Next firings of " + simulationAddress(name) + ":"}
	for _, at := range firings {
		lines = append(lines, at.Format(cron.Layout))
	}
	return strings.Join(lines, "\n      ")
}
