//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestLongIDKeepsItsDigits(t *testing.T) {
	t.Parallel()
	const id = "2733382000000000049"
	w := newWorkspace(t)
	var last string
	stop := w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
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
	stop := w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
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
	stop := w.serveSerially(func(_ http.ResponseWriter, r *http.Request) {
		received++
		<-r.Context().Done()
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
	stop := w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		tries[key]++
		if tries[key] < 3 {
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

func TestAnOldSiteIsReadAsABrowserReadsIt(t *testing.T) {
	t.Parallel()
	const token = "t0ken-in-a-list"
	w := newWorkspace(t)
	var seen []string
	stop := w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		seen = append(seen, fmt.Sprintf("%s [%s] %s", r.RequestURI, r.Header.Get("Cookie"), body))
		switch r.URL.Path {
		case "/shop/in":
			rw.Header()["Set-Cookie"] = []string{`cart[7]={"n":"é"}; Path=/`, "old=1; Path=/"}
			rw.Header().Set("Location", "/shop/./../form")
			rw.WriteHeader(http.StatusFound)
		case "/form":
			rw.Header().Set("Set-Cookie", "old=; Path=/; Expires=Thursday, 01-Jan-70 00:00:01 GMT")
			rw.Header().Set("Content-Type", "text/html; charset=ISO-8859-1")
			_, _ = io.WriteString(rw, "<input value=\"Z\xfcrich\"><b>"+token+"</b>")
		}
	})
	w.write("shop.sim.hcl", `
client "shopper" { state = { city = null, key = null } }
action "http_request" "open" {
  path = "/shop/in"
  set  = { city = css(result.body, "input", "value"), key = css(result.body, "b") }
}
action "http_request" "send" {
  method  = "POST"
  path    = "/send"
  query   = { id = [1, self.id], access_token = [state.key] }
  headers = { Content-Type = "application/x-www-form-urlencoded; charset=ISO-8859-1" }
  form    = { city = [state.city, "Bern"], none = [] }
}
behavior "shop" {
  client = client.shopper
  step "order" { do = [action.open, action.send] }
}`)
	tried := w.run(exitOK, "try", "shop")
	stop()
	equal(t, "requests", strings.Join(seen, "\n"), `/shop/in [] `+"\n"+`/form [cart[7]={"n":"é"}; old=1] `+"\n"+
		`/send?access_token=`+token+`&id=1&id=0 [cart[7]={"n":"é"}] city=Z%FCrich&city=Bern`)
	tried.prints("Zürich")
	wantNoSecrets(t, "try", tried.String(), token)
}

func TestRequestsThatMeetAnIdleCloseAreSentAgainAndCounted(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	used, answered, dropped := map[string]bool{}, 0, 0
	stop := w.serveSerially(func(_ http.ResponseWriter, r *http.Request) {
		if used[r.RemoteAddr] {
			dropped++
			panic(http.ErrAbortHandler)
		}
		used[r.RemoteAddr] = true
		answered++
	})
	w.write("idle.sim.hcl", `
behavior "idle" {
  step "first" {
    do    = [action.work]
    think = "400ms"
    next  = step.second
  }
  step "second" { do = [action.work] }
}`)
	w.simulate("idle", "clients = 1\ntotal_sessions = 1",
		`threshold "seldom" { condition = metrics.action.work.resent == 0 }`)
	w.apply(exitFailed).prints("action.work.resent is 1", "1 of 2 requests were sent again")
	stop()
	m := decode[struct {
		Metrics struct{ Count, Failed, Resent int }
	}](w.run(exitOK, "report", "-json")).Metrics
	equal(t, "the report", fmt.Sprint(m.Count, m.Failed, m.Resent), fmt.Sprint(answered, 0, dropped))
}
