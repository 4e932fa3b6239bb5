//go:build unix

package e2e

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/natstest"
)

func TestLoadFaultAffectsOnlyItsShareWindowAndRun(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.simulate("once", "arrivals = 100", `duration = "4s"`,
		faultBlock("kind = \"error\"\npercent = 40\nafter = \"1s\"\nlasts = \"2s\""))
	w.run(exitOK, "plan").prints("+ dependency.pricing", "+ fault.bad", "Faults will change the counts")
	apply := w.start("apply", "-auto-approve")
	await(t, "a fault", func() bool { return len(c.faulted()) > 0 })
	for range 20 {
		equal(t, "a call with no marker", c.call("/real", ""), http.StatusOK)
	}
	apply.exits(exitOK).prints("Faults", "error for 40% of the run's calls to dependency.pricing", "served")

	f, started := w.fault()
	faults := c.faulted()
	equal(t, "calls touched, against the service's count", f.Touched, len(faults))
	equal(t, "calls touched, and those that the dependency got", f.Touched+c.pricing.count("/price"), 400)
	if n := float64(f.Eligible); n < 100 || n > 300 || math.Abs(float64(f.Touched)-0.4*n) > 5*math.Sqrt(0.24*n) {
		t.Errorf("want 40%% of about 200 calls, within five deviations: %+v", f)
	}
	// A call that began just before the window may reach the proxy in it.
	first, last := faults[0].Sub(started), faults[len(faults)-1].Sub(started)
	if first < 700*time.Millisecond || last > 3300*time.Millisecond {
		t.Errorf("faults came from %v to %v, want 1s to 3s", first, last)
	}
	if len(f.InForce) != 1 || f.InForce[0].At < 1 || math.Abs(f.InForce[0].At+f.InForce[0].For-3) > 0.01 {
		t.Errorf("want it in force from 1s to 3s: %+v", f)
	}
	equal(t, "a call between runs", c.call("/real", ""), http.StatusOK)
}

func TestLoadFaultThatTouchedNothingSaysWhy(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.simulate("once", "arrivals = 20", `duration = "1s"`, faultBlock(`kind = "reset"`))
	c.dropsMarker.Store(true)
	w.apply(exitFailed).prints("fault bad touched no call", "X-Simload-Run")
	c.bypasses.Store(true)
	w.apply(exitFailed).prints("touched nothing: no call came to the proxy")
	equal(t, "faults", len(c.faulted()), 0)
}

func TestLoadFaultChangesInPlaceAndIsLiftedByHalt(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.simulate("once", "arrivals = 10", faultBlock("kind = \"error\"\nstatus = 418"))
	w.apply(exitOK)
	run := w.runID()
	c.awaitStatus(run, http.StatusTeapot)
	equal(t, "a call of another run", c.call("/real", "another"), http.StatusOK)

	w.simulate("once", "arrivals = 10", faultBlock("kind = \"open_circuit\"\ntraffic = \"all\""))
	w.apply(exitOK).prints("~ fault.bad", "touches ALL traffic")
	c.awaitStatus("", http.StatusServiceUnavailable)

	w.simulate("once", "arrivals = 10", faultBlock(`kind = "timeout"`))
	w.apply(exitOK)
	equal(t, "the run", w.runID(), run)
	await(t, "held calls", func() bool { return c.waiting.Load() >= 3 })
	w.run(exitOK, "halt").prints("No fault is in force")
	equal(t, "a marked call, once halt has returned", c.call("/probe", run), http.StatusOK)
	await(t, "held calls to be released", func() bool { return c.waiting.Load() == 0 })
}

func TestLoadFaultIsLiftedByDestroyAndTheProxyOutlastsTheDrain(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.simulate("browse", "clients = 3", faultBlock("kind = \"delay\"\ndelay = \"10m\""))
	w.apply(exitOK, "-detach")
	await(t, "every client to be held", func() bool { return c.waiting.Load() == 3 })
	await(t, "status to show the fault", func() bool {
		return strings.Contains(w.run(exitOK, "status").String(), "fault.bad in force")
	})
	w.destroy().prints("✓ bad", "- dependency.pricing", "Point the service back at "+c.pricing.url,
		"dependency.pricing  "+c.proxy+" -> "+c.pricing.url+"  closed")
	equal(t, "calls that failed, on_stop's included", len(c.faulted()), 0)
	equal(t, "calls that the dependency got", c.pricing.count("/price"), w.report().Metrics.Count)
	equal(t, "a call after destroy", c.call("/real", ""), 0)
}

func TestLoadFaultExpiresWithAFrozenAgent(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.simulate("once", "arrivals = 10", faultBlock("kind = \"error\"\ntraffic = \"all\""))
	w.apply(exitOK)
	c.awaitStatus("", http.StatusInternalServerError)
	w.freezeAgent(heartbeatTimeout + 200*time.Millisecond)
	equal(t, "a call, a heartbeat later", c.call("/real", ""), http.StatusOK)
	w.run(exitOK, "halt").prints("was killed")
	equal(t, "a call, once halt has replaced the agent", c.call("/real", ""), http.StatusOK)
}

