package coordinator

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

// enforceMaxDuration stops a run that has reached max_duration, holds included. The engine
// drains at that time by itself; this gives the run its reason and its result.
func (r *run) enforceMaxDuration(now time.Time, sinceLast time.Duration) {
	if r.Phase == state.Holding {
		r.held += sinceLast
	}
	if r.simulation == nil || !r.Phase.Active() {
		return
	}
	s := r.simulation
	longest := s.Limits.MaxDuration
	if longest == 0 || max(r.Elapsed, now.Sub(r.StartedAt)) < longest {
		return
	}
	r.stop(&state.Stop{Reason: "it reached its max_duration of " + value.FormatDuration(longest), Early: s.Ends() && s.End > longest-r.held})
}
