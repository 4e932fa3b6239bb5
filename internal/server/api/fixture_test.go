package api

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

const fullToken, watchToken = "full-token", "watch-token"

// fixture is a server over an embedded store with one pool, "users". It plays the agent and the allocator.
type fixture struct {
	*Server
	t       *testing.T
	handler http.Handler
	term    *store.LeaderTerm
	// halts has "by: reason" for each call of Options.Halt.
	halts []string

	mu     sync.Mutex
	free   int
	leases map[string]bool
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	s, err := store.Open(t.Context(), datadir.Folder(t.TempDir()), time.Minute)
	must(t, err)
	t.Cleanup(s.Close)
	f := &fixture{t: t, leases: map[string]bool{}}
	f.term, err = s.Campaign(t.Context(), "a", time.Hour, nil)
	must(t, err)
	f.Server, err = Listen("127.0.0.1:0")
	must(t, err)
	t.Cleanup(f.Close)
	f.options = Options{
		Store: s, Source: OpenSource(s), Tokens: new(Tokens), Log: log.New(io.Discard, "", 0),
		KeepAlive: func() (func(), bool) { return func() {}, true },
		Ready:     func() error { return nil },
		Halt: func(by, reason string) (HaltResponse, error) {
			f.halts = append(f.halts, by+": "+reason)
			f.update(func(w *state.Workspace) { w.HaltedAt = time.Now() })
			return HaltResponse{Halt: &state.Halt{By: by}, Confirmed: true}, nil
		},
	}
	f.options.Tokens.Set(fullToken, watchToken)
	f.handler = f.guard(f.routes())
	f.update(func(w *state.Workspace) { w.Pools = map[string]state.PoolSpec{"users": {Revision: 1}} })
	return f
}

func (f *fixture) update(edit func(*state.Workspace)) {
	_, err := f.options.Store.UpdateWorkspace(f.t.Context(), func(w *state.Workspace) error {
		edit(w)
		return nil
	})
	must(f.t, err)
}

// putPool stores the status of the pool, as an allocator that has caught up with its spec would.
func (f *fixture) putPool(status state.PoolStatus) {
	status.Name, status.Revision = "users", 1
	must(f.t, f.term.PutPool(f.t.Context(), &status))
}

// startAllocator serves the pool's calls, with that many free items.
func (f *fixture) startAllocator(items int) {
	f.free = items
	f.putPool(state.PoolStatus{Counts: state.ItemCounts{Free: items}})
	calls, err := f.options.Store.PoolCalls(f.t.Context(), 1)
	must(f.t, err)
	go func() {
		for {
			select {
			case c := <-calls:
				c.Respond(f.allocate(c.Call))
			case <-f.t.Context().Done():
				return
			}
		}
	}()
}

func (f *fixture) allocate(c pool.Call) (a pool.Answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	lease := func(id string) pool.Lease {
		expires := time.Unix(0, 0).Add(c.For).In(time.FixedZone("east", 3600))
		return pool.Lease{ID: id, Item: json.RawMessage(`{"password":"hunter2"}`), Expires: expires}
	}
	switch {
	case c.Verb == pool.VerbRestore:
		a.Count = len(c.Keys)
	case c.Verb == pool.VerbAcquire && c.Count > f.free:
		a.Err = pool.ErrExhausted
	case c.Verb == pool.VerbAcquire:
		for range c.Count {
			id := fmt.Sprint("l", len(f.leases))
			f.leases[id] = true
			f.free--
			a.Leases = append(a.Leases, lease(id))
		}
	case !f.leases[c.Lease]:
		a.Err = pool.ErrNoLease
	case c.Verb == pool.VerbRenew:
		a.Leases = []pool.Lease{lease(c.Lease)}
	case c.Verb == pool.VerbRelease:
		f.leases[c.Lease] = false
		f.free++
	}
	return a
}

// response is a recorded response, with assertions.
type response struct {
	*httptest.ResponseRecorder
	t       *testing.T
	request string
}

// send handles a request such as "GET /v1/pools". An empty token sends no Authorization header.
func (f *fixture) send(token, request, body string) response {
	method, target, _ := strings.Cut(request, " ")
	if strings.HasPrefix(target, "/") {
		target = f.URL() + target
	}
	r := httptest.NewRequestWithContext(f.t.Context(), method, target, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1234"
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return response{w, f.t, fmt.Sprintf("%s %.40s with token %q", request, body, token)}
}

func (r response) wantStatus(status int) response {
	r.t.Helper()
	if r.Code != status {
		r.t.Errorf("%s: got status %d, want %d: %.300s", r.request, r.Code, status, r.Body)
	}
	return r
}

// wantJSON compares the JSON at a gjson path.
func (r response) wantJSON(path, want string) {
	r.t.Helper()
	if got := gjson.Get(r.Body.String(), path).Raw; got != want {
		r.t.Errorf("%s: %s is %s, want %s", r.request, path, got, want)
	}
}

func (r response) wantError(status int, code, message string) {
	r.t.Helper()
	r.wantStatus(status).wantJSON("[format_version,code]", `[1,"`+code+`"]`)
	if got := gjson.Get(r.Body.String(), "error").Str; !strings.Contains(got, message) {
		r.t.Errorf("%s: got the error %q, want %q", r.request, got, message)
	}
}
