package store

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/cluster/sharedqueue"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

var addFields = flag.Bool("add-fields", false, "add the new stored fields to "+fieldsFile)

// fieldsFile lists what other versions write and read, by names that are not Go's.
const fieldsFile = "testdata/fields.txt"

// roots are the types that are stored, or sent between processes that may be of different versions.
var roots = map[string]any{
	"workspace": state.Workspace{}, "run": state.Run{}, "agent": state.Agent{}, "pool": state.PoolStatus{},
	"lease":    state.LeaderLease{},
	"progress": state.Progress{}, "totals": storedTotals{}, "span": storedSpan{}, "outlines": metrics.ChartPoints{},
	"sources": Sources{}, "public_sources": publicSources{}, "applied_simulation": planner.Simulation{},
	"applied_pool": planner.Pool{},
	"terms":        pool.Settings{}, "page": pool.Page{}, "note": journalEntry{}, "call": PoolCall{},
	"answer":  wireAnswer{},
	"address": agentAddress{}, "backend": state.Backend{}, "change": planner.Change{},
	"queue_batch": sharedqueue.Batch{}, "queue_reply": queueReply{},
}

// fields lists the path and kind of each value in a type. A tally has a stored form of its own.
func fields(t *testing.T, path string, of reflect.Type, outer []reflect.Type) (lines []string) {
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		return fields(t, path, of.Elem(), outer)
	case kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		return fields(t, path+map[bool]string{false: "[]", true: "{}"}[kind == reflect.Map], of.Elem(), outer)
	case kind != reflect.Struct, slices.Contains(outer, of), of == reflect.TypeFor[storedSet]():
		return []string{path + " " + kind.String()}
	}
	_, isArray := of.FieldByName("_")
	for i := range of.NumField() {
		f := of.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("cbor")+f.Tag.Get("json"), ",")
		switch {
		case name == "-", !f.IsExported() && !f.Anonymous:
			continue
		case isArray:
			name = fmt.Sprintf(".%d/%d:%s", i, of.NumField()-1, f.Name)
		case name != "":
			name = "." + name
		case !f.Anonymous:
			t.Errorf("%s.%s would be stored under its name in Go; give it a tag", of, f.Name)
		}
		lines = append(lines, fields(t, path+name, f.Type, append(outer, of))...)
	}
	if lines == nil {
		return []string{path + " " + of.Name()}
	}
	return lines
}

func TestNoStoredFieldIsRenamedOrRetyped(t *testing.T) {
	var now []string
	for name, root := range roots {
		now = append(now, fields(t, name, reflect.TypeOf(root), nil)...)
	}
	text, err := os.ReadFile(fieldsFile)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); !slices.Contains(now, line) {
			t.Errorf("%q is gone, and earlier versions have stored it; see docs/compatibility.md", line)
		}
	}
	if *addFields && !t.Failed() {
		if err := os.WriteFile(fieldsFile, []byte(strings.Join(slices.Sorted(slices.Values(now)), "\n")+"\n"), 0o600); err !=
			nil {
			t.Fatal(err)
		}
	}
}

func TestStoredNumbersKeepTheirMeaning(t *testing.T) {
	for what, tc := range map[string][2]string{
		"states": {fmt.Sprintf("%d", []pool.State{pool.Vacant, pool.Dirty, pool.Restoring, pool.Free, pool.Leased,
			pool.Quarantined, pool.Spent, pool.Retired}), "[0 1 2 3 4 5 6 7]"},
		"outcomes": {fmt.Sprintf("%d",
			[]pool.Outcome{pool.Unused, pool.Used, pool.Healthy, pool.Unhealthy, pool.Inconclusive}), "[1 2 3 4 5]"},
		"stages": {fmt.Sprintf("%d",
			[]state.Stage{state.StageRamping, state.StageSettled, state.StageDraining, state.StageDone}), "[1 2 3 4]"},
		"sizes": {fmt.Sprint(pool.PageSize, journalSize), "256 512"},
	} {
		if tc[0] != tc[1] {
			t.Errorf("the %s are %s, and earlier versions have stored %s", what, tc[0], tc[1])
		}
	}
	for kind, refused := range []error{
		pool.ErrUnknown, pool.ErrClosed, pool.ErrHalted, pool.ErrExhausted, pool.ErrNoLease, pool.ErrNoItem,
	} {
		if !(&remoteError{Kind: kind}).Is(refused) {
			t.Errorf("refusal %d is no longer %q", kind, refused)
		}
	}
}
