package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/pool"
	"github.com/simload/simload/internal/store"
)

const (
	// transferTimeout bounds the reading of a request, and the writing of its answer.
	transferTimeout = 10 * time.Second
	idleTimeout     = time.Minute
	maxHeaderBytes  = 64 << 10
	maxBodyBytes    = 1 << 20
)

// Options are what a server needs from its agent.
type Options struct {
	Store *store.Store
	Token string
	// WatchToken returns the token that can only watch and halt, or "" while there is none. It must not wait for the store.
	WatchToken func() string
	// Halt sets the latch.
	Halt func(by, reason string) (Halted, error)
	// Stay keeps the agent from leaving until done is called. It reports false if that is too late.
	Stay func() (done func(), ok bool)
	// Ready says why the agent would take no load, or returns nil.
	Ready func() error
	Log   *log.Logger
}

// Server serves the API.
type Server struct {
	options  Options
	listener net.Listener
	http     *http.Server
	// names are the host names that a request may be addressed to.
	names []string
	views views
}

// Listen takes an address, as host:port. Requests wait until Serve is called.
func Listen(address string) (*Server, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, names: []string{"localhost", host}}
	if name, err := os.Hostname(); err == nil && !s.bound().IP.IsLoopback() {
		s.names = append(s.names, name)
	}
	s.http = &http.Server{ReadTimeout: transferTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
	return s, nil
}

func (s *Server) bound() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// URL is where this machine reaches the server, with no slash at the end.
func (s *Server) URL() string {
	at := *s.bound()
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + at.String()
}

// Link opens the dashboard with a token. It is for other people, so a server that
// listens on every address goes by the machine's name.
func (s *Server) Link(token string) string {
	if token == "" {
		return ""
	}
	address := s.URL()
	if name, err := os.Hostname(); err == nil && s.bound().IP.IsUnspecified() {
		address = fmt.Sprintf("http://%s:%d", name, s.bound().Port)
	}
	return address + "/?token=" + url.QueryEscape(token)
}

// Serve answers requests until Close.
func (s *Server) Serve(o Options) {
	s.options = o
	s.http.Handler, s.http.ErrorLog = s.guard(s.routes()), o.Log
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		o.Log.Printf("the HTTP API has stopped: %v", err)
	}
}

// Close ends every request, and lets go of the address.
func (s *Server) Close() {
	s.http.Close()
	s.listener.Close()
}

var (
	errForeignHost = errors.New("the Host header does not name this server; use its address, or name it in SIMLOAD_LISTEN")
	errNoToken     = errors.New("send the token as `Authorization: Bearer TOKEN`; `simload pool status` says where it is")
	errWatchOnly   = errors.New("this token can only watch and halt; `simload pool status` says where the other is")
	errNotRecorded = errors.New("the halt is not recorded")
	errLeaving     = errors.New("the agent is leaving, since it has nothing to run or serve")
	errNotReady    = errors.New("the agent is not ready")
	errNoRoute     = errors.New("there is no such route")
	errMethod      = errors.New("this route does not take that method")
	errTooLarge    = fmt.Errorf("the body is larger than %d MiB", maxBodyBytes>>20)
)

func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		if !s.addressed(r.Host) {
			fail(w, errForeignHost)
			return
		}
		if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
			s.probe(w, r)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		next.ServeHTTP(w, r)
	})
}

// staying keeps the agent until the request is answered.
func (s *Server) staying(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, ok := s.options.Stay()
		if !ok {
			fail(w, errLeaving)
			return
		}
		defer done()
		next.ServeHTTP(w, r)
	})
}

// probe answers a supervisor, which has no token. An agent that has lost its
// store is still healthy, since starting it again would not help.
func (s *Server) probe(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/readyz" {
		if err := s.options.Ready(); err != nil {
			fail(w, fmt.Errorf("%w: %w", errNotReady, err))
			return
		}
	}
	send(w, http.StatusOK, Current)
}

// addressed refuses a name that a stranger has pointed at this machine. Any
// port will do, since a tunnel changes it.
func (s *Server) addressed(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || !s.bound().IP.IsLoopback()
	}
	return host != "" && slices.ContainsFunc(s.names, func(name string) bool { return strings.EqualFold(name, host) })
}

// faults gives each kind of error its status and its code, which are promised for good.
var faults = []struct {
	kind   error
	status int
	code   string
}{
	{errBadRequest, http.StatusBadRequest, "bad_request"},
	{errNoToken, http.StatusUnauthorized, "unauthorized"},
	{errForeignHost, http.StatusForbidden, "foreign_host"},
	{errWatchOnly, http.StatusForbidden, "watch_only"},
	{errNoRoute, http.StatusNotFound, "not_found"},
	{pool.ErrUnknown, http.StatusNotFound, "not_found"},
	{pool.ErrNoItem, http.StatusNotFound, "not_found"},
	{errMethod, http.StatusMethodNotAllowed, "method_not_allowed"},
	{pool.ErrExhausted, http.StatusConflict, "exhausted"},
	{pool.ErrClosed, http.StatusConflict, "closed"},
	{pool.ErrHalted, http.StatusConflict, "halted"},
	{pool.ErrNoLease, http.StatusGone, "no_lease"},
	{errTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{errNotRecorded, http.StatusServiceUnavailable, "not_recorded"},
	{errLeaving, http.StatusServiceUnavailable, "leaving"},
	{errNotReady, http.StatusServiceUnavailable, "not_ready"},
	{store.ErrNoKeeper, http.StatusServiceUnavailable, "not_ready"},
}

type failure struct {
	Format
	Code  string `json:"code"`
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, err error) {
	for _, f := range faults {
		if errors.Is(err, f.kind) {
			send(w, f.status, failure{Current, f.code, err.Error()})
			return
		}
	}
	send(w, http.StatusInternalServerError, failure{Current, "internal", err.Error()})
}

func send[T any](w http.ResponseWriter, status int, body T) {
	if data, err := json.Marshal(body); err != nil {
		fail(w, err)
	} else {
		sendEncoded(w, status, data)
	}
}

// sendEncoded only reads data. It ignores errors, which can only be those of a client that has left.
func sendEncoded(w http.ResponseWriter, status int, data []byte) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout))
	w.Header().Set("Content-Type", "application/json")
	// With its length known and flushed, the answer is whole before the agent may leave.
	w.Header().Set("Content-Length", fmt.Sprint(len(data)+1))
	w.WriteHeader(status)
	_, _ = w.Write(data)
	_, _ = w.Write([]byte{'\n'})
	_ = control.Flush()
}
