// Package relay is a reverse proxy for HTTP/1.1, HTTP/2 and gRPC that names
// the calls that it passes on, and fails those that a rule picks.
package relay

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/release"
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

type bound struct {
	Address string `sim:"address" doc:"Where the proxy listens."`
}

// Provider declares the proxy provider.
func Provider() *sdk.Provider[*Relay] {
	p := sdk.New("proxy", release.Version, configure)
	sdk.Action(p, "listen", (*Relay).listen)
	sdk.Action(p, "set_rules", (*Relay).setRules)
	sdk.Action(p, "begin", (*Relay).begin)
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
	tally    tally
	// current is nil until a case begins.
	current atomic.Pointer[journal]
	// open counts the calls in hand, and waiting those of them that a fault holds.
	open, waiting atomic.Int64
	// kept has, as keys, the HTTP/1 connections that were left open for another call.
	kept sync.Map
}

func configure(_ context.Context, s settings) (*Relay, error) {
	target, err := url.Parse(s.Upstream)
	if err != nil {
		return nil, err
	}
	r := &Relay{settings: s}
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
		ConnState:                    r.track,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	r.server.Protocols.SetHTTP1(true)
	r.server.Protocols.SetUnencryptedHTTP2(true)
	return r, nil
}

func (r *Relay) listen(ctx context.Context, _ none) (bound, error) {
	address := r.Listen
	if host, port, err := net.SplitHostPort(address); err == nil && host == "" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if network.IsInUse(err) {
		return bound{}, fmt.Errorf("%s is already in use; stop what listens there, which may be another test or an applied simulation, or change listen", address)
	} else if err != nil {
		return bound{}, fmt.Errorf("its proxy cannot listen on %s: %w", address, network.Cause(err))
	}
	r.upstream.self = listener.Addr().(*net.TCPAddr)
	go func() { _ = r.server.Serve(listener) }() // until Close
	return bound{listener.Addr().String()}, nil
}

// Close stops listening, and drops every connection.
func (r *Relay) Close() error {
	defer r.upstream.closeIdle()
	return r.server.Close()
}

type connKey struct{}

func connOf(req *http.Request) *net.TCPConn { return req.Context().Value(connKey{}).(*net.TCPConn) }

// track keeps kept up to date. A connection's value says whether it is idle.
func (r *Relay) track(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateIdle:
		if r.kept.CompareAndSwap(c, false, true) && r.current.Load() != nil {
			_ = c.Close()
		}
	case http.StateClosed, http.StateHijacked:
		r.kept.Delete(c)
	}
}

// begin also ends the reuse of HTTP/1 connections. Go's client, like others, takes the reset of a reused
// one for a stale connection and silently sends the request again, so the application would never see it.
func (r *Relay) begin(context.Context, none) (none, error) {
	r.current.Store(newJournal(r.Name))
	for c, idle := range r.kept.Range {
		if idle == true {
			_ = c.(net.Conn).Close()
		}
	}
	return none{}, nil
}
