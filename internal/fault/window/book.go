package window

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// mostSpells bounds a fault's record. Later ones are joined to the last.
const mostSpells = 50

// Tracker keeps the tolls of one agent's proxies. The zero Tracker is ready for use.
type Tracker struct {
	// tolls are by run, and then by fault.
	tolls map[string]map[string]state.FaultStats
	// granted holds, by dependency, the leases that its proxy last took.
	granted map[string][]ActiveFault
}

// Applied returns the leases that a dependency's proxy last took, which may have run out.
func (b *Tracker) Applied(dependency string) []ActiveFault { return b.granted[dependency] }

// SetApplied takes in that a proxy has replaced its leases by these.
func (b *Tracker) SetApplied(now time.Time, dependency string, leases []ActiveFault) {
	unbroken := map[string]bool{}
	for _, l := range b.granted[dependency] {
		unbroken[l.Key()] = now.Before(l.Until)
		b.edit(l, func(t *state.FaultStats) {
			t.Intervals[len(t.Intervals)-1].Until = min(now.Sub(l.Started), l.Until.Sub(l.Started))
		})
	}
	for _, l := range leases {
		b.edit(l, func(t *state.FaultStats) {
			if at := now.Sub(l.Started); !unbroken[l.Key()] && len(t.Intervals) < mostSpells {
				t.Intervals = append(t.Intervals, state.Interval{At: at, Until: at})
			}
		})
	}
	if b.granted == nil {
		b.granted = map[string][]ActiveFault{}
	}
	b.granted[dependency] = leases
}

// AddStats takes in what a proxy has counted under a lease since it was last asked.
func (b *Tracker) AddStats(l ActiveFault, more state.FaultStats) {
	b.edit(l, func(t *state.FaultStats) { *t = t.Plus(more) })
}

// edit changes a copy, since a heartbeat may hold the original.
func (b *Tracker) edit(l ActiveFault, change func(*state.FaultStats)) {
	if b.tolls == nil {
		b.tolls = map[string]map[string]state.FaultStats{}
	}
	tolls := maps.Collect(maps.All(b.tolls[l.Run]))
	t := tolls[l.Name]
	t.Intervals = slices.Clone(t.Intervals)
	change(&t)
	tolls[l.Name], b.tolls[l.Run] = t, tolls
}

// Reports returns the agent's word on each run that has had faults and has not
// ended, and forgets the others.
func (b *Tracker) Reports(r Input) map[string]state.FaultReport {
	injecting := map[string]bool{}
	for _, leases := range b.granted {
		for _, l := range leases {
			injecting[l.Run] = true
		}
	}
	standing := map[string]state.FaultReport{}
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		if run := r.Runs[order.Run]; len(order.Declared.Faults) > 0 && (run == nil || !run.Phase.Ended()) {
			standing[order.Run] = state.FaultReport{Stats: b.tolls[order.Run], Final: r.FaultsEnded(order) && !injecting[order.Run]}
		}
	}
	maps.DeleteFunc(b.tolls, func(run string, _ map[string]state.FaultStats) bool {
		_, stands := standing[run]
		return !stands && !injecting[run]
	})
	return standing
}
