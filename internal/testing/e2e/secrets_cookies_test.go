//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
)

func TestACookieIsMaskedWhereATargetQuotesIt(t *testing.T) {
	t.Parallel()
	const stem = "c00kie-of-the-test"
	var logins atomic.Int64
	target := http.NewServeMux()
	target.HandleFunc("/login", func(out http.ResponseWriter, _ *http.Request) {
		sid := fmt.Sprintf("s:%s-%d-end", stem, logins.Add(1))
		http.SetCookie(out, &http.Cookie{Name: "sid", Value: url.QueryEscape(sid)})
		http.SetCookie(out, &http.Cookie{Name: "language", Value: "en"})
		fmt.Fprintf(out, `{"visit": %q}`, sid)
	})
	target.HandleFunc("/me", func(out http.ResponseWriter, r *http.Request) {
		sid, _ := r.Cookie("sid") // every client has logged in
		fmt.Fprintf(out, `{"visit": %q}`, sid.Value)
	})
	w := newWorkspace(t)
	w.aimAt(startServer(t, target))
	w.write("user.sim.hcl", `
client "service" {
  shared   = true
  state    = { visit = null }
  on_start = [action.login_service]
}
action "http_request" "login_service" {
  path = "/login"
  set  = { visit = result.json.visit }
}
client "member" {
  state    = { visit = null, copied = null }
  on_start = [action.login, action.login]
  invariant "unseen" { always = state.visit == null && state.copied == null }
}
action "http_request" "login" {
  path = "/login"
  set  = { visit = result.json.visit, copied = client.service.state.visit }
}
action "http_request" "me" {
  path = "/me"
  set  = { visit = result.json.visit }
}
behavior "use" {
  client = client.member
  step "ask" {
    do   = [action.me]
    next = step.complain
  }
  step "complain" { fail = "when seen as ${state.visit} and ${state.copied}" }
}`)
	w.simulate("use", twoSessions)
	applied := w.apply(exitFailed)
	applied.prints(`state.visit: null -> "(sensitive)"`, "when seen as (sensitive) and (sensitive)")
	wantNone(t, "the reports", applied.String()+w.exports(), stem)
	w.wantInNoFile(stem)
}
