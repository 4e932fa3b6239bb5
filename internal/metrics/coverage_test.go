package metrics

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestPathsAndViolationsAddUpAcrossAgentsInAnyOrder(t *testing.T) {
	declared := []state.Invariant{{InvariantKey: state.InvariantKey{Name: "i", Client: "c", Kind: state.Always}}}
	agents := make([]Set, 2)
	for a := range agents {
		var set Set
		for n := range 1500 { // half of each agent's paths are the other's too
			set.RecordPath(uint64(n+750*a), time.Duration(n+751*a)*time.Second)
		}
		i := set.Invariant(declared[0].InvariantKey)
		i.Checked, i.Violated = 9, 5
		for n := range 5 {
			large := []state.ValueChange{{After: strings.Repeat("x", 1e5)}}
			i.AddViolation(state.Violation{At: time.Duration(2*n + a), State: large})
		}
		data, err := set.Take().MarshalBinary()
		if err != nil || agents[a].UnmarshalBinary(data) != nil || len(data) > 40_000 {
			t.Fatalf("a sample of %d bytes: %v", len(data), err)
		}
	}
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		var sum Set
		for _, a := range order {
			sum.Merge(&agents[a])
		}
		p, f := sum.Coverage(state.Declared{}).Paths, sum.InvariantResults(declared)[0]
		got := []any{
			p.Distinct, p.Truncated, len(p.OverTime), p.OverTime[0], p.OverTime[99],
			f.Violated, len(f.Violations), f.Violations[2].At,
		}
		want := []any{MaxPaths, true, 100, PathPoint{19, 20}, PathPoint{2000, 2000}, int64(10), 3, time.Duration(2)}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("in order %v: got %v, want %v", order, got, want)
		}
	}
}
