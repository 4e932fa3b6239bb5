package api

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

func TestEachRouteRequiresItsToken(t *testing.T) {
	f := newFixture(t)
	poolRoutes := []string{
		"GET /v1/pools", "GET /v1/pools/users", "POST /v1/pools/users/leases", "POST /v1/pools/users/leases/l0/renew",
		"DELETE /v1/pools/users/leases/l0", "POST /v1/pools/users/restore", "PUT /v1/pools",
	}
	for _, route := range poolRoutes {
		f.send(watchToken, route, "").wantError(403, "watch_only", "can only watch and halt")
	}
	for _, route := range append(poolRoutes, "POST /v1/halt", "GET /v1/status", "GET /v1/runs/r",
		"GET /v1/runs/r/samples", "GET /nowhere") {
		f.send("wrong", route, "").wantError(401, "unauthorized", "Bearer")
		f.send("", route+"?token="+fullToken, "").wantError(401, "unauthorized", "Bearer")
	}
	if len(f.halts) > 0 {
		t.Errorf("a request without a token halted: %v", f.halts)
	}
	for _, token := range []string{fullToken, watchToken} {
		f.send(token, "GET /v1/status", "").wantStatus(200)
		f.send("", "GET /?token="+token, "").wantStatus(200)
	}
	f.send("", "GET /?token=wrong", "").wantStatus(401)
	f.send("", "GET /assets/page.js", "").wantStatus(200)

	f.options.Tokens.Set(fullToken, "")
	f.send("", "GET /?token=", "").wantStatus(401)
}

func TestAReplacedLinkOnlyReadsFiguresAndOnlyBriefly(t *testing.T) {
	f := newFixture(t)
	tokens := f.options.Tokens
	tokens.Set(fullToken, "next")
	tokens.replacedAt = time.Now().Add(time.Hour) // however slow this test is
	f.send(watchToken, "GET /v1/status", "").wantStatus(200)
	refused := []string{"POST /v1/halt", "GET /v1/pools", "GET /v1/runs/r/samples", "GET /?token=" + watchToken}
	for _, route := range refused {
		f.send(watchToken, route, "").wantStatus(401)
	}
	tokens.replacedAt = time.Now().Add(-replacedLinkGrace)
	tokens.Set(fullToken, "next")
	f.send(watchToken, "GET /v1/status", "").wantStatus(401)
	f.send("next", "POST /v1/halt", "").wantStatus(200)
}

func TestOnlyTheServersOwnHostNamesAreAllowed(t *testing.T) {
	f := newFixture(t)
	for host, status := range map[string]int{"LocalHost:9": 200, "[::1]": 200, "other.invalid": 403, "192.0.2.1": 403} {
		r := f.send(fullToken, "GET http://"+host+"/v1/status", "").wantStatus(status)
		if h := r.Header(); h.Get("Content-Security-Policy") == "" || h.Get("Cache-Control") != "no-store" {
			t.Errorf("%s: got the headers %v", host, h)
		}
	}
}

func TestProbesNeedNoToken(t *testing.T) {
	f := newFixture(t)
	f.send("", "GET /readyz", "").wantStatus(200)
	f.options.Ready = func() error { return errors.New("no store") }
	f.send("", "GET /readyz", "").wantError(503, "not_ready", "no store")
	f.send("", "GET /healthz", "").wantStatus(200)
}

func TestServeListensUntilClose(t *testing.T) {
	f := newFixture(t)
	stopped := make(chan struct{})
	go func() {
		f.Serve(f.options)
		close(stopped)
	}()
	resp, err := http.Get(f.DashboardLink(watchToken))
	must(t, err)
	resp.Body.Close()
	if resp.StatusCode != 200 || f.DashboardLink("") != "" {
		t.Errorf("the link gave status %d, and the link without a token is %q", resp.StatusCode, f.DashboardLink(""))
	}
	f.Close()
	<-stopped
}

func TestHaltRecordsItsOriginAndShowsAtOnce(t *testing.T) {
	f := newFixture(t)
	f.send(watchToken, "GET /v1/status", "").wantJSON("halted", "false")
	f.send(watchToken, "POST /v1/halt", `{"reason":"too slow"}`).wantStatus(200).
		wantJSON("[format_version,confirmed,halt.by]", `[1,true,"dashboard@127.0.0.1"]`)
	f.send(watchToken, "GET /v1/status", "").wantJSON("halted", "true")
	f.send(fullToken, "POST /v1/halt", "").wantStatus(200)
	if want := []string{"dashboard@127.0.0.1: too slow", "api@127.0.0.1: "}; !slices.Equal(f.halts, want) {
		t.Errorf("got %q, want %q", f.halts, want)
	}
	f.options.Halt = func(string, string) (HaltResponse, error) { return HaltResponse{}, errors.New("disk full") }
	f.send(fullToken, "POST /v1/halt", "").wantError(503, "not_recorded", "disk full")
}

