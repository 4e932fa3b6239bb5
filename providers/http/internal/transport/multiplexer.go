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
	"github.com/simload/simload/plugins/sdk/network"
)

// multiplexer holds the HTTP/2 connections to one origin. It opens another only when the existing ones carry as many
// streams as the server allows.
//
// http.Transport's own pool is not used, as it may send a request twice.
type multiplexer struct {
	dialer    *Dialer
	origin    Origin
	reserving chan struct{} // a lock, held by the one call that is reserving a stream
	freed     chan struct{} // wakes that call when a stream or a connection ends
	stalls    atomic.Uint64 // a sequence number, odd while that call waits because of MaxConnections

	mu     sync.Mutex
	conns  []*http2Conn
	closed bool
}

// http2Conn is an HTTP/2 connection. Its times are values of clock().
type http2Conn struct {
	*http.ClientConn
	lastUsed atomic.Int64
	// resumed is set from when the connection is used after being idle until the server answers on it.
	resumed atomic.Pointer[resumption]
}

// resumption records when an idle connection was used again, and how long it had been idle.
type resumption struct{ at, idleFor time.Duration }

func (c *http2Conn) markUsed() { c.lastUsed.Store(int64(clock())) }

// resume records that a connection without streams is about to be used, and returns how long it has been idle.
func (c *http2Conn) resume() time.Duration {
	now := clock()
	idleFor := now - time.Duration(c.lastUsed.Load())
	if idleFor >= minIdle {
		c.resumed.Store(&resumption{now, idleFor})
	}
	return idleFor
}

// asIdleClose reports whether a request failed because the server was closing the connection as idle.
func (c *http2Conn) asIdleClose(err error) (idleCloseError, bool) {
	w := c.resumed.Load()
	if w == nil || !network.IsClosed(err) {
		return 0, false
	}
	waited := clock() - w.at
	return idleCloseError(waited), isIdleClose(w.idleFor, waited)
}

func newMultiplexer(d *Dialer, o Origin) *multiplexer {
	return &multiplexer{dialer: d, origin: o, reserving: make(chan struct{}, 1), freed: make(chan struct{}, 1)}
}

// reserve returns a connection with a stream reserved. Calls are served in order of arrival.
func (m *multiplexer) reserve(ctx context.Context, t *Timings) (*http2Conn, error) {
	began, stalls := time.Now(), m.stalls.Load()
	err := m.lockReserving(ctx)
	var c *http2Conn
	if err == nil {
		defer func() { <-m.reserving }()
		c, err = m.awaitStream(ctx)
	}
	if stalls%2 == 1 || stalls != m.stalls.Load() {
		sdk.Queued(ctx, time.Since(began))
	}
	err = errors.Join(sdk.Ready(ctx), err)
	if err != nil {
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

func (m *multiplexer) lockReserving(ctx context.Context) error {
	select {
	case m.reserving <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitStream reserves a stream on an existing connection, or returns nil once a new connection may be opened.
func (m *multiplexer) awaitStream(ctx context.Context) (*http2Conn, error) {
	for ctx.Err() == nil {
		c, open := m.tryReserve()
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

// tryReserve reserves a stream if it can, and removes the unusable connections that it comes across.
func (m *multiplexer) tryReserve() (found *http2Conn, open int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conns = slices.DeleteFunc(m.conns, func(c *http2Conn) bool {
		if found != nil {
			return false
		}
		idle := c.InFlight() == 0
		idleFor := time.Duration(0)
		if idle {
			idleFor = c.resume()
		}
		if !m.dialer.idleTooLong(idleFor) {
			if err := c.Reserve(); err == nil {
				found = c
				return false
			}
		}
		if idle {
			go c.Close()
		}
		return idle || c.Err() != nil
	})
	return found, len(m.conns)
}

type streamKey struct{}

// http2Transport speaks HTTP/2 on the connection that is passed in the context. It is set to unencrypted HTTP/2,
// because that connection already has TLS if it needs it.
var http2Transport = sync.OnceValue(func() *http.Transport {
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

func (m *multiplexer) open(ctx context.Context, t *Timings) (*http2Conn, error) {
	dialed, err := m.dialer.dial(ctx, m.origin, t)
	if err != nil {
		return nil, err
	}
	opened, err := http2Transport().
		NewClientConn(context.WithValue(ctx, streamKey{}, dialed.stream), "http", m.origin.Address)
	if err != nil {
		dialed.Close()
		return nil, classifyHTTP2(err, m.origin.Address)
	}
	c := &http2Conn{ClientConn: opened}
	c.markUsed()
	c.SetStateHook(m.signal)
	// This fails only if the connection has failed, and then the request reports the cause.
	_ = c.Reserve()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		dialed.Close()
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

// close also aborts the requests in flight. It is called only after their calls have been cancelled.
func (m *multiplexer) close() {
	m.mu.Lock()
	conns := m.conns
	m.conns, m.closed = nil, true
	m.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
}
