//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const slowDelay = 300 * time.Millisecond

type request struct {
	at    time.Time
	path  string
	query url.Values
}

// target is the server under load, whose log the reports are checked against. /slow takes slowDelay, /hang never
// answers, /fail answers 500, and any other path answers 200.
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
		pause(slowDelay)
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

// everything matches any path.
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

func (s *target) total() int { return s.count(everything) }

func (s *target) connections() (accepted, open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted, s.open
}

func (s *target) awaitCount(path string, atLeast int) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("%d requests for %q", atLeast, path), func() bool { return s.count(path) >= atLeast })
}

// awaitMore waits for 20 more requests, which shows that the load continues.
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

// startServer serves on loopback until the test ends, and gives the URL.
func startServer(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// serve points the workspace at a handler of the test's own.
func (w *workspace) serve(handler http.HandlerFunc) { w.setBaseURL(startServer(w.t, handler)) }

// serveTCP serves on loopback until the test ends, and gives the address.
func serveTCP(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// portsTried counts the ports that unusedAddress has tried, so that no two tests get the same.
var portsTried atomic.Int32

// unusedAddress returns a loopback address for the product to listen on. Its port is below the ephemeral range, so that
// no other socket takes it in the meantime.
func unusedAddress(t *testing.T) string {
	t.Helper()
	const first, ports = 20_000, 10_000
	for range ports {
		port := first + (os.Getpid()*100+int(portsTried.Add(1)))%ports
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			must(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// refusingAddress holds a loopback port without listening on it, so that no other server can take it.
func refusingAddress(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	must(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// getStatus is the status of the answer to a GET, or 0 if there is none.
func getStatus(url string) int {
	reply, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

// serveSerially is serve, but calls the handler for one request at a time. stop waits for the last request, after which
// the test may read what the handler wrote.
func (w *workspace) serveSerially(handler http.HandlerFunc) (stop func()) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handler(rw, r)
	}))
	w.t.Cleanup(server.Close)
	w.setBaseURL(server.URL)
	return server.Close
}

// detailedMetrics is the part of a report's metrics that the tests of workloads read.
type detailedMetrics struct {
	figures
	Latency  struct{ Min, P90, Max float64 } `json:"latency_ms"`
	Sessions struct{ Completed, Failed, Missed int }
	Action   map[string]figures
	Apart    map[string]figures
	Behavior map[string]struct{ Count int }
}

// metricsOf reads the latest run of a simulation.
func (w *workspace) metricsOf(simulation string) detailedMetrics {
	w.t.Helper()
	return decode[struct{ Metrics detailedMetrics }](w.run(exitOK, "report", "-json", simulation)).Metrics
}