func TestOnlyPoolsAndHaltKeepTheAgentAlive(t *testing.T) {
	f := newFixture(t)
	released := 0
	f.options.KeepAlive = func() (func(), bool) { return func() { released++ }, released == 0 }
	f.send(fullToken, "GET /v1/pools", "").wantStatus(200)
	f.send(fullToken, "GET /v1/pools", "").wantError(503, "leaving", "shutting down")
	f.send(fullToken, "POST /v1/halt", "").wantError(503, "leaving", "shutting down")
	f.send(fullToken, "GET /v1/status", "").wantStatus(200)
}

func TestBadRequests(t *testing.T) {
	f := newFixture(t)
	for body, want := range map[string]string{
		`{`: "not valid", `[]`: "must be a JSON object", `{} {}`: "more data", `{"cuont":1}`: "unknown field",
		`{"count":"1"}`: `"count" cannot be a string`, `{"count":0}`: "at least 1", `{"for":"soon"}`: `"soon"`,
		`{"for":"0s"}`: "longer than 0s", `{"wait":"2h"}`: "at most 1h",
	} {
		f.send(fullToken, "POST /v1/pools/users/leases", body).wantError(400, "bad_request", want)
	}
	f.send(fullToken, "POST /v1/pools/users/restore", `{"keys":["a"],"all":true}`).wantError(400, "bad_request", "both")
	f.send(fullToken, "POST /v1/halt", strings.Repeat(" ", maxBodyBytes+1)).wantError(413, "too_large", "1 MiB")
	f.send(fullToken, "GET /nowhere", "").wantError(404, "not_found", "no such route")
	r := f.send(fullToken, "GET /v1/halt", "")
	r.wantError(405, "method_not_allowed", "")
	if r.Header().Get("Allow") != "POST" || len(f.halts) > 0 {
		t.Errorf("got the headers %v and the halts %v", r.Header(), f.halts)
	}
}

func TestViews(t *testing.T) {
	f := newFixture(t)
	digest, err := f.options.Store.PutSources(t.Context(), &store.Sources{
		Files: map[string][]byte{"main.sim.hcl": []byte(`simulation "s" {}`)},
		Globs: map[string][]string{"*.sim.hcl": {"main.sim.hcl"}},
	}, nil)
	must(t, err)
	ended := &state.Run{ID: "old", Simulation: "s", Config: digest, Phase: state.Finished, CreatedAt: time.Now()}
	must(t, f.term.PutRun(t.Context(), ended))
	f.update(func(w *state.Workspace) {
		w.Specs = []state.RunSpec{{Run: "new", Simulation: "s", Config: digest, CreatedAt: ended.CreatedAt.Add(time.Second)}}
	})
	if f.ViewedWithin(time.Hour) {
		t.Error("the server counts as viewed before any request")
	}
	f.send(watchToken, "GET /v1/status", "").wantJSON("[runs.#.run,pools.#.name]", `[["new","old"],["users"]]`)
	f.send(watchToken, "GET /v1/runs/old", "").wantJSON("report.phase", `"finished"`)
	f.send(watchToken, "GET /v1/runs/new", "").wantJSON("[report.run,timeline.at_s]", `["new",[]]`)
	f.send(watchToken, "GET /v1/runs/absent", "").wantError(404, "not_found", `no run "absent"`)
	f.send(watchToken, "GET /v1/runs/absent/samples", "").wantError(404, "not_found", `no run "absent"`)
	f.send(watchToken, "GET /v1/runs/old/samples?after=1500ms&until=2s&failed=true", "").
		wantJSON("[format_version,run,after_s,until_s,samples]", `[1,"old",1,2,[]]`)
	for query, want := range map[string]string{
		"after=soon": `after cannot be "soon"`, "after=-1s": "after cannot", "until=2562047h": "until cannot",
		"failed=maybe": "failed cannot", "after=2s&until=1s": "later than", "acton=a": `no parameter "acton"`,
	} {
		f.send(watchToken, "GET /v1/runs/old/samples?"+query, "").wantError(400, "bad_request", want)
	}
	if !f.ViewedWithin(time.Hour) {
		t.Error("the server does not count as viewed")
	}
}
