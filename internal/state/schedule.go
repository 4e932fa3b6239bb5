package state

import (
	"maps"
	"slices"
	"time"
)

// Scheduled is shown for a simulation that is armed and has no run going. No run has this phase.
const Scheduled Phase = "scheduled"

// Schedule is a simulation that is armed.
type Schedule struct {
	Cron     string `json:"cron"`
	Timezone string `json:"timezone,omitempty"`
	// Announce is how long before a firing its notice goes out, or 0.
	Announce time.Duration `json:"announce_ns,omitempty"`
	// Next is the firing that has yet to be claimed.
	Next time.Time `json:"next"`
	// Spec is copied for each firing, with a new id and, unless FixedSeed is set, a new seed.
	Spec      RunSpec `json:"order"`
	FixedSeed bool    `json:"fixed_seed,omitempty"`
	// Skipped counts the firings that started no run, and LastSkip says why the latest did not.
	Skipped  int    `json:"skipped,omitempty"`
	LastSkip string `json:"last_skip,omitempty"`
}

// LoseSchedules disarms every schedule, as its agent has gone, and remembers which.
func (w *Workspace) LoseSchedules() {
	w.LostSchedules, w.Schedules = union(w.LostSchedules, slices.Collect(maps.Keys(w.Schedules))), nil
}

// DisarmAll disarms every schedule, and remembers why.
func (w *Workspace) DisarmAll(reason string) {
	w.Disarmed = maps.Collect(maps.All(w.Disarmed))
	for name := range w.Schedules {
		w.Disarmed[name] = reason
	}
	w.Schedules = nil
}

// Disarm forgets a simulation's schedule, whether armed, lost or disarmed.
func (w *Workspace) Disarm(simulation string) {
	delete(w.Disarmed, simulation)
	delete(w.Schedules, simulation)
	w.LostSchedules = slices.DeleteFunc(w.LostSchedules, func(name string) bool { return name == simulation })
}

// ScheduleNeeds reports whether an armed simulation uses a pool.
func (w *Workspace) ScheduleNeeds(pool string) bool {
	for _, s := range w.Schedules {
		if s.Spec.Needs[pool] > 0 {
			return true
		}
	}
	return false
}
