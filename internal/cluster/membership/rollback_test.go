package membership

import (
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestARollbackStopsOnlyWhatItMayHaveBroughtBack(t *testing.T) {
	known := &state.Workspace{Lineage: "one", Serial: 5}
	for name, c := range map[string]struct {
		lineage           string
		serial            int64
		dataLost, stopped bool
	}{
		"the same record":             {"one", 5, false, false},
		"a later record":              {"one", 6, false, false},
		"an earlier record":           {"one", 4, false, true},
		"a lost heartbeat":            {"one", 5, true, true},
		"a rollback, and an apply":    {"one", 6, true, true},
		"an emptied store, reapplied": {"two", 1, true, false},
	} {
		w := &state.Workspace{
			Lineage: c.lineage, Serial: c.serial,
			Specs:     []state.RunSpec{{CreatedAt: at(1)}, {CreatedAt: at(11)}},
			Schedules: map[string]state.Schedule{"nightly": {Spec: state.RunSpec{CreatedAt: at(1)}}},
		}
		changed := RolledBack(w, known, c.dataLost) && StopAppliedBefore(w, at(10))
		if changed != c.stopped || (w.Specs[0].Stop != nil) != c.stopped || (len(w.Schedules) == 0) != c.stopped {
			t.Errorf("%s: changed is %v, leaving %+v", name, changed, w)
		}
		if w.Specs[1].Stop != nil {
			t.Errorf("%s: a run that was applied afterwards was stopped", name)
		}
	}
}
