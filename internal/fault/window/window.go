// Package window decides which faults of the current runs are active at a given time, and accumulates their statistics.
// It is pure: records and times are inputs.
package window

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

// ActiveFault is a fault that a proxy should inject now, up to an expiry time.
type ActiveFault struct {
	Run string
	state.Fault
	Started time.Time // of the run
	Until   time.Time
}

// Key identifies the fault across all runs. It stays the same when an apply edits the fault.
func (f ActiveFault) Key() string { return f.Run + "/" + f.Name }

// Rule converts the fault to a proxy rule. The rule's Lifetime is 0 or less if the fault has expired.
func (f ActiveFault) Rule(now time.Time) proxymsg.Rule {
	rule := proxymsg.Rule{
		ID: f.Key(), Run: f.Run, Percent: f.Percent, Kind: f.Kind, Status: f.Status, Delay: f.Delay,
		Hold: f.Kind == state.FaultTimeout, Lifetime: f.Until.Sub(now),
	}
	if f.AllTraffic {
		rule.Run = ""
	}
	return rule
}

// StatsBetween returns the fault's statistics for the time between two readings of its proxy's counters.
func (f ActiveFault) StatsBetween(before, after proxymsg.Counts) state.FaultStats {
	stats := state.FaultStats{
		Calls: after.Calls - before.Calls, Eligible: after.WithRunHeader - before.WithRunHeader,
		Injected: after.ByRule[f.Key()] - before.ByRule[f.Key()], Overflowed: after.Overflowed - before.Overflowed,
	}
	if f.AllTraffic {
		stats.Eligible = stats.Calls
	}
	return stats
}

// Input is an agent's latest copy of the stored records that decide which faults are active.
type Input struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
}

// ActiveFaults returns the faults that apply now. None outlasts the agent's send deadline.
// next is the earliest start of a fault that is not yet active, or zero if there is none.
func (in Input) ActiveFaults(now, sendDeadline time.Time) (active []ActiveFault, next time.Time) {
	for i := range in.Workspace.Specs {
		spec := &in.Workspace.Specs[i]
		run := in.Runs[spec.Run]
		// Faults also pause in the Holding phase, since a guardrail has found the service overloaded.
		if run == nil || run.Phase != state.Running || in.FaultsEnded(spec) {
			continue
		}
		for _, f := range spec.Faults {
			from, until := run.StartedAt.Add(f.After), sendDeadline
			if end := from.Add(f.Lasts); f.Lasts > 0 && end.Before(until) {
				until = end
			}
			if now.Before(from) {
				if next.IsZero() || from.Before(next) {
					next = from
				}
			} else if now.Before(until) {
				active = append(active, ActiveFault{spec.Run, f, run.StartedAt, until})
			}
		}
	}
	return active, next
}

// FaultsEnded reports whether a run's faults will never be active again.
func (in Input) FaultsEnded(spec *state.RunSpec) bool {
	run := in.Runs[spec.Run]
	return in.Workspace.Halted() || spec.Stop != nil || run != nil && (run.Phase == state.Draining || run.Phase.Ended())
}

// AnyDraining reports whether any run has been told to stop and has not ended yet.
func (in Input) AnyDraining() bool {
	return slices.ContainsFunc(in.Workspace.Specs, func(spec state.RunSpec) bool {
		run := in.Runs[spec.Run]
		return run != nil && !run.Phase.Ended() && in.FaultsEnded(&spec)
	})
}

// maxIntervals bounds the active intervals recorded for one fault. Later ones extend the last.
const maxIntervals = 50

// Tracker records which faults one agent's proxies have applied, and their statistics. The zero value is ready to use.
type Tracker struct {
	stats   map[string]map[string]state.FaultStats // by run, then by fault name
	applied map[string][]ActiveFault               // by dependency
}

// Applied returns the faults last set on a dependency's proxy. They may have expired since.
func (t *Tracker) Applied(dependency string) []ActiveFault { return t.applied[dependency] }

// SetApplied records that a dependency's proxy has replaced its faults with these.
func (t *Tracker) SetApplied(now time.Time, dependency string, faults []ActiveFault) {
	unexpired := map[string]bool{}
	for _, f := range t.applied[dependency] {
		unexpired[f.Key()] = now.Before(f.Until)
		t.updateStats(f, func(s *state.FaultStats) {
			s.Intervals[len(s.Intervals)-1].Until = min(now.Sub(f.Started), f.Until.Sub(f.Started))
		})
	}
	for _, f := range faults {
		t.updateStats(f, func(s *state.FaultStats) {
			if at := now.Sub(f.Started); !unexpired[f.Key()] && len(s.Intervals) < maxIntervals {
				s.Intervals = append(s.Intervals, state.Interval{At: at, Until: at})
			}
		})
	}
	if t.applied == nil {
		t.applied = map[string][]ActiveFault{}
	}
	t.applied[dependency] = faults
}

// AddStats adds what a proxy has counted for a fault since the previous reading.
func (t *Tracker) AddStats(f ActiveFault, delta state.FaultStats) {
	t.updateStats(f, func(s *state.FaultStats) { *s = s.Plus(delta) })
}

// updateStats changes a fault's statistics in a copy, since a heartbeat may still hold a map that Reports returned.
func (t *Tracker) updateStats(f ActiveFault, update func(*state.FaultStats)) {
	if t.stats == nil {
		t.stats = map[string]map[string]state.FaultStats{}
	}
	byName := maps.Collect(maps.All(t.stats[f.Run]))
	stats := byName[f.Name]
	stats.Intervals = slices.Clone(stats.Intervals)
	update(&stats)
	byName[f.Name] = stats
	t.stats[f.Run] = byName
}

// Reports returns, by run id, the agent's report on each run that declares faults and has not ended.
// It drops the statistics of other runs once no proxy has their faults.
func (t *Tracker) Reports(in Input) map[string]state.FaultReport {
	injecting := map[string]bool{}
	for _, faults := range t.applied {
		for _, f := range faults {
			injecting[f.Run] = true
		}
	}
	reports := map[string]state.FaultReport{}
	for i := range in.Workspace.Specs {
		spec := &in.Workspace.Specs[i]
		if run := in.Runs[spec.Run]; len(spec.Declared.Faults) > 0 && (run == nil || !run.Phase.Ended()) {
			reports[spec.Run] = state.FaultReport{Stats: t.stats[spec.Run], Final: in.FaultsEnded(spec) && !injecting[spec.Run]}
		}
	}
	maps.DeleteFunc(t.stats, func(run string, _ map[string]state.FaultStats) bool {
		_, reported := reports[run]
		return !reported && !injecting[run]
	})
	return reports
}