func TestDependencyIsServedAloneAndRestarted(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	w.apply(exitOK)
	equal(t, "a call", c.call("/real", ""), http.StatusOK)
	equal(t, "changes", len(w.changes()), 0)
	w.run(exitOK, "status").prints("dependency.pricing  " + c.proxy + " -> " + c.pricing.url + "  served")

	for _, pid := range w.providers() {
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		await(t, "the proxy to die", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	c.awaitStatus("", http.StatusOK)

	must(t, syscall.Kill(w.status().Agents[0].PID, syscall.SIGKILL))
	w.awaitQuiet()
	w.apply(exitOK).prints("Drift: no agent is running")
	equal(t, "a call to the next agent's proxy", c.call("/real", ""), http.StatusOK)

	w.write("dependency.sim.hcl", "")
	w.apply(exitOK).prints("Point the service back")
	equal(t, "a call, once the block is gone", c.call("/real", ""), 0)
	w.awaitQuiet()
}

func TestDependencyOnAPortInUseFailsTheApply(t *testing.T) {
	t.Parallel()
	w, c := newCallerWorkspace(t)
	taken, err := net.Listen("tcp", c.proxy)
	must(t, err)
	defer taken.Close()
	w.apply(exitError).complains("dependency.pricing", "in use")
	w.simulate("once", "arrivals = 10")
	w.apply(exitError).complains("dependency.pricing", "in use")
	w.awaitQuiet()
	equal(t, "actions", w.report().Metrics.Count, 0)
}

func TestLoadFaultIsCheckedAndRehearsed(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	newCaller(w)
	for settings, want := range map[string]string{
		`kind = "slow"`:                      `not "slow"`,
		`kind = null`:                        "kind",
		`kind = "delay"`:                     "needs to know how long",
		"kind = \"reset\"\nstatus = 500":     `status is for a fault of the kind "error"`,
		"kind = \"error\"\npercent = 101":    "100",
		"kind = \"error\"\nafter = \"2s\"":   "would never begin",
		"kind = \"error\"\ntraffic = \"my\"": `not "my"`,
	} {
		w.simulate("once", "arrivals = 10", `duration = "2s"`, faultBlock(settings))
		w.run(exitError, "validate").complains("main.sim.hcl line", want)
	}
	w.write("common.sim.hcl", `action "http_request" "work" {
  path = "/"
  mock { result = { status = 200 } }
}
behavior "once" {
  step "work" { do = [action.work] }
}`)
	w.simulate("once", "arrivals = 10", `duration = "2s"`, faultBlock(`kind = "error"`))
	w.run(exitOK, "rehearse").prints("not injected")
}

func TestDependencyPassesBetweenAgentsOfOneMachine(t *testing.T) {
	t.Parallel()
	f := newFleet(t, usualBinary, natstest.Single(t, natstest.Options{}).URL())
	c := newCaller(f.workspace)
	f.growTo(2)
	f.simulate("once", "arrivals = 50", `duration = "1s"`, faultBlock(`kind = "error"`))
	f.apply(exitOK)
	if fault, _ := f.fault(); fault.Touched == 0 || fault.Touched != len(c.faulted()) {
		t.Errorf("the service counted %d faults: %+v", len(c.faulted()), fault)
	}
	// A third agent stands by, and takes the port whichever of the two had it.
	f.growTo(3)
	for _, m := range f.members[:2] {
		m.signal(syscall.SIGTERM)
		m.wait()
	}
	c.awaitStatus("", http.StatusOK)
	f.destroy()
	equal(t, "a call after destroy", c.call("/real", ""), 0)
}

// caller is a service that calls its dependency once for each request, through the
// proxy, and keeps its own record of how that went.
type caller struct {
	t       *testing.T
	proxy   string
	pricing *target
	// dropsMarker omits X-Simload-Run from the calls, and bypasses makes no call through the proxy at all.
	dropsMarker, bypasses atomic.Bool
	waiting               atomic.Int32

	mu sync.Mutex
	// faults are the start times of the calls that were not answered with 200.
	faults []time.Time
}

// newCaller points a workspace at a new caller, and declares dependency.pricing for it.
func newCaller(w *workspace) *caller {
	c := &caller{t: w.t, proxy: unusedAddress(w.t), pricing: w.target}
	w.setBaseURL(startServer(w.t, c))
	w.write("dependency.sim.hcl",
		fmt.Sprintf("dependency \"pricing\" {\nlisten = %q\nupstream = %q\n}\n", c.proxy, w.target.url))
	return c
}

// newCallerWorkspace destroys when the test ends, since a halt leaves the proxy running.
func newCallerWorkspace(t *testing.T) (*workspace, *caller) {
	w := newWorkspace(t)
	c := newCaller(w)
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
	r.Close = true
	if run != "" {
		r.Header.Set("X-Simload-Run", run)
	}
	answer, err := (&http.Client{Timeout: waitLimit}).Do(r)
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

// fault returns the only fault of the latest run, and the run's start time.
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
