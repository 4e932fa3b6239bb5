package coordinator

import (
	"slices"

	"github.com/simload/simload/internal/state"
)

// isFlushing reports whether an agent is done with a run, but has yet to say what its OTLP export dropped at the end.
// That takes an agent two seconds at most.
func (r *run) isFlushing(id string) bool { return r.progress[id].Export.Flushing }

// awaitsExport reports whether a run's end must wait for a flush, so that its report has all drops. A halt never waits.
func (r *run) awaitsExport(agents candidates) bool {
	isAwaited := func(id string) bool { return r.isFlushing(id) && !agents.expired[id] }
	return (r.Stop == nil || !r.Stop.Halt) && slices.ContainsFunc(r.activeAgents(), isAwaited)
}

// endAfterExport ends a run that waits only for a flush, if the wait is over. Without the export the run would have
// ended already, so a stop, which may be nil, does not change its result.
func (r *run) endAfterExport(stop *state.Stop, agents candidates) {
	if stop != nil && stop.Halt || !r.awaitsExport(agents) {
		r.end()
	}
}
