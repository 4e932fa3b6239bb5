//go:build unix

package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

var dashboardLink = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/\?token=(\w+)`)

// dashboardClient has the link that status prints.
func (w *workspace) dashboardClient() apiClient {
	w.t.Helper()
	c := w.run(exitOK, "status")
	link := dashboardLink.FindStringSubmatch(c.stdout.String())
	if link == nil {
		c.t.Fatalf("no link in %s", c)
	}
	return apiClient{t: c.t, url: link[1], token: link[2]}
}

type haltAnswer struct {
	Halt      struct{ By, Reason string }
	Confirmed bool
}

func TestLinkCanOnlyWatchAndHalt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 3")
	w.apply(exitOK)
	api := w.dashboardClient()
	run := "/v1/runs/" + w.runID()
	link := api.url + "/?token=" + api.token
	w.run(exitOK, "status").prints("Dashboard: " + link)
	w.run(exitOK, "status", "-json").prints(`"dashboard": "`+api.url+`/"`, `"dashboard_link": "`+link+`"`)

	for _, route := range [][2]string{{"GET", "/v1/status"}, {"GET", run}, {"POST", "/v1/halt"}} {
		for _, token := range []string{"", api.token + "x"} {
			apiClient{t: t, url: api.url, token: token}.wantError(route[0], route[1]+"?token="+api.token, "", 401,
				"unauthorized")
		}
		apiClient{t, api.url, api.token, "other.example"}.wantError(route[0], route[1], "", 403, "foreign_host")
	}
	for _, route := range [][2]string{
		{"GET", ""}, {"GET", "/p"}, {"POST", "/p/leases"}, {"POST", "/p/leases/1/renew"}, {"DELETE", "/p/leases/1"},
		{"POST", "/p/restore"},
	} {
		api.wantError(route[0], "/v1/pools"+route[1], "", 403, "watch_only")
	}
	api.wantError("GET", "/v1/halt", "", 405, "method_not_allowed")
	api.wantError("POST", "/v1/halt", `{"reason": 1}`, 400, "bad_request")
	api.wantError("GET", "/v1/runs/other", "", 404, "not_found")
	wantPageOnlyByLink(api)
	for _, path := range []string{"/v1/status", run} {
		status, answer := api.send("GET", path, "")
		if status != 200 || !strings.Contains(answer, `"main"`) || strings.Contains(answer, w.leaseClient().token) {
			t.Errorf("%s: got %d %s", path, status, answer)
		}
	}
	w.target.awaitMore()

	halted := sendJSON[haltAnswer](api, "POST", "/v1/halt", `{"reason": "too hot"}`, 200)
	equal(t, "the answer", halted, haltAnswer{struct{ By, Reason string }{"dashboard@127.0.0.1", "too hot"}, true})
	await(t, "the agent to exit although a dashboard polls it", func() bool {
		r, _ := http.NewRequest("GET", api.url+"/v1/status", nil)
		r.Header.Set("Authorization", "Bearer "+api.token)
		if reply, err := http.DefaultClient.Do(r); err == nil {
			reply.Body.Close()
		}
		return len(w.status().Agents) == 0
	})
	// finalReport waits for the process that serves the page after the agent. It ends when nobody asks any more.
	equal(t, "the result", w.finalReport().Result, "stopped")
	w.run(exitOK, "status").prints("dashboard@127.0.0.1", "too hot")
}

func TestLinkShowsNothingSensitive(t *testing.T) {
	t.Parallel()
	const secret = "pa55-phrase"
	w := newWorkspace(t)
	w.write("secret.sim.hcl", `
variable "secret" {
  default   = "`+secret+`"
  sensitive = true
}
action "http_request" "sign_in" {
  path   = "/work"
  query  = { key = var.secret }
  bearer = var.secret
}
behavior "telling" {
  step "sign_in" {
    do    = [action.sign_in]
    think = "50ms"
    next  = step.give_up
  }
  step "give_up" { fail = "refused ${var.secret}" }
}`)
	w.simulate("telling", "clients = 1", `params = { key = var.secret }`, `guardrail "keyed" {
    condition = metrics.count < 0 || var.secret == ""
    window    = "1s"
    on_breach = "notify"
  }`)
	w.apply(exitOK)
	api := w.dashboardClient()
	var run string
	path := "/v1/runs/" + w.runID()
	await(t, "a failed session and a breach in the view", func() bool {
		_, run = api.send("GET", path, "")
		return strings.Contains(run, "refused") && strings.Contains(run, `"holds":false`)
	})
	_, workspace := api.send("GET", "/v1/status", "")
	if shown := run + workspace; strings.Contains(shown, secret) {
		t.Errorf("the secret is in %s", shown)
	}
}

// wantPageOnlyByLink checks that a browser is left with nothing that would let it in again.
func wantPageOnlyByLink(api apiClient) {
	for _, step := range []struct {
		method, path string
		want         int
	}{
		{"GET", "/", 401}, {"GET", "/?token=", 401}, {"GET", "/?token=" + api.token, 200}, {"GET", "/", 401},
		{"GET", "/?token=wrong", 401}, {"GET", "/v1/status", 401}, {"POST", "/v1/halt", 401},
	} {
		r, err := http.NewRequest(step.method, api.url+step.path, nil)
		must(api.t, err)
		reply, err := (&http.Client{Timeout: waitLimit}).Do(r)
		must(api.t, err)
		reply.Body.Close()
		equal(api.t, step.method+" "+step.path, reply.StatusCode, step.want)
		h := reply.Header
		if h.Get("Referrer-Policy") != "no-referrer" || h.Get("Set-Cookie") != "" ||
			!strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			api.t.Errorf("%s has the headers %v", step.path, h)
		}
	}
}

func linkHaltsAtAnyAgent(t *testing.T, url string) {
	f := newFleet(t, noRaceBinary, url)
	f.growTo(1)
	other := unusedAddress(t)
	f.growTo(2, "--listen", other)
	f.simulate("visit", steadyLoad)
	f.apply(exitOK)
	api := f.dashboardClient()
	f.awaitAllSending()

	api.url = "http://" + other
	api.wantError("GET", "/v1/pools", "", 403, "watch_only")
	status, _ := api.send("GET", "/v1/runs/"+f.runID(), "")
	equal(t, "the view's status", status, 200)
	equal(t, "confirmed", sendJSON[haltAnswer](api, "POST", "/v1/halt", "", 200).Confirmed, true)
	f.wantSilenceAfter(time.Now())
	equal(t, "the phase", f.phase(), "halted")
}
