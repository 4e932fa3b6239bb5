package transport

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
)

// multiplexer holds the HTTP/2 connections to one origin. It opens another only
// when those that it has carry all the streams that the server allows.
//
// http.Transport's own pool is not used, as it may send a request twice.
type multiplexer struct {
	dialer *Dialer
	origin Origin
	turn   chan struct{} // held by the one call that is finding a stream
	freed  chan struct{} // tells that call that a stream or a connection has ended
	stalls atomic.Uint64 // odd while that call waits because of MaxConnections

	mu     sync.Mutex
	conns  []*sharedConn
	closed bool
}

// sharedConn is an HTTP/2 connection. Its times are by clock.
type sharedConn struct {
	*http.ClientConn
	lastUsed atomic.Int64
	// woke is set from when the connection is taken up after idling until the server answers on it.
	woke atomic.Pointer[waking]
}

// waking is when an idle connection was taken up, and how long it had been idle.
type waking struct{ at, idled time.Duration }

func (c *sharedConn) noteUse() { c.lastUsed.Store(int64(clock())) }

// wake notes that a connection without streams is being taken up, and returns how long it has been idle.
func (c *sharedConn) wake() time.Duration {
	now := clock()
	idled := now - time.Duration(c.lastUsed.Load())
	if idled >= leastIdle {
		c.woke.Store(&waking{now, idled})
	}
	return idled
}

// idleClose reports whether a request failed because the server was closing the connection for idling.
func (c *sharedConn) idleClose(err error) (idleClose, bool) {
	w := c.woke.Load()
	if w == nil || !network.IsClosed(err) {
		return 0, false
	}
	waited := clock() - w.at
	return idleClose(waited), closedForIdling(w.idled, waited)
}

func newMultiplexer(d *Dialer, o Origin) *multiplexer {
	return &multiplexer{dialer: d, origin: o, turn: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
}

// reserve returns a connection with a stream set aside, first come first served.
func (m *multiplexer) reserve(ctx context.Context, t *Timings) (*sharedConn, error) {
	began, stalls := time.Now(), m.stalls.Load()
	err := m.awaitTurn(ctx)
	var c *sharedConn
	if err == nil {
		defer func() { <-m.turn }()
		c, err = m.awaitRoom(ctx)
	}
	if stalls%2 == 1 || stalls != m.stalls.Load() {
		sdk.Queued(ctx, time.Since(began))
	}
	if err = errors.Join(sdk.Ready(ctx), err); err != nil {
		if c != nil {
			c.Release()
		}
		return nil, err
	}
	if c != nil {
		return c, nil
	}
	return m.open(ctx, t)
}

func (m *multiplexer) awaitTurn(ctx context.Context) error {
	select {
	case m.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitRoom reserves a stream, or returns nil when a connection may be opened.
func (m *multiplexer) awaitRoom(ctx context.Context) (*sharedConn, error) {
	for ctx.Err() == nil {
		c, open := m.find()
		if limit := m.dialer.MaxConnections; c != nil || limit == 0 || open < limit {
			return c, nil
		}
		m.stalls.Add(1)
		select {
		case <-m.freed:
		case <-ctx.Done():
		}
		m.stalls.Add(1)
	}
	return nil, ctx.Err()
}

// find reserves a stream if it can, and drops the spent connections that it passes.
func (m *multiplexer) find() (found *sharedConn, open int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conns = slices.DeleteFunc(m.conns, func(c *sharedConn) bool {
		if found != nil {
			return false
		}
		idle := c.InFlight() == 0
		idled := time.Duration(0)
		if idle {
			idled = c.wake()
		}
		if !m.dialer.outlasted(idled) && c.Reserve() == nil {
			found = c
			return false
		}
		if idle {
			go c.Close()
		}
		return idle || c.Err() != nil
	})
	return found, len(m.conns)
}

type streamKey struct{}

// framer speaks HTTP/2 on the stream that comes in its context, which is
// encrypted already if it needs to be.
var framer = sync.OnceValue(func() *http.Transport {
	t := &http.Transport{
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(streamKey{}).(net.Conn), nil
		},
	}
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
})

func (m *multiplexer) open(ctx context.Context, t *Timings) (*sharedConn, error) {
	l, err := m.dialer.dial(ctx, m.origin, t)
	if err != nil {
		return nil, err
	}
	opened, err := framer().NewClientConn(context.WithValue(ctx, streamKey{}, l.stream), "http", m.origin.Address)
	if err != nil {
		l.Close()
		return nil, classifyHTTP2(err, m.origin.Address)
	}
	c := &sharedConn{ClientConn: opened}
	c.noteUse()
	c.SetStateHook(m.signal)
	// This fails only if the connection has, and then the request gives the cause.
	_ = c.Reserve()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		l.Close()
	}
	m.conns = append(m.conns, c)
	return c, nil
}

func (m *multiplexer) signal(*http.ClientConn) {
	select {
	case m.freed <- struct{}{}:
	default:
	}
}

// close cuts off what is out, as it is called only when those calls have been cancelled.
func (m *multiplexer) close() {
	m.mu.Lock()
	conns := m.conns
	m.conns, m.closed = nil, true
	m.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
}
