//go:build unix

package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync"
)

// serve aims the workspace at a handler of the test's own, which is called for
// one request at a time. stop waits for the last, after which the test may read
// what the handler wrote.
func (w *workspace) serve(handler http.HandlerFunc) (stop func()) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handler(rw, r)
	}))
	w.t.Cleanup(server.Close)
	w.aimAt(server.URL)
	return server.Close
}

// detail is the part of a report's metrics that the tests of workloads read.
type detail struct {
	figures
	Latency  struct{ Min, P90, Max float64 } `json:"latency_ms"`
	Sessions struct{ Completed, Failed, Missed int }
	Action   map[string]figures
	Apart    map[string]figures
	Behavior map[string]struct{ Count int }
}

// metricsOf reads the latest run of a simulation.
func (w *workspace) metricsOf(simulation string) detail {
	w.t.Helper()
	return decode[struct{ Metrics detail }](w.run(exitOK, "report", "-json", simulation)).Metrics
}
