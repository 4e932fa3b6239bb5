//go:build unix

package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

type searchResult struct {
	Result    string
	Capacity  *float64
	LimitedBy string `json:"limited_by"`
	Trials    []struct {
		Level      float64
		Passed     bool
		Reason     string
		Throughput float64 `json:"ok_per_second"`
	}
	Contradictions []struct {
		FailedLevel float64 `json:"failed_level"`
		PassedLevel float64 `json:"passed_level"`
	}
}

func searchArgs(lowest, highest string, flags ...string) []string {
	return append([]string{"search", "main", "--population", "users", "--min", lowest, "--max", highest, "-auto-approve"},
		flags...)
}

// newLimitedServer serves that many requests a second, and a burst more, and refuses the rest.
func newLimitedServer(t *testing.T, perSecond, burst float64) string {
	var mu sync.Mutex
	tokens, last := burst, time.Now()
	return startServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		tokens, last = min(tokens+now.Sub(last).Seconds()*perSecond, burst), now
		if tokens < 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		tokens--
	}))
}

// This test is not parallel, since a busy machine sends in bursts that the server refuses.
func TestSearchFindsCapacity(t *testing.T) {
	w := newWorkspace(t)
	w.setBaseURL(newLimitedServer(t, 70, 10))
	w.simulate("once", "arrivals = 1")
	search := w.run(exitOK, searchArgs("10", "200", "--hold", "2s", "-rest", "200ms", "-json")...)
	found := decode[searchResult](search)
	if found.Capacity == nil || *found.Capacity < 63 || *found.Capacity > 77 {
		t.Fatalf("want a capacity within 10%% of 70: %s", search)
	}
	last := found.Trials[len(found.Trials)-1]
	if !last.Passed || last.Level != *found.Capacity || last.Throughput < 0.9*last.Level {
		t.Errorf("the last trial does not confirm the answer: %s", search)
	}
}

func TestSearchSaysWhenTheRangeMisses(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 1", `duration = "1h"`)
	w.run(exitOK, searchArgs("10", "20", "-hold", "1s", "-rest", "0s")...).
		prints("Sends to: "+w.target.url, "confirmed", "at least 20 arrivals a second")
	w.awaitQuiet()
	equal(t, "requests, at 10, 20 and 20", w.target.total(), 50)

	w.simulate("failing", "arrivals = 1")
	found := decode[searchResult](w.run(exitFailed, searchArgs("10", "20", "-hold", "1s", "-json")...))
	if len(found.Trials) != 2 || found.Trials[1].Passed || found.Capacity != nil || len(found.Contradictions) > 0 {
		t.Errorf("want two failed trials and no capacity, got %+v", found)
	}
}

func TestSearchCutsAHungTrialShort(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("hang.sim.hcl", "behavior \"hung\" {\n  step \"hang\" { do = [action.hang] }\n}\n")
	w.simulate("hung", "clients = 1", `grace = "10m"`)
	w.run(exitFailed, searchArgs("2", "8", "-hold", "1s")...).prints("even the lowest level fails")
}

func TestSearchFindsNoCapacityInATargetThatStopsAnswering(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	var served atomic.Int64
	w.serve(func(_ http.ResponseWriter, r *http.Request) {
		if served.Add(1)%5 != 1 { // the first of each trial is answered
			<-r.Context().Done()
		}
	})
	w.simulate("once", "arrivals = 1")
	w.run(exitFailed, searchArgs("5", "10", "-hold", "1s", "-rest", "0s")...).
		prints("No capacity found", "unanswered: 4 of 4 errors")
	equal(t, "requests, in two trials", served.Load(), 10)
}

func TestSearchWaitsForAnswersThatOutlastATrialsGrace(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	var abandoned atomic.Int64
	w.serve(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(1500 * time.Millisecond):
		case <-r.Context().Done():
			abandoned.Add(1)
		}
	})
	w.simulate("once", "arrivals = 1")
	w.run(0, searchArgs("5", "5", "-hold", "1s", "-rest", "0s")...).prints("Capacity:")
	equal(t, "requests that were abandoned", abandoned.Load(), 0)
}

