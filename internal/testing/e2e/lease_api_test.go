//go:build unix

package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"
)

// apiClient talks to the workspace's own agent.
type apiClient struct {
	t                *testing.T
	url, token, host string
}

func (w *workspace) leaseClient() apiClient {
	w.t.Helper()
	status := w.poolStatus()
	if status.API == nil {
		w.t.Fatal("pool status gives no address")
	}
	c := apiClient{t: w.t, url: status.API.URL}
	if file := status.API.TokenFile; file != nil {
		token, err := os.ReadFile(*file)
		must(w.t, err)
		c.token = string(token)
	}
	return c
}

func (c apiClient) send(method, path, body string) (status int, answer string) {
	c.t.Helper()
	r, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	must(c.t, err)
	r.Host = cmp.Or(c.host, r.Host)
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	reply, err := (&http.Client{Timeout: waitLimit}).Do(r)
	must(c.t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	must(c.t, err)
	return reply.StatusCode, string(data)
}

func sendJSON[T any](c apiClient, method, path, body string, want int) (result T) {
	c.t.Helper()
	status, answer := c.send(method, path, body)
	if status != want || !strings.Contains(answer, `"format_version":1`) {
		c.t.Fatalf("%s %s: got %d %s, want %d and a format version", method, path, status, answer, want)
	}
	must(c.t, json.Unmarshal([]byte(answer), &result))
	return result
}

func (c apiClient) wantError(method, path, body string, status int, code string) {
	c.t.Helper()
	equal(c.t, method+" "+path, sendJSON[struct{ Code string }](c, method, path, body, status).Code, code)
}

func TestLeasesOverHTTP(t *testing.T) {
	t.Parallel()
	w, b := newLeaseWorkspace(t, 3)
	api, path := w.leaseClient(), "/v1/pools/accounts/leases"
	held := sendJSON[leases](api, "POST", path, `{"count": 2, "for": "1h"}`, 201).Leases
	api.wantError("POST", path, `{"count": 2}`, 409, "exhausted")
	last := sendJSON[leases](api, "POST", path, "", 201).Leases[0]
	renewed := sendJSON[leases](api, "POST", path+"/"+held[0].ID+"/renew", `{"for": "2h"}`, 200).Leases[0]
	if !renewed.Expires.After(held[0].Expires) {
		t.Errorf("renewed %+v to %+v", held[0], renewed)
	}
	sendJSON[struct{}](api, "DELETE", path+"/"+held[0].ID, "", 200)
	api.wantError("DELETE", path+"/"+held[0].ID, "", 410, "no_lease")

	sendJSON[leases](api, "POST", path+"/"+last.ID+"/renew", `{"for": "300ms"}`, 200)
	checks := b.account(last.Item["id"]).checks
	held = sendJSON[leases](api, "POST", path, `{"count": 2, "wait": "1m"}`, 201).Leases
	equal(t, "checks after the expiry", b.account(last.Item["id"]).checks, checks+1)

	w.run(exitOK, "lease", "release", held[0].ID)
	w.awaitPool("accounts", poolCounts{Free: 1, Leased: 2})
	equal(t, "outside", sendJSON[poolStatus](api, "GET", "/v1/pools", "", 200).Pools["accounts"].Outside, 2)
	checks = b.count("/check")
	equal(t, "marked",
		sendJSON[struct{ Marked int }](api, "POST", "/v1/pools/accounts/restore", `{"all": true}`, 202).Marked, 1)
	b.awaitCount("/check", checks+1)
}

func TestAPIRefusesBadRequestsAndLeasesNothing(t *testing.T) {
	t.Parallel()
	w, _ := newLeaseWorkspace(t, 1)
	api, path := w.leaseClient(), "/v1/pools/accounts/leases"
	for _, token := range []string{"", "wrong", api.token + "x"} {
		apiClient{t: t, url: api.url, token: token}.wantError("POST", path, "", 401, "unauthorized")
	}
	for _, host := range []string{"other.example", "localhost.example:80"} {
		apiClient{t, api.url, api.token, host}.wantError("POST", path, "", 403, "foreign_host")
	}
	for _, body := range []string{
		"{", "[]", "{}{}", `{"cuont": 1}`, `{"count": 0}`, `{"for": 5}`, `{"for": "0s"}`, `{"wait": "2h"}`,
	} {
		api.wantError("POST", path, body, 400, "bad_request")
	}
	api.wantError("POST", path, strings.Repeat(" ", 1<<20+1), 413, "too_large")
	api.wantError("GET", path, "", 405, "method_not_allowed")
	api.wantError("GET", "/v1/other", "", 404, "not_found")
	api.wantError("POST", "/v1/pools/other/leases", "", 404, "not_found")
	api.wantError("POST", "/v1/pools/accounts/restore", `{"keys": ["a9"]}`, 404, "not_found")

	api.host = "localhost:1234"
	equal(t, "counts", sendJSON[poolStatus](api, "GET", "/v1/pools/accounts", "", 200).Pools["accounts"].poolCounts,
		poolCounts{Free: 1})
	file, err := os.Stat(*w.poolStatus().API.TokenFile)
	must(t, err)
	equal(t, "the token's mode", file.Mode().Perm(), 0o600)
}

func TestAPITakesItsAddressAndTokenFromTheEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("pool.sim.hcl", `pool "seats" {
  for_each = toset(["a/b"])
  items    = [{ id = "1" }]
  key      = "id"
}`)
	w.env = append(w.env, "SIMLOAD_LISTEN="+strings.TrimPrefix(w.target.url, "http://"))
	w.apply(exitError).complains("SIMLOAD_LISTEN")

	w.env = append(w.env, "SIMLOAD_LISTEN=127.0.0.1:0", "SIMLOAD_TOKEN=chosen")
	w.applyPools()
	w.run(exitOK, "pool", "status").prints("http://127.0.0.1:", "SIMLOAD_TOKEN")
	api := w.leaseClient()
	api.token = "chosen"
	sendJSON[leases](api, "POST", "/v1/pools/"+url.PathEscape(`seats["a/b"]`)+"/leases", "", 201)
}

