package membership

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// rollbackReason is why a run ends when its store goes back to an earlier copy.
const rollbackReason = "the store went back to an earlier copy of its data"

// RolledBack reports whether a workspace record is from an earlier copy of the store than the one
// that an agent knew. dataLost tells that the agent has other evidence that the store lost data.
func RolledBack(w, known *state.Workspace, dataLost bool) bool {
	return w.Lineage == known.Lineage && (w.Serial < known.Serial || dataLost)
}

// StopAppliedBefore stops the runs and schedules that a rollback may have brought back, since a halt or a destroy
// may be among what was lost. What was applied after the given time is left alone. It reports whether it changed w.
func StopAppliedBefore(w *state.Workspace, confirmed time.Time) (changed bool) {
	for i := range w.Specs {
		o := &w.Specs[i]
		halted := o.Stop != nil && o.Stop.Halt
		if !halted && o.CreatedAt.Before(confirmed) {
			o.RequestStop(state.LostStop(rollbackReason))
			changed = true
		}
	}
	for _, s := range w.Schedules {
		if s.Spec.CreatedAt.Before(confirmed) {
			w.LoseSchedules()
			return true
		}
	}
	return changed
}
