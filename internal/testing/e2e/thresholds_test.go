//go:build unix

package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// writeAction writes action.act with that body, and a behavior of the same name that does it.
func (w *workspace) writeAction(body string) {
	w.t.Helper()
	w.write("act.sim.hcl", `
action "http_request" "act" {
`+body+`
}
behavior "act" {
  step "act" { do = [action.act] }
}`)
}

// wantFailedBy applies, and requires the run to fail by a threshold.
func (w *workspace) wantFailedBy(threshold string, printed ...string) report {
	w.t.Helper()
	w.apply(exitFailed).prints(printed...)
	r := w.report()
	equal(w.t, "the verdict on "+threshold, r.Thresholds[threshold], "failed")
	return r
}

func TestAnExpectOnTheBodyDoesNotAcceptAServerError(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeAction("path = \"/fail\"\nexpect = result.body == \"\"")
	w.simulate("act", "arrivals = 8", `duration = "500ms"`)
	equal(t, "status_500", w.wantFailedBy("errors").Metrics.Errors["status_500"], w.target.count("/fail"))

	w.writeAction("path = \"/fail\"\nexpect = result.status == 500")
	w.apply(exitOK)
}

func TestFailedSessionsFailTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("lost.sim.hcl", `
behavior "lost" {
  step "order" {
    do   = [action.work]
    fail = "the parcel was lost"
  }
}`)
	w.simulate("lost", "arrivals = 8", `duration = "500ms"`)
	equal(t, "errors", w.wantFailedBy("sessions", "the parcel was lost").Thresholds["errors"], "passed")
	w.target.wantEachOnce("/work", 4)
}

func TestEndlessSessionsThatTheDrainCutsPass(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("loop.sim.hcl", `
behavior "loop" {
  step "again" {
    do   = [action.slow]
    next = step.again
  }
}`)
	w.simulate("loop", "clients = 3", `duration = "1s"`, `grace = "1s"`)
	w.apply(exitOK)
	m := w.finalReport().Metrics
	equal(t, "completed sessions", m.Sessions.Completed, 0)
	equal(t, "failed attempts", m.Failed, 0)
}

// Closed clients send many requests while the target works and one each once it hangs.
func TestATargetThatHangsFromHalfwayFailsWithAnyGrace(t *testing.T) {
	t.Parallel()
	for _, grace := range []string{"0s", "1s"} {
		t.Run(grace, func(t *testing.T) {
			t.Parallel()
			var seen, hung atomic.Int64
			w := newWorkspace(t)
			w.serve(func(_ http.ResponseWriter, r *http.Request) {
				if seen.Add(1) > 300 {
					hung.Add(1)
					<-r.Context().Done()
				}
			})
			w.simulate("once", "clients = 2", `duration = "4s"`, `grace = "`+grace+`"`)
			m := w.wantFailedBy("errors", "failing_time").Metrics
			equal(t, "unanswered attempts", int64(m.Errors["unanswered"]), hung.Load())
			equal(t, "count", int64(m.Count), seen.Load())
		})
	}
}

func TestAHeldStreamSucceedsOnlyIfItOpened(t *testing.T) {
	t.Parallel()
	for path, code := range map[string]int{"/quiet": exitOK, "/hang": exitFailed} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.serve(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/quiet" {
					rw.Header().Set("Content-Type", "text/event-stream")
					_ = http.NewResponseController(rw).Flush()
				}
				if r.URL.Path != "/work" {
					<-r.Context().Done()
				}
			})
			w.write("feed.sim.hcl", `
action "http_request" "feed" {
  path = "`+path+`"
  on_message { outcomes = { heard = 1 } }
}
client "listener" {
  background "feed" { do = [action.feed] }
}
behavior "listen" {
  client = client.listener
  step "work" {
    do    = [action.work]
    think = "100ms"
  }
}`)
			w.simulate("listen", "clients = 2", `duration = "2s"`)
			w.apply(code)
			feed := w.report().Metrics.Action["feed"]
			equal(t, "streams that ended as the run did", map[int]int{exitOK: feed.OK, exitFailed: feed.Failed}[code], 2)
		})
	}
}

func TestLoadThatWasAskedForAndNotSentFailsDelivered(t *testing.T) {
	t.Parallel()
	for why, load := range map[string]string{
		"paced sessions were missed": "clients = 2\npace = \"200ms\"",
		"total_sessions":             "clients = 2\ntotal_sessions = 100",
		"missed its target":          "max_clients = 1\ntarget {\noutcome = \"done\"\nper_minute = 4000\nsettle = \"1s\"\n}",
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.writeAction("path = \"/slow\"\noutcomes = { done = 1 }")
			w.simulate("act", load, `duration = "2s"`)
			r := w.wantFailedBy("delivered", why)
			equal(t, "answered requests", r.Metrics.OK, w.target.count("/slow"))
		})
	}
}

func TestAClassOfStatusesIsCountedAndAMisspeltKindRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeAction(`url = self.id == 0 ? "/fail" : "/work"`)
	w.simulate("act", "arrivals = 120", `duration = "1s"`,
		`threshold "server" { condition = metrics.errors.status_5xx == 0 }`,
		`threshold "client" { condition = metrics.errors.status_4xx == 0 }`)
	r := w.wantFailedBy("server", "errors.status_5xx is 1")
	equal(t, "client", r.Thresholds["client"], "passed")
	equal(t, "errors", r.Thresholds["errors"], "passed")

	w.write("main.sim.hcl", strings.Replace(w.read("main.sim.hcl"), "status_5xx", "staus_500", 1))
	w.run(exitError, "validate").complains("Unknown kind of error", `"status_500"`)
	w.run(exitOK, "report")
}