func TestSearchRepeatsAFailureAndReportsTheContradiction(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"-json=false", "-json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			var served atomic.Int64
			w.serve(func(w http.ResponseWriter, _ *http.Request) {
				if served.Add(1) == 1 {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			w.simulate("once", "arrivals = 1")
			search := w.run(exitOK, searchArgs("5", "5", "-hold", "1s", "-rest", "0s", format)...)
			equal(t, "requests, in a failure, two passes and a confirmation", served.Load(), 20)
			if format != "-json" {
				search.prints("contradict each other", "5 failed in run", "at least 5")
				return
			}
			all := decode[searchResult](search).Contradictions
			if len(all) != 1 || all[0].FailedLevel != 5 || all[0].PassedLevel != 5 {
				t.Errorf("want one contradiction, at 5: %s", search)
			}
		})
	}
}

func TestSearchFailsALevelAtWhichAQueueGrows(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	worker := make(chan struct{}, 1)
	w.serve(func(http.ResponseWriter, *http.Request) {
		worker <- struct{}{}
		pause(40 * time.Millisecond)
		<-worker
	})
	w.simulate("once", "arrivals = 1")
	w.run(exitFailed, searchArgs("32", "32", "-hold", "2s", "-rest", "0s")...).prints("No capacity found")
}

func TestSearchDoesNotPassALevelThatWasNeverSent(t *testing.T) {
	t.Parallel()
	const others = "population \"others\" {\nbehaviors = { once = 1 }\narrivals = 10\n}"
	for name, c := range map[string]struct{ load, setting, level, says string }{
		"no arrival in the hold": {"arrivals = 1", others, "0.1", "no action of population.users"},
		"held back by a limit":   {"clients = 1", "limits { max_per_second = 20 }", "4", "max_per_second held"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.simulate("once", c.load, c.setting)
			w.run(exitStopped, searchArgs(c.level, c.level, "-hold", "1s", "-rest", "0s")...).prints(c.says)
		})
	}
}

func TestSearchRefusesBeforeSending(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 1", "limits { max_clients = 50 }")
	w.run(exitError, searchArgs("1", "51")...).complains("max_clients")
	w.run(exitError, searchArgs("9", "8")...).complains("-max")
	w.run(exitError, searchArgs("NaN", "8")...).complains("-min")
	w.run(exitError, searchArgs("1.5", "8")...).complains("whole numbers")
	w.run(exitError, searchArgs("1", "8", "-population", "user")...).complains(`"users"`)
	w.run(exitError, searchArgs("1", "8", "-auto-approve=false")...).complains("approval")
	w.run(exitError, "halt").complains("recorded all the same")
	w.run(exitError, searchArgs("1", "8")...).complains("halted")
	w.target.wantUntouched()

	w.applyBrowsing(2)
	w.run(exitError, searchArgs("1", "8")...).complains("is running")
}

func TestSearchEndsWhenStopped(t *testing.T) {
	t.Parallel()
	halt := func(w *workspace, _ *command) { w.run(exitOK, "halt") }
	signal := func(_ *workspace, search *command) { search.signal(syscall.SIGINT) }
	for name, c := range map[string]struct {
		hold, phase string
		stop        func(*workspace, *command)
	}{
		"halt in a trial": {"5m", "running", halt}, "halt in a rest": {"1s", "finished", halt},
		"signal in a trial": {"5m", "running", signal}, "signal in a rest": {"1s", "finished", signal},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.simulate("once", "arrivals = 1")
			search := w.start(searchArgs("10", "200", "-hold", c.hold, "-rest", "5m")...)
			w.target.awaitCount(everything, 5)
			w.awaitPhase(c.phase)
			if c.phase == "running" {
				w.apply(exitError).complains("searched")
			}
			c.stop(w, search)
			search.exits(exitStopped).prints("without an answer")
			w.finalReport() // one run accounts for all that was sent
		})
	}
}

func TestSearchObeysGuardrails(t *testing.T) {
	t.Parallel()
	for response, code := range map[string]int{"halt": exitStopped, "drain": exitFailed, "hold": exitFailed} {
		t.Run(response, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.simulate("failing", "arrivals = 1", `guardrail "errors" {
    condition   = metrics.error_rate < 0.2
    window      = "1s"
    min_samples = 1
    on_breach   = "`+response+`"
  }`)
			w.run(code, searchArgs("20", "200", "-hold", "5m", "-rest", "0s")...).prints("guardrail errors")
		})
	}
}
