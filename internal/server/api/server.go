package api

import (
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

	"github.com/simload/simload/internal/cluster/store"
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
	Halt func(by, reason string) (HaltResponse, error)
	// KeepAlive keeps the agent from leaving until done is called. It reports false if that is too late.
	KeepAlive func() (done func(), ok bool)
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

// DashboardLink opens the dashboard with a token. It is for other people, so a server that
// listens on every address goes by the machine's name.
func (s *Server) DashboardLink(token string) string {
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
		done, ok := s.options.KeepAlive()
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
	send(w, http.StatusOK, CurrentFormat)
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
