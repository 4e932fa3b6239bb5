package node

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/state"
)

// tolerance is how late a firing may be and still start a run.
const tolerance = time.Minute

// Firing is what became of one firing: a run, or a reason for none.
type Firing struct {
	Simulation   string
	At           time.Time
	Run, Skipped string
}

// Occasion is what a claim needs to know beyond the workspace.
type Occasion struct {
	Now time.Time
	// Ended reports whether an order's run has ended.
	Ended func(*state.RunSpec) bool
	// Draw returns an id and a seed for a new run.
	Draw func(now time.Time) (id string, seed int64)
}

// Claim orders a run for each firing that is due, or skips it, and moves its
// schedule on. Both happen in the one record, so that if the workspace is stored
// by compare-and-set, no firing is claimed twice, or after a halt.
func Claim(w *state.Workspace, o Occasion) (firings []Firing) {
	for _, name := range slices.Sorted(maps.Keys(w.Schedules)) {
		for s, armed := w.Schedules[name]; armed && !s.Next.After(o.Now); s, armed = w.Schedules[name] {
			f := Firing{Simulation: name, At: s.Next, Skipped: obstacle(w, name, o)}
			if f.Skipped == "" {
				f.Run = order(w, s, o)
			} else {
				s.Skipped, s.LastSkip = s.Skipped+1, f.Skipped
			}
			firings = append(firings, f)

			var err error
			s.Next, err = cron.Next(s.Cron, s.Timezone, s.Next)
			if w.Schedules[name] = s; err != nil {
				delete(w.Schedules, name) // it has no firing left
			}
		}
	}
	return firings
}

func obstacle(w *state.Workspace, simulation string, o Occasion) string {
	switch last := w.Latest(simulation); {
	case w.Halted():
		return "the workspace was halted"
	case o.Now.Sub(w.Schedules[simulation].Next) > tolerance:
		return "it was over a minute late"
	case last != nil && !o.Ended(last):
		return "the last run was still going"
	}
	return ""
}

// order adds a firing's order in place of those that have ended, and returns its run's id.
func order(w *state.Workspace, s state.Schedule, o Occasion) string {
	next := s.Spec
	id, seed := o.Draw(o.Now)
	if next.Run, next.CreatedAt = id, o.Now; !s.FixedSeed {
		next.Seed = seed
	}
	w.Specs = append(slices.DeleteFunc(w.Specs, func(earlier state.RunSpec) bool {
		return earlier.Simulation == next.Simulation && o.Ended(&earlier)
	}), next)
	// As at an apply, restoring that was given up is tried again, and the run waits for it.
	for name := range next.Needs {
		if pool, kept := w.Pools[name]; kept {
			pool.Revision++
			w.Pools[name] = pool
		}
	}
	return id
}