func TestRequestInFlightKeepsTheAgent(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.poolOf(1)
	w.simulatePooled("once", churn(1, 1), allowShortfall)
	w.applyPools()
	held, api := w.acquire()[0], w.leaseClient()

	conn, err := net.Dial("tcp", strings.TrimPrefix(api.url, "http://"))
	must(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	exchange := func(text string) int {
		fmt.Fprint(conn, text)
		reply, err := http.ReadResponse(replies, nil)
		must(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	equal(t, "the answer to the head", exchange("POST /v1/pools/accounts/leases HTTP/1.1\r\nHost: localhost\r\n"+
		"Authorization: Bearer "+api.token+"\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"), 100)
	sendJSON[struct{}](api, "DELETE", "/v1/pools/accounts/leases/"+held.ID, "", 200)
	if eventually(time.Second, func() bool { return len(w.processes()) == 0 }) {
		t.Fatal("the agent exited with a request in flight")
	}
	equal(t, "the answer to the body", exchange("{}"), 201)
}

func TestALeaseAnswersOnlyUnderItsOwnPool(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("main.sim.hcl", `pool "accounts" {
  items = [{ id = "a" }]
  key   = "id"
}
pool "cards" {
  items = [{ id = "c" }]
  key   = "id"
}`)
	w.applyPools()
	api, id := w.leaseClient(), w.acquire()[0].ID
	api.wantError("POST", "/v1/pools/cards/leases/"+id+"/renew", "", 410, "no_lease")
	api.wantError("DELETE", "/v1/pools/cards/leases/"+id, "", 410, "no_lease")
	sendJSON[struct{}](api, "DELETE", "/v1/pools/accounts/leases/"+id, "", 200)
}