func TestOnlyWhatReachedTheTargetIsCounted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		action string
		sent   int
	}{
		"expression":       {`path = "/${["a"][self.id + 1]}"`, 0},
		"allowed_hosts":    {`url = "http://${self.id < 0 ? "" : "127.0.0.1:1"}/"`, 0},
		"bad argument":     {"path = \"/\"\nmethod = \"NOT ${self.id}\"", 0},
		"refused redirect": {`path = "/away"`, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen atomic.Int64
			w := newWorkspace(t)
			nowhere := refusingAddress(t)
			w.serve(func(rw http.ResponseWriter, r *http.Request) {
				seen.Add(1)
				http.Redirect(rw, r, "http://"+nowhere, http.StatusFound)
			})
			w.writeAction(strings.Replace(c.action, "127.0.0.1:1", nowhere, 1))
			w.simulate("act", "arrivals = 10", `duration = "500ms"`)
			m := w.wantFailedBy("errors").Metrics
			equal(t, "failed", m.Failed, 5)
			equal(t, "count", m.Count, c.sent)
			equal(t, "requests at the target", int(seen.Load()), c.sent)
		})
	}
}

func TestAQueueBehindTheLimitIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "clients = 10", `duration = "1s"`, "limits { max_per_second = 20 }")
	w.apply(exitOK)
	w.run(exitOK, "report", "-json").prints("comes from queueing behind max_per_second")
}

func TestTheGapOfAFrozenProviderCoversTheTimeWithoutLoad(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("once", "arrivals = 50")
	w.apply(exitOK)
	w.target.awaitCount("/work", 20)
	for _, pid := range w.providers() {
		must(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	await(t, "the gap", func() bool { return len(w.report().Gaps) > 0 })
	w.target.awaitMore()
	w.run(exitOK, "halt")
	w.awaitQuiet()

	var silence, gaps time.Duration
	seen := w.target.requests("/work")
	for i := 1; i < len(seen); i++ {
		silence = max(silence, seen[i].at.Sub(seen[i-1].at))
	}
	r := w.report()
	for _, gap := range r.Gaps {
		gaps += time.Duration(gap.For * float64(time.Second))
	}
	if silence < 2*time.Second || gaps < silence-time.Second {
		t.Errorf("the target heard nothing for %s, and the gaps cover %s", silence, gaps)
	}
	// A second of calls may have been sent to the provider before the freeze was detected.
	if r.Metrics.Count > len(seen)+50 {
		t.Errorf("the count is %d, and the target saw %d", r.Metrics.Count, len(seen))
	}
}

// hangOn points the workspace at a server that never answers one path, and returns its count of those requests.
func (w *workspace) hangOn(path string) *atomic.Int64 {
	hung := new(atomic.Int64)
	w.serve(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			hung.Add(1)
			<-r.Context().Done()
		}
	})
	return hung
}

func TestACustomErrorsThresholdDoesNotPassAHungTarget(t *testing.T) {
	t.Parallel()
	for _, load := range []string{"arrivals = 5", "clients = 3"} {
		t.Run(load, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			hung := w.hangOn("/work")
			w.simulate("once", load, `duration = "1s"`, `grace = "1500ms"`,
				`threshold "errors" { condition = metrics.errors.status_5xx == 0 }`)
			r := w.wantFailedBy("errors", "unanswered")
			equal(t, "sessions", r.Thresholds["sessions"], "failed")
			equal(t, "unanswered attempts", int64(r.Metrics.Errors["unanswered"]), hung.Load())
		})
	}
}

func (w *workspace) writeTokenRefresh(path string) {
	w.write("auth.sim.hcl", `
action "http_request" "refresh" { path = "`+path+`" }
client "auth" {
  shared = true
  state  = { token = "t" }
  background "refresh" {
    every = "200ms"
    do    = [action.refresh]
  }
}`)
	w.writeAction("path = \"/work\"\nbearer = client.auth.state.token")
	w.simulate("act", "arrivals = 5", `duration = "1s"`, `grace = "1s"`)
}

func TestASharedClientWhoseRefreshFailsFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeTokenRefresh("/fail")
	equal(t, "failures of the load", w.wantFailedBy("errors", "client.auth").Metrics.Failed, 0)
	w.writeTokenRefresh("/work")
	w.apply(exitOK)
}

func TestASharedClientWhoseRefreshHangsFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	hung := w.hangOn("/token")
	w.writeTokenRefresh("/token")
	w.wantFailedBy("errors", "client.auth")
	equal(t, "attempts of the shared client", int64(w.metricsOf("main").Apart["client.auth"].Count), hung.Load())
}

func TestAnEmptyAnswerPassesAProbeOnlyIfItsConditionSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.serve(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, `{"series": []}`)
	})
	probing := func(condition string) {
		w.simulate("once", "arrivals = 5", `duration = "1s"`,
			"guardrail \"up\" {\nprobe = action.work\nevery = \"1s\"\ncondition = "+condition+"\n}")
	}
	const allUp = "alltrue([for s in result.json.series : s.up])"
	probing(allUp)
	w.apply(exitFailed).prints("✗ up")
	w.run(exitOK, "report", "-json").prints("answer was empty", `"no_data"`)
	probing("length(result.json.series) == 0 || " + allUp)
	w.apply(exitOK).prints("✓ up")
}
