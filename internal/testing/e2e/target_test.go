//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"
)

const slowAnswer = 300 * time.Millisecond

type request struct {
	at    time.Time
	path  string
	query url.Values
}

// target is the server under load, and the witness against which reports are
// checked. /slow takes slowAnswer, /hang never answers, /fail answers 500, and
// any other path answers 200.
type target struct {
	t   *testing.T
	url string

	mu             sync.Mutex
	log            []request
	accepted, open int // connections
}

func newTarget(t *testing.T) *target {
	s := &target{t: t}
	server := httptest.NewUnstartedServer(s)
	server.Config.ConnState = s.track
	server.Start()
	s.url = server.URL
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return s
}

func (s *target) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.log = append(s.log, request{time.Now(), r.URL.Path, r.URL.Query()})
	s.mu.Unlock()
	switch r.URL.Path {
	case "/slow":
		time.Sleep(slowAnswer)
	case "/hang":
		<-r.Context().Done()
	case "/fail":
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (s *target) track(_ net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.accepted++
		s.open++
	case http.StateClosed:
		s.open--
	}
}

// everything stands for any path.
const everything = ""

// requests lists what arrived for a path, oldest first.
func (s *target) requests(path string) (found []request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.log {
		if path == everything || r.path == path {
			found = append(found, r)
		}
	}
	return found
}

func (s *target) count(path string) int { return len(s.requests(path)) }

func (s *target) connections() (accepted, open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted, s.open
}

func (s *target) awaitCount(path string, atLeast int) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%d requests for %q", atLeast, path), func() bool { return s.count(path) >= atLeast })
}

// awaitMore proves that load is still coming.
func (s *target) awaitMore() {
	s.t.Helper()
	s.awaitCount(everything, s.count(everything)+20)
}

func (s *target) wantUntouched() {
	s.t.Helper()
	accepted, _ := s.connections()
	equal(s.t, "connections to the target", accepted, 0)
}

// wantEachOnce checks that n different clients asked for the path, once each.
func (s *target) wantEachOnce(path string, n int) {
	s.t.Helper()
	requests, ids := s.requests(path), map[string]bool{}
	for _, r := range requests {
		ids[r.query.Get("id")] = true
	}
	if len(requests) != n || len(ids) != n {
		s.t.Errorf("%s: got %d requests from %d clients, want one each from %d", path, len(requests), len(ids), n)
	}
}
