package engine

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/plugin/call"
)

// everything uses each way in which a client can send.
const everything = `
	client "c" {
		state    = { n = 0 }
		on_start = [action.login]
		on_stop  = [action.logout]
		background "poll" {
			every = "300ms"
			do    = [action.poll, action.stubborn]
		}
	}
	action "http_request" "login" { path = "/" }
	action "http_request" "logout" { path = "/" }
	action "http_request" "poll" {
		path = "/"
		set  = { n = state.n + 1 }
	}
	action "http_request" "stubborn" {
		path    = "/"
		timeout = "2s"
		retry { attempts = 3 }
		impatience {
			after     = "200ms"
			refreshes = 2
		}
	}
	action "http_request" "many" {
		for_each = [1, 2, 3]
		parallel = 2
		percent  = 80
		path     = "/"
	}
	behavior "b" {
		client = client.c
		step "one" {
			do         = [[action.stubborn, action.many]]
			on_failure = step.two
			wait {
				until   = state.n %% 3 == 2
				timeout = "1s"
			}
			next = step.two
		}
		step "two" {
			do    = [action.many]
			think = exponential("100ms")
		}
	}
	simulation "s" {
		duration = "6s"
		grace    = "1s"
		population "p" {
			behaviors = { b = 1 }
			%s
		}
	}`

func TestEveryAttemptIsCountedExactlyOnce(t *testing.T) {
	var sims []*program.Simulation
	for _, population := range []string{
		"clients = 4", "clients = 9\npace = \"700ms\"\nsessions_per_client = 2", "clients = 3\ntotal_sessions = 5",
		"arrivals = 7", "arrivals = 9\nspacing = \"poisson\"\nmax_clients = 3\nmax_wait = \"1s\"",
	} {
		sims = append(sims, simulation(t, fmt.Sprintf(everything, population)))
	}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		w := startShare(t, rapid.SampledFrom(sims).Draw(t, "simulation"), traffic.AllShards(), func(request) answer {
			statuses := []call.Status{
				call.StatusOK, call.StatusOK, call.StatusOK, call.StatusOK, call.StatusRejected, call.StatusFailed,
			}
			delays := []time.Duration{ms, ms, 50 * ms, 400 * ms, time.Hour}
			return answer{status: statuses[random.IntN(len(statuses))], after: delays[random.IntN(len(delays))]}
		})
		sentAtHalt := -1
		for range rapid.IntRange(0, 5).Draw(t, "events") {
			w.until(w.now + time.Duration(rapid.IntRange(1, 2000).Draw(t, "ms"))*ms)
			switch event := rapid.IntRange(0, 7).Draw(t, "event"); {
			case event == 0:
				w.engine.Drain(w.now, testRun)
			case event == 1 && sentAtHalt < 0:
				w.engine.Halt(w.now)
				sentAtHalt = len(w.log)
			case event == 2:
				w.engine.Suspend(w.now, 0, "crashed")
				w.engine.AbandonCalls(w.now, 0) // its replies still come, and must be ignored
				w.engine.Resume(w.now, 0)
			default:
				w.update(rapid.SampledFrom(sims).Draw(t, "revision"))
			}
		}
		sum := w.finish()
		equal(t, "attempts counted", sum.OK+sum.Failed+sum.Interrupted, int64(len(w.log)))
		for name, figures := range sum.Action {
			equal(t, "attempts of "+name, figures.Count, int64(len(w.times(name))))
		}
		if sentAtHalt >= 0 {
			equal(t, "requests, since a halt ends them", len(w.log), sentAtHalt)
		}
		for _, action := range []string{"login", "logout"} {
			seen := map[uint64]bool{}
			for _, r := range w.log {
				if r.action == action {
					equal(t, "a client repeating "+action, seen[r.client], false)
					seen[r.client] = true
				}
			}
		}
	})
}

func TestDistinctURLsAndErrorsTakeNoMemory(t *testing.T) {
	skipIfShort(t)
	w := start(t, pages("", "arrivals = 10000"), func(r request) answer {
		return answer{status: call.StatusFailed, kind: "no" + r.Path, message: "there is no " + r.Path}
	})
	if w.workers != nil {
		w.workers = always(2) // each further worker takes some memory, once
	}
	heapAfter := func(end time.Duration) float64 {
		for w.now < end {
			w.until(w.now + time.Second)
			w.log, w.ended, w.samples = nil, nil, w.samples[len(w.samples)-1:]
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	early := heapAfter(2 * time.Second)
	near(t, "the heap after 200,000 actions, against that after 20,000", heapAfter(20*time.Second), early, 512<<10)
	if w.workers != nil { // the long part takes a minute, and is played with one worker
		equal(t, "failures", w.drain().Failed, 200_000)
		return
	}
	million := heapAfter(100 * time.Second)
	near(t, "the heap after 10 million actions, against that after 1 million", heapAfter(1000*time.Second), million,
		512<<10)
	equal(t, "failures", w.drain().Failed, 10_000_000)
}
