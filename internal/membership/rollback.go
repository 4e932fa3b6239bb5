package membership

import (
	"time"

	"github.com/simload/simload/internal/model"
)

// rollbackReason is why a run ends when its store goes back to an earlier copy.
const rollbackReason = "the store went back to an earlier copy of its data"

// StopRolledBack stops the runs and schedules in a workspace record that a rollback may have brought back,
// since a halt or a destroy may be among what was lost. It reports whether it changed the record.
//
// known is the record as an agent last had it, at the time confirmed. dataLost tells that the agent has other
// evidence of a rollback. What was applied after confirmed is left alone.
func StopRolledBack(w, known *model.Workspace, confirmed time.Time, dataLost bool) (changed bool) {
	if w.Lineage != known.Lineage || w.Serial >= known.Serial && !dataLost {
		return false
	}
	for i := range w.Orders {
		o := &w.Orders[i]
		halted := o.Stop != nil && o.Stop.Halt
		if !halted && o.CreatedAt.Before(confirmed) {
			o.Ask(model.LostStop(rollbackReason))
			changed = true
		}
	}
	for _, s := range w.Schedules {
		if s.Order.CreatedAt.Before(confirmed) {
			w.LoseSchedules()
			return true
		}
	}
	return changed
}
