package embedded

import (
	"testing"

	"github.com/simload/simload/internal/cluster/store/datadir"
)

func TestServerListensOnNoPort(t *testing.T) {
	s, err := TryLock(datadir.Folder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Stop(true, nil)
	if _, err := s.Start(); err != nil {
		t.Fatal(err)
	}
	if addr := s.nats.Addr(); addr != nil {
		t.Errorf("the server listens on %v", addr)
	}
}
