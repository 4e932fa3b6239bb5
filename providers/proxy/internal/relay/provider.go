// Package relay implements the proxy provider: a reverse proxy for HTTP/1.1, HTTP/2 and gRPC that logs the calls it
// forwards, and injects faults into those that match a rule.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
)

type settings struct {
	_            struct{}     `doc:"Stands between a service and one of its dependencies."`
	Name         string       `sim:"name,required" doc:"The dependency's name."`
	Listen       string       `sim:"listen,required" doc:"The host and port to listen on. Without a host, loopback."`
	Upstream     string       `sim:"upstream,required,target" doc:"The URL of the real dependency."`
	PreserveHost bool         `sim:"preserve_host" doc:"Whether the caller's Host is passed on."`
	TLS          *network.TLS `sim:"tls,block" doc:"How to reach an https upstream."`
}

type none struct{}

type listenResult struct {
	Address string `sim:"address" doc:"Where the proxy listens."`
}

// Provider declares the proxy provider, with simload's version.
func Provider(version string) *sdk.Provider[*Relay] {
	p := sdk.New("proxy", version, configure)
	sdk.Action(p, "listen", (*Relay).listen)
	sdk.Action(p, "set_rules", (*Relay).setRules)
	sdk.Action(p, "begin", (*Relay).beginCase)
	sdk.Action(p, "calls", (*Relay).calls)
	sdk.Action(p, "counts", (*Relay).counts)
	return p
}

// Relay is the proxy of one dependency.
type Relay struct {
	settings
	upstream *upstream
	server   *http.Server
	rules    ruleSet
	counters counters
	journal  atomic.Pointer[journal] // the log of calls; nil until a test's fault case begins
	// open counts the calls in flight, and waiting those that a fault is delaying or holding.
	open, waiting atomic.Int64
	http1Conns    sync.Map // for each HTTP/1 connection that has carried a call, whether it is idle
}

func configure(_ context.Context, s settings) (*Relay, error) {
	target, err := url.Parse(s.Upstream)
	if err != nil {
		return nil, err
	}
	r := &Relay{settings: s}
	r.counters.totals.ByRule = map[string]int64{}
	if r.upstream, err = newUpstream(target, s.TLS); err != nil {
		return nil, err
	}
	r.server = &http.Server{
		Handler:                      r,
		Protocols:                    new(http.Protocols),
		HTTP2:                        &http.HTTP2Config{MaxConcurrentStreams: maxOpen},
		ReadHeaderTimeout:            time.Minute,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.Default(),
		ConnState:                    r.trackConn,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	r.server.Protocols.SetHTTP1(true)
	r.server.Protocols.SetUnencryptedHTTP2(true)
	return r, nil
}

// wsaAddressInUse is Windows's EADDRINUSE, which package syscall does not map to its own.
const wsaAddressInUse = syscall.Errno(10048)

func (r *Relay) listen(ctx context.Context, _ none) (listenResult, error) {
	address := r.Listen
	if host, port, err := net.SplitHostPort(address); err == nil && host == "" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, wsaAddressInUse) {
		return listenResult{}, fmt.Errorf("%s is already in use; stop what listens there, which may be another test or an "+
			"applied simulation, or change listen", address)
	} else if err != nil {
		// Unwrap drops the *net.OpError, which would repeat the address.
		return listenResult{}, fmt.Errorf("its proxy cannot listen on %s: %w", address, errors.Unwrap(err))
	}
	r.upstream.self = listener.Addr().(*net.TCPAddr)
	go func() { _ = r.server.Serve(listener) }() // until Close
	return listenResult{listener.Addr().String()}, nil
}

// Close stops listening, and drops every connection.
func (r *Relay) Close() error {
	defer r.upstream.closeIdle()
	return r.server.Close()
}

type connKey struct{}

func connOf(req *http.Request) *net.TCPConn { return req.Context().Value(connKey{}).(*net.TCPConn) }

// trackConn updates http1Conns. During a fault case, it closes a connection as soon as it becomes idle.
func (r *Relay) trackConn(c net.Conn, connState http.ConnState) {
	switch connState {
	case http.StateIdle:
		becameIdle := r.http1Conns.CompareAndSwap(c, false, true)
		if becameIdle && r.journal.Load() != nil {
			_ = c.Close()
		}
	case http.StateClosed, http.StateHijacked:
		r.http1Conns.Delete(c)
	}
}

// beginCase starts a fault case with a new log, and stops the reuse of HTTP/1 connections. Go's client, like others,
// treats the reset of a reused connection as staleness and silently resends the request, so the application would never
// see the fault.
func (r *Relay) beginCase(context.Context, none) (none, error) {
	r.journal.Store(newJournal(r.Name))
	for c, idle := range r.http1Conns.Range {
		if idle == true {
			_ = c.(net.Conn).Close()
		}
	}
	return none{}, nil
}
