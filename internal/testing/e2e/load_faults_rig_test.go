//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// caller is a service that calls its dependency once for each request, through the
// proxy, and keeps its own record of how that went.
type caller struct {
	t       *testing.T
	proxy   string
	pricing *target
	// dropsMarker keeps X-Simload-Run from the dependency, and bypasses calls it directly.
	dropsMarker, bypasses atomic.Bool
	waiting               atomic.Int32

	mu sync.Mutex
	// faults are when the calls began that were not answered 200.
	faults []time.Time
}

// withCaller aims a workspace at a caller, and declares dependency.pricing for it.
func withCaller(w *workspace) *caller {
	c := &caller{t: w.t, proxy: unusedAddress(w.t), pricing: w.target}
	w.aimAt(startServer(w.t, c))
	w.write("dependency.sim.hcl", fmt.Sprintf("dependency \"pricing\" {\nlisten = %q\nupstream = %q\n}\n", c.proxy, w.target.url))
	return c
}

// newCalledWorkspace ends in a destroy, since a halt leaves the proxy up.
func newCalledWorkspace(t *testing.T) (*workspace, *caller) {
	w := newWorkspace(t)
	c := withCaller(w)
	t.Cleanup(func() {
		w.destroy()
		w.awaitQuiet()
	})
	return w, c
}

func (c *caller) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	began, run := time.Now(), r.Header.Get("X-Simload-Run")
	if c.dropsMarker.Load() {
		run = ""
	}
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	if !c.bypasses.Load() && c.call("/price", run) != http.StatusOK {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.faults = append(c.faults, began)
	}
}

// call returns the status that came through the proxy, or 0 for none.
func (c *caller) call(path, run string) int {
	r, err := http.NewRequest(http.MethodGet, "http://"+c.proxy+path, nil)
	if err != nil {
		return 0
	}
	if r.Close = true; run != "" {
		r.Header.Set("X-Simload-Run", run)
	}
	answer, err := (&http.Client{Timeout: patience}).Do(r)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body) // the status is all that counts
	return answer.StatusCode
}

func (c *caller) faulted() []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.faults
}

func (c *caller) awaitStatus(run string, status int) {
	c.t.Helper()
	await(c.t, fmt.Sprint("the proxy to answer ", status), func() bool { return c.call("/probe", run) == status })
}

func faultBlock(settings string) string {
	return "fault \"bad\" {\ndependency = dependency.pricing\n" + settings + "\n}"
}

type reportedFault struct {
	Name, Outcome            string
	Calls, Eligible, Touched int
	InForce                  []struct {
		At  float64 `json:"at_s"`
		For float64 `json:"for_s"`
	} `json:"in_force"`
}

// fault is the one of the latest run, with when that run began.
func (w *workspace) fault() (reportedFault, time.Time) {
	w.t.Helper()
	r := decode[struct {
		Faults    []reportedFault
		StartedAt time.Time `json:"started_at"`
	}](w.run(exitOK, "report", "-json"))
	if len(r.Faults) != 1 {
		w.t.Fatalf("want one fault, got %+v", r.Faults)
	}
	return r.Faults[0], r.StartedAt
}

func (w *workspace) runID() string { return w.status().Simulations["main"].Run }
