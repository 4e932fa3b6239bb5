package store

import (
	"errors"
	"reflect"
	"strconv"
	"testing"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/state"
)

func TestCachedReaderMatchesRead(t *testing.T) {
	skipIfShort(t)
	_, s, _ := served(t)
	ctx, r := t.Context(), s.NewCachedReader()
	agree := func(when string) *state.Records {
		t.Helper()
		got, err := r.Read(ctx)
		must(t, err)
		if want := read(t, s); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", when, got, want)
		}
		return got
	}
	agree("empty")
	_, err := s.UpdateWorkspace(ctx, incrementSerial)
	must(t, errors.Join(err, s.PutAgent(ctx, &state.Agent{ID: "a"})))
	first := agree("after a few writes")
	for i := range consumerBatch + 1 {
		must(t, s.PutAgent(ctx, &state.Agent{ID: strconv.Itoa(i)}))
	}
	agree("after many")
	must(t, s.RemoveAgent(ctx, "a"))
	agree("after a removal")
	if len(first.Agents) != 1 {
		t.Errorf("a state that was returned has changed: %v", first.Agents)
	}
}

func TestAReadIsNeverOlderThanAWatchEvent(t *testing.T) {
	s := open(t, datadir.Folder(t.TempDir()))
	// As from a replica that is ahead of the leader.
	data := []byte(`{"format_version":1,"serial":7}`)
	must(t, s.decodeUpdate(&message{Subject: s.layout.WorkspaceSubject, Sequence: 9, Data: data}).Err)
	w, err := s.Workspace(t.Context())
	must(t, err)
	if w.Serial != 7 {
		t.Errorf("read serial %d after hearing of 7", w.Serial)
	}
}
