// Command service answers each run for 3 s, freezes for 3 s, and then answers again. It listens on loopback only.
package main

import (
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

// Both are counted from a run's first request.
const (
	freezeAt = 3 * time.Second
	thawAt   = 6 * time.Second
)

// maxRuns bounds memory. The oldest run is forgotten first.
const maxRuns = 1000

func main() { loopback.Main("frozen-server", newFreezer()) }

// freezer times each run separately, so that runs can share the server.
type freezer struct {
	mu    sync.Mutex
	began map[string]time.Time
	runs  []string // oldest first
}

func newFreezer() *freezer { return &freezer{began: map[string]time.Time{}} }

func (f *freezer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(f.delay(r.Header.Get("X-Simload-Run"), time.Now()))
	w.WriteHeader(http.StatusNoContent)
}

// delay returns how long to hold a request that arrives now.
func (f *freezer) delay(run string, now time.Time) time.Duration {
	if age := now.Sub(f.startOf(run, now)); age >= freezeAt && age < thawAt {
		return thawAt - age
	}
	return 0
}

func (f *freezer) startOf(run string, now time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if began, ok := f.began[run]; ok {
		return began
	}
	if len(f.runs) == maxRuns {
		delete(f.began, f.runs[0])
		f.runs = f.runs[1:]
	}
	f.began[run] = now
	f.runs = append(f.runs, run)
	return now
}
