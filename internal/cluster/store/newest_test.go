package store

import (
	"testing"

	"github.com/simload/simload/internal/cluster/store/datadir"
)

func TestAReadIsNeverOlderThanWhatAWatchBrought(t *testing.T) {
	s := open(t, datadir.Folder(t.TempDir()))
	// As from a replica that is ahead of the leader.
	news := s.decodeUpdate(&message{Subject: s.control.prefix + workspaceKey, Sequence: 9, Data: []byte(`{"format_version":1,"serial":7}`)})
	must(t, news.Err)
	w, err := s.Workspace(t.Context())
	must(t, err)
	if w.Serial != 7 {
		t.Errorf("read serial %d after hearing of 7", w.Serial)
	}
}
