package node

import (
	"slices"
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestARollbackStopsOnlyWhatItMayHaveBroughtBack(t *testing.T) {
	known := &state.Workspace{Lineage: "one", Serial: 5, Pools: map[string]state.PoolSpec{"users": {}}}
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
		host := &fakeIO{workspace: w}
		same, err := reopenOp(known, at(10), c.dataLost).do(t.Context(), host)
		if err != nil || same != (c.lineage == known.Lineage) {
			t.Errorf("%s: the workspace is the same: %v, %v", name, same, err)
		}
		changed := slices.Equal(host.damaged, []string{"users"})
		if changed != c.stopped || (w.Specs[0].Stop != nil) != c.stopped || (len(w.Schedules) == 0) != c.stopped {
			t.Errorf("%s: the ledger is marked damaged: %v, leaving %+v", name, changed, w)
		}
		if w.Specs[1].Stop != nil {
			t.Errorf("%s: a run that was applied afterwards was stopped", name)
		}
	}
}
