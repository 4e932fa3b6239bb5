//go:build unix

package e2e

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
)

// hangingAt aims the workspace at a server that never answers one path, and returns its count of those requests.
func (w *workspace) hangingAt(path string) *atomic.Int64 {
	hung := new(atomic.Int64)
	w.aimAt(startServer(w.t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			hung.Add(1)
			<-r.Context().Done()
		}
	})))
	return hung
}

func TestOwnErrorsOnStatusesDoesNotPassAHungTarget(t *testing.T) {
	t.Parallel()
	for _, load := range []string{"arrivals = 5", "clients = 3"} {
		t.Run(load, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			hung := w.hangingAt("/work")
			w.simulate("once", load, `duration = "1s"`, `grace = "1500ms"`,
				`threshold "errors" { condition = metrics.errors.status_5xx == 0 }`)
			r := w.wantFailedBy("errors", "unanswered")
			equal(t, "sessions", r.Thresholds["sessions"], "failed")
			equal(t, "unanswered attempts", int64(r.Metrics.Errors["unanswered"]), hung.Load())
		})
	}
}

func (w *workspace) refreshingAt(path string) {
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
	w.acting("path = \"/work\"\nbearer = client.auth.state.token")
	w.simulate("act", "arrivals = 5", `duration = "1s"`, `grace = "1s"`)
}

func TestASharedClientWhoseRefreshFailsFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.refreshingAt("/fail")
	equal(t, "failures of the load", w.wantFailedBy("errors", "client.auth").Metrics.Failed, 0)
	w.refreshingAt("/work")
	w.apply(exitOK)
}

func TestASharedClientWhoseRefreshHangsFailsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	hung := w.hangingAt("/token")
	w.refreshingAt("/token")
	w.wantFailedBy("errors", "client.auth")
	equal(t, "attempts of the shared client", int64(w.metricsOf("main").Apart["client.auth"].Count), hung.Load())
}

func TestAnEmptyAnswerPassesAProbeOnlyIfItsConditionSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.aimAt(startServer(t, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, `{"series": []}`)
	})))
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
