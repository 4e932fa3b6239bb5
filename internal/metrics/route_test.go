package metrics

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestRoutesSurviveStorageAndAddUp(t *testing.T) {
	var written, read Set
	for route, ok := range map[string]int64{"": 1, state.DefaultRoute: 20, "mine": 300} {
		written.Series(Key{Population: "users", Action: "get", Route: route}).OK = ok
	}
	written.Series(Key{Apart: "client.oauth", Action: "get"}).OK = 4000
	data, err := written.MarshalBinary()
	if err == nil {
		err = read.UnmarshalBinary(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	m := read.Summarize(time.Second, state.Declared{
		Actions: map[string][]string{"users": {"get"}}, Routes: []string{state.DefaultRoute, "idle", "mine"},
	})
	for route, want := range map[string]int64{state.DefaultRoute: 21, "mine": 300, "idle": 0} {
		if get, listed := m.Route[route].Action["get"]; !listed || get.Count != want || m.Route[route].Count != want {
			t.Errorf("route %s: got %+v, want a count of %d", route, m.Route[route], want)
		}
	}
	if got := [3]int64{m.Count, m.Action["get"].Count, m.Population["users"].Count}; got != [3]int64{321, 321, 321} || len(m.Route) != 3 {
		t.Errorf("got totals of %v over %d routes, want 321 over 3", got, len(m.Route))
	}
}
