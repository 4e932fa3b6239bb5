//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLongIDKeepsItsDigits(t *testing.T) {
	t.Parallel()
	const id = "2733382000000000049"
	w := newWorkspace(t)
	var last string
	stop := w.serve(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		last = r.URL.Path + " " + string(body)
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"id": %s}`, id)
	})
	w.write("ids.sim.hcl", `
client "holder" { state = { id = null } }
action "http_request" "read" {
  path = "/new"
  set  = { id = result.json.id }
}
action "http_request" "use" {
  method = "PUT"
  path   = "/things/${state.id}"
  json   = { id = state.id }
}
behavior "copy" {
  client = client.holder
  step "copy" { do = [action.read, action.use] }
}`)
	w.simulate("copy", "clients = 1\ntotal_sessions = 1")
	w.apply(exitOK)
	stop()
	equal(t, "the last request", last, "/things/"+id+` {"id":`+id+"}")
}

func TestEachClientHasItsOwnCookies(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	var seen []string
	stop := w.serve(func(rw http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("id")
		seen = append(seen, fmt.Sprintf("%s %s [%s]", id, r.URL.Path, r.Header.Get("Cookie")))
		if r.URL.Path == "/start" {
			http.SetCookie(rw, &http.Cookie{Name: "user", Value: id})
		}
	})
	w.write("visit.sim.hcl", `
behavior "visit" {
  step "log_in" {
    do    = [action.start]
    think = "300ms"
    next  = step.work
  }
  step "work" { do = [action.work] }
}`)
	w.simulate("visit", "clients = 2\nsessions_per_client = 1\ntotal_sessions = 3")
	w.apply(exitOK)
	stop()
	slices.Sort(seen)
	equal(t, "requests", strings.Join(seen, ", "),
		"0 /start [], 0 /work [user=0], 1 /start [], 1 /work [user=1], 2 /start [], 2 /work [user=2]")
}

func TestTimeoutIsOneFailureOfItsOwnLength(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	received := 0
	stop := w.serve(func(http.ResponseWriter, *http.Request) {
		received++
		time.Sleep(2 * time.Second)
	})
	w.write("hurry.sim.hcl", `
action "http_request" "hurry" {
  path    = "/"
  timeout = "300ms"
}
behavior "hurry" {
  step "ask" { do = [action.hurry] }
}`)
	w.simulate("hurry", "clients = 1\ntotal_sessions = 1")
	w.apply(exitFailed)
	stop()
	m := w.metricsOf("main")
	equal(t, "requests received", received, 1)
	equal(t, "attempts", m.Count, 1)
	equal(t, "timeouts", m.Errors["timeout"], 1)
	if m.Latency.Max < 295 || m.Latency.Max > 1000 {
		t.Errorf("the timeout took %v ms, want about 300", m.Latency.Max)
	}
}

func TestRetriesAreCountedAsTheServerCountsThem(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	tries := map[string]int{}
	stop := w.serve(func(rw http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if tries[key]++; tries[key] < 3 {
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	w.write("persist.sim.hcl", `
action "http_request" "persist" {
  let     = { key = uuid() }
  path    = "/"
  headers = { Idempotency-Key = let.key }
  retry {
    attempts = 5
    backoff  = "10ms"
  }
}
behavior "persist" {
  step "ask" { do = [action.persist] }
}`)
	w.simulate("persist", "clients = 4\ntotal_sessions = 10")
	w.apply(exitFailed)
	stop()
	equal(t, "keys", len(tries), 10)
	for key, n := range tries {
		equal(t, "requests with the key "+key, n, 3)
	}
	m := w.metricsOf("main")
	equal(t, "attempts", m.Count, 30)
	equal(t, "failed attempts", m.Errors["status_503"], 20)
	equal(t, "completed sessions", m.Sessions.Completed, 10)
}
