package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

const randomClients = `
client "c" {
  state    = { token = uuid(), visits = 0, pause = "1500ms", basket = [] }
  on_start = [action.get]
  on_stop  = [action.get]
}
action "http_request" "get" {
  path = "/${self.id}/${self.session}/${self.behavior}/${self.origin.lat}/${random_int(1, 1000000)}"
  json = { token = state.token, visits = state.visits, basket = state.basket }
  set  = { visits = state.visits + 1, basket = [state.visits, self.id] }
}
behavior "b" {
  client = client.c
  step "look" {
    do    = [action.get]
    think = exponential("2s")
    branch {
      percent = 60
      to      = step.look
    }
    next = step.rest
  }
  step "rest" { think = state.pause }
}
simulation "main" {
  duration = "40s"
  grace    = "2s"
  population "p" {
    behaviors = { b = 1 }
    area {
      center   = { lat = 38.72, lon = -9.14 }
      radius_m = 2000
    }
    %s
  }
}`

func startWorkers(t *testing.T, source string, workers func(time.Duration) int) *world {
	w := startShare(t, simulation(t, source), traffic.AllShards(), takes(30*ms))
	w.workers = workers
	return w
}

func always(workers int) func(time.Duration) int { return func(time.Duration) int { return workers } }

func TestTheTargetSeesTheSameRequestsFromAnyNumberOfWorkers(t *testing.T) {
	for _, load := range []string{
		"clients = 50", "clients = 50\ntotal_sessions = 200", "clients = 50\npace = \"9s\"\nsessions_per_client = 2",
		"arrivals = 10", "arrivals = 20\nmax_clients = 30",
	} {
		play := func(workers func(time.Duration) int) (requests []string, counts string) {
			w := startWorkers(t, fmt.Sprintf(randomClients, load), workers)
			w.until(25 * time.Second)
			sum := w.drain()
			for _, r := range w.log {
				requests = append(requests, fmt.Sprint(r.at, r.Path, string(r.JSON)))
			}
			slices.Sort(requests)
			s := sum.Sessions
			return requests, fmt.Sprint(s.Started, s.Completed, s.Interrupted, s.Dropped, s.Missed, w.totals.Metrics.Total().OK)
		}
		want, wantCounts := play(nil)
		changing := func(now time.Duration) int { return []int{1, 8, 3}[now/(4*time.Second)%3] }
		for _, workers := range []func(time.Duration) int{always(8), changing} {
			got, counts := play(workers)
			same(t, load+": the requests", got, want...)
			equal(t, load+": the counts", counts, wantCounts)
		}
	}
}

func TestClientsSpreadOverNewWorkersAndLeaveOldOnes(t *testing.T) {
	w := startWorkers(t, fmt.Sprintf(randomClients, "clients = 80\nspawn_rate = 1000"), always(1))
	clients := func() (counts []int64) {
		for _, part := range w.engine.runs[0].lineages["p"].parts {
			counts = append(counts, part.closedClients.Load())
		}
		return counts
	}
	w.until(time.Second)
	w.workers = always(4)
	w.until(15 * time.Second)
	if counts := clients(); slices.Max(counts) > 22 {
		t.Fatalf("four workers have %v clients", counts)
	}
	w.workers = always(1)
	w.until(39 * time.Second)
	same(t, "the clients", clients(), 80, 0, 0, 0)
	w.finish()
}

func TestAThinkingClientIsParkedAndCanStillBeHalted(t *testing.T) {
	w := startWorkers(t, fmt.Sprintf(randomClients, "clients = 100\nspawn_rate = 1000"), always(2))
	w.until(10 * time.Second)
	parked := 0
	w.engine.runs[0].populations[0].eachClient(func(c *client) {
		if c.details == noDetails {
			parked++
		}
	})
	if parked < 80 {
		t.Fatalf("%d of 100 clients are parked", parked)
	}
	sent := len(w.log)
	w.engine.Halt(w.now)
	equal(t, "interrupted sessions", w.finish().Sessions.Interrupted, 100)
	equal(t, "requests", len(w.log), sent)
}

func TestAReplyToAnotherWorkersCallIsIgnored(t *testing.T) {
	w := startWorkers(t, fmt.Sprintf(randomClients, "clients = 2\nspawn_rate = 1000"), always(2))
	w.until(10 * ms)
	for _, p := range w.pending {
		if call.WorkerOf(p.ID) == 1 {
			w.take(w.engine.Step(w.now, []call.Reply{p.Reply}))
		}
	}
	_, calls := w.leftovers()
	equal(t, "calls in flight", calls, 2)
}

// stall steps only the engine for a while, as if the other workers got no CPU time.
func (w *world) stall(d time.Duration) {
	for end := w.now + d; w.now < end; w.now += ms {
		w.take(w.engine.Step(w.now, nil))
	}
}

func TestOrdersThatAWorkerHasYetToReadSendNothingAfterAHaltOrTheDeadline(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"halt":     func(w *world) { w.engine.Halt(w.now) },
		"deadline": func(w *world) { w.engine.Suspend(w.now, AllProviders, "late") },
	} {
		w := startWorkers(t, pages("", "arrivals = 1000"), always(2))
		w.until(time.Second)
		w.stall(40 * ms)
		sent := len(w.log)
		stop(w)
		w.until(w.now + time.Second)
		equal(t, name+": requests", len(w.log), sent)
	}
}

func TestAWorkerThatHasStalledSendsNoBurstOverMaxPerSecond(t *testing.T) {
	w := startWorkers(t, pages("limits { max_per_second = 1000 }", "clients = 1000\nspawn_rate = 100000"), always(2))
	w.until(2 * time.Second)
	w.stall(200 * ms)
	from, before := w.now, len(w.log)
	w.until(from + 10*ms)
	if n := len(w.log) - before; n > 20 {
		t.Errorf("%d requests came in the 10 ms after the stall", n)
	}
	w.until(from + time.Second)
	near(t, "the requests in the second after the stall", float64(len(w.log)-before), 1000, 10)
	w.drain()
}
