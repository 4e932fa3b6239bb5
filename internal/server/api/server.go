// Package api implements the HTTP API that an agent serves: pools and leases, halting, and the dashboard's views.
// The pool and lease commands call the same functions, so their JSON output matches the API's responses.
package api

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/store"
)

const (
	// transferTimeout bounds the reading of a request, and the writing of its response.
	transferTimeout = 10 * time.Second
	idleTimeout     = time.Minute
	maxHeaderBytes  = 64 << 10
	maxBodyBytes    = 1 << 20
)

// Options are what a server needs from its process.
type Options struct {
	// Workspace is the name of the workspace.
	Workspace string
	// Store is for the routes of pools. It is nil if the process is no agent, and serves only the dashboard.
	Store  *store.Store
	Source Source
	Tokens *Tokens
	// Halt sets the halt latch.
	Halt func(by, reason string) (HaltResponse, error)
	// KeepAlive stops the agent from exiting until done is called. ok is false if it is already shutting down.
	KeepAlive func() (done func(), ok bool)
	// Ready returns why the agent cannot take load, or nil if it can.
	Ready func() error
	Log   *log.Logger
}

// Server is an agent's HTTP server.
type Server struct {
	options  Options
	listener net.Listener
	http     *http.Server
	// host is as it was given to Listen. hostNames are the names allowed in a request's Host header.
	host      string
	hostNames []string
	views     viewCache
}

// Listen binds an address, given as host:port. Requests wait until Serve is called.
func Listen(address string) (*Server, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, host: host, hostNames: []string{"localhost", host}}
	if name, err := os.Hostname(); err == nil && !s.addr().IP.IsLoopback() {
		s.hostNames = append(s.hostNames, name)
	}
	s.http = &http.Server{ReadTimeout: transferTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes}
	return s, nil
}

func (s *Server) addr() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Port returns the port that the server listens on.
func (s *Server) Port() string { return strconv.Itoa(s.addr().Port) }

// Address returns the host:port with which Listen takes the same place again.
func (s *Server) Address() string { return net.JoinHostPort(s.host, s.Port()) }

// URL returns the server's address as seen from this machine, with no slash at the end.
func (s *Server) URL() string {
	at := *s.addr()
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + at.String()
}

// DashboardLink returns a link to the dashboard that includes a token. It is meant for other people, so a server that
// listens on all interfaces uses the machine's host name.
func (s *Server) DashboardLink(token string) string {
	if token == "" {
		return ""
	}
	address := s.URL()
	if name, err := os.Hostname(); err == nil && s.addr().IP.IsUnspecified() {
		address = fmt.Sprintf("http://%s:%d", name, s.addr().Port)
	}
	return address + "/?token=" + url.QueryEscape(token)
}

// Serve handles requests until Close is called.
func (s *Server) Serve(o Options) {
	s.options = o
	s.http.Handler, s.http.ErrorLog = s.guard(s.routes()), o.Log
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		o.Log.Printf("the HTTP API has stopped: %v", err)
	}
}

// Close aborts all requests and releases the address.
func (s *Server) Close() {
	s.http.Close()
	s.listener.Close()
}

// guard applies to every request: it sets the security headers, checks the Host header and limits the body.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case !s.isAllowedHost(r.Host):
			writeError(w, errForeignHost)
		case r.URL.Path == "/healthz" || r.URL.Path == "/readyz":
			s.serveProbe(w, r)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			next.ServeHTTP(w, r)
		}
	})
}

// isAllowedHost defends against DNS rebinding. It accepts any port, since a tunnel changes that.
func (s *Server) isAllowedHost(header string) bool {
	host := (&url.URL{Host: header}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || !s.addr().IP.IsLoopback()
	}
	return host != "" && slices.ContainsFunc(s.hostNames, func(name string) bool { return strings.EqualFold(name, host) })
}

// serveProbe answers liveness and readiness probes, which carry no token. An agent that has lost its store is still
// live, since restarting it would not help.
func (s *Server) serveProbe(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/readyz" {
		if err := s.options.Ready(); err != nil {
			writeError(w, fmt.Errorf("%w: %w", errNotReady, err))
			return
		}
	}
	writeJSON(w, http.StatusOK, CurrentFormat)
}

// keepAlive stops the agent from exiting until the response is written.
func (s *Server) keepAlive(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		done, ok := s.options.KeepAlive()
		if !ok {
			writeError(w, errShuttingDown)
			return
		}
		defer done()
		next.ServeHTTP(w, r)
	}
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const noTokenPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>simload</title>
<h1>This page needs its link</h1>
<p>Run <code>simload dashboard</code>, and open the link that it prints. The link holds a token, which a
<code>destroy</code> replaces.</p>
</html>
`

// bearerPermission reads only the Authorization header, which another site cannot make a browser send.
func (s *Server) bearerPermission(r *http.Request) permission {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return allowNone
	}
	return s.options.Tokens.permission(token)
}

func (s *Server) requirePermission(required permission, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch granted := s.bearerPermission(r); {
		case granted < min(required, allowWatchAndHalt):
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, errNoToken)
		case granted < required:
			writeError(w, errWatchOnly)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// requirePageToken guards the dashboard's page. The page is opened by a link, so the token may also be in the query.
func (s *Server) requirePageToken(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if max(s.options.Tokens.permission(r.URL.Query().Get("token")), s.bearerPermission(r)) >= allowWatchAndHalt {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, noTokenPage) // fails only if the browser has disconnected
	}
}
