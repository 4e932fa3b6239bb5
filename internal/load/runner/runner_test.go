package runner

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
	httpprovider "github.com/simload/simload/providers/http"
)

// TestMain lets the test binary act as the http provider, as simload does.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == host.ServeCommand {
		httpprovider.Serve("test")
	}
	m.Run()
}

const source = `
provider "http" { base_url = %q }
action "http_request" "get" { path = "/" }
behavior "visit" {
  step "get" {
    do    = [action.get]
    think = "5ms"
  }
}
simulation "main" {
  population "visitors" {
    behaviors = { visit = 1 }
    clients   = 2
  }
}`

// fixture is a runner with one run, against a server that keeps its own count.
type fixture struct {
	*testing.T
	runner   *Runner
	deadline Deadline
	requests atomic.Int64
	samples  chan metrics.Sample
}

// withWorkers runs a test with one worker, and with more workers than it has clients.
func withWorkers(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for _, workers := range []int{1, 3} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			test(t, start(t, source, Workers{Most: workers, Fixed: true}))
		})
	}
}

func start(t *testing.T, source string, workers Workers) *fixture {
	t.Parallel()
	f := &fixture{T: t, samples: make(chan metrics.Sample, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.requests.Add(1) }))
	t.Cleanup(server.Close)
	sockets, err := os.MkdirTemp("", "") // a test's own folder has too long a name for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })

	f.deadline.Set(time.Now().Add(time.Hour))
	onSample := func(s metrics.Sample) { f.samples <- s }
	f.runner = New(Options{
		SocketDir: sockets, Log: io.Discard, Deadline: &f.deadline, OnSample: onSample, Workers: workers,
	})
	t.Cleanup(func() { f.runner.Close() })
	sim := compiletest.Program(t, fmt.Sprintf(source, server.URL)).Simulation("main")
	rev := engine.Revision{Number: 1, Simulation: sim}
	if err := f.runner.Prepare(PrepareOptions{Run: "run"}, &rev); err != nil {
		t.Fatal(err)
	}
	f.runner.Start("run", rev)
	return f
}

func (f *fixture) awaitMoreRequests() {
	f.Helper()
	want, began := f.requests.Load()+10, time.Now()
	for ; f.requests.Load() < want; time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.Fatalf("the server has had %d requests, and no more come", f.requests.Load())
		}
	}
}

// awaitEnd returns the number of attempts in the run's samples, and its gaps.
func (f *fixture) awaitEnd() (attempts int64, gaps []state.Gap) {
	for s := range f.samples {
		total := s.Metrics.Total()
		attempts += total.Count()
		if s.Stage == state.StageDone {
			return attempts, s.Gaps
		}
	}
	return 0, nil
}

func TestEveryRequestIsCountedWhetherTheRunIsDrainedOrHalted(t *testing.T) {
	for name, stop := range map[string]func(*Runner){"drain": func(r *Runner) { r.Drain("run") }, "halt": (*Runner).Halt} {
		t.Run(name, func(t *testing.T) {
			withWorkers(t, func(t *testing.T, f *fixture) {
				f.awaitMoreRequests()
				stop(f.runner)
				attempts, gaps := f.awaitEnd()
				// Each of the two clients may have had a request on its way at a halt.
				if lost := attempts - f.requests.Load(); lost < 0 || lost > 2 || name == "drain" && lost > 0 || len(gaps) > 0 {
					t.Errorf("it counted %d attempts with the gaps %v, and the server %d", attempts, gaps, f.requests.Load())
				}
			})
		})
	}
}

func TestNothingIsSentUntilTheDeadlineIsRenewed(t *testing.T) {
	withWorkers(t, func(t *testing.T, f *fixture) {
		f.awaitMoreRequests()
		f.deadline.Set(time.Now())
		before := f.requests.Load()
		for s := range f.samples {
			if s.Elapsed >= time.Second {
				break
			}
		}
		if n := f.requests.Load() - before; n > 2 { // each of the two clients may have had one on its way
			t.Errorf("%d requests came after the deadline", n)
		}
		f.deadline.Set(time.Now().Add(time.Hour))
		f.awaitMoreRequests()
		f.runner.Drain("run")
		if _, gaps := f.awaitEnd(); len(gaps) != 1 || gaps[0].Reason != deadline.GapReason {
			t.Errorf("got the gaps %v, want one for the deadline", gaps)
		}
	})
}

func TestAProviderThatDiesIsReplacedAndLeavesAGap(t *testing.T) {
	withWorkers(t, func(t *testing.T, f *fixture) {
		f.awaitMoreRequests()
		ps := f.runner.providers
		ps.mu.Lock()
		for _, p := range ps.running {
			p.process.Kill()
			<-p.process.Done()
		}
		ps.mu.Unlock()
		f.awaitMoreRequests()
		f.runner.Drain("run")
		if _, gaps := f.awaitEnd(); len(gaps) != 1 || gaps[0].Reason != "provider http stopped unexpectedly" {
			t.Errorf("got the gaps %v, want one for the provider", gaps)
		}
	})
}

// busySource has everything that workers share: a limit, total_sessions, a shared client and clients that are replaced.
const busySource = `
provider "http" { base_url = %q }
client "admin" {
  shared = true
  state  = { round = 0 }
  background "renew" {
    every = "3ms"
    do    = [action.renew]
  }
}
action "simload_set" "renew" { set = { round = state.round + 1 } }
action "http_request" "get" { path = "/${client.admin.state.round}" }
behavior "visit" {
  step "get" { do = [action.get] }
}
simulation "main" {
  limits { max_per_second = 20000 }
  population "closed" {
    behaviors           = { visit = 1 }
    clients             = 40
    spawn_rate          = 1000
    sessions_per_client = 20
    total_sessions      = 2000
  }
  population "open" {
    behaviors      = { visit = 1 }
    arrivals       = 1000
    total_sessions = 500
  }
}`

func TestCountsStayExactWhileWorkersComeAndGo(t *testing.T) {
	f := start(t, busySource, Workers{Most: 1})
	for _, workers := range []int{4, 2, 8, 1, 5} {
		time.Sleep(50 * time.Millisecond)
		if err := f.runner.providers.addLoops(workers); err != nil {
			t.Fatal(err)
		}
		f.runner.control.await(func(now time.Duration) { f.runner.control.setWorkers(now, workers) })
	}
	if attempts, gaps := f.awaitEnd(); attempts != 2500 || f.requests.Load() != 2500 || len(gaps) > 0 {
		t.Errorf("it counted %d attempts with the gaps %v, and the server %d; want 2500", attempts, gaps, f.requests.Load())
	}
}

func TestWorkersFollowTheEnvironment(t *testing.T) {
	cores := runtime.GOMAXPROCS(0)
	for text, want := range map[string]Workers{"": {Most: cores}, "8": {8, true}, "0": {}, "1025": {}, "two": {}} {
		t.Setenv(workersVariable, text)
		if got, err := WorkersFromEnv(); got != want || (err != nil) != (want == Workers{}) {
			t.Errorf("%q gives %+v and %v, want %+v", text, got, err, want)
		}
	}
}
