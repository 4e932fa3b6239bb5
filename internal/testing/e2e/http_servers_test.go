//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestAnOldSiteIsReadAsABrowserReadsIt(t *testing.T) {
	t.Parallel()
	const token = "t0ken-in-a-list"
	w := newWorkspace(t)
	var seen []string
	stop := w.serve(func(rw http.ResponseWriter, r *http.Request) {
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
	wantNone(t, "try", tried.String(), token)
}

func TestRequestsThatMeetAnIdleCloseAreSentAgainAndCounted(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	used, answered, dropped := map[string]bool{}, 0, 0
	stop := w.serve(func(_ http.ResponseWriter, r *http.Request) {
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
	w.simulate("idle", "clients = 1\ntotal_sessions = 1", `threshold "seldom" { condition = metrics.action.work.resent == 0 }`)
	w.apply(exitFailed).prints("action.work.resent is 1", "1 of 2 requests were sent again")
	stop()
	m := decode[struct {
		Metrics struct{ Count, Failed, Resent int }
	}](w.run(exitOK, "report", "-json")).Metrics
	equal(t, "the report", fmt.Sprint(m.Count, m.Failed, m.Resent), fmt.Sprint(answered, 0, dropped))
}
