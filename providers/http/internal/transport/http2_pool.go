package transport

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/h2"
	"github.com/simload/simload/providers/internal/perworker"
)

// http2Pool holds the HTTP/2 connections to one origin, in a multiplexer for each worker.
type http2Pool struct {
	dialer   *Dialer
	origin   Origin
	byWorker perworker.Values[multiplexer]
	closed   atomic.Bool
}

// of returns a worker's multiplexer.
func (p *http2Pool) of(worker int) *multiplexer {
	m := p.byWorker.Of(worker)
	m.prepare.Do(func() { m.pool, m.first, m.freed = p, make(chan struct{}, 1), make(chan struct{}, 1) })
	return m
}

// close also aborts the requests in flight. It is called only after their calls have been cancelled.
func (p *http2Pool) close() {
	p.closed.Store(true)
	for _, m := range p.byWorker.All() {
		m.close()
	}
}

// multiplexer holds HTTP/2 connections to one origin. It opens another only when all are at their stream limit.
type multiplexer struct {
	prepare sync.Once
	pool    *http2Pool

	// A call that finds no free stream joins a queue, whose first call waits for a stream or opens a connection.
	queued  atomic.Int32
	first   chan struct{} // a lock, held by the first call of the queue
	freed   chan struct{} // wakes that call when a stream or a connection ends
	waitSeq atomic.Uint64 // incremented before and after each wait for MaxConnections, so odd during one

	mu      sync.Mutex
	conns   []*h2.Conn
	current int // the index of the connection that last had a free stream
	// maxStreams is the lowest limit on streams that the connections were last seen to have, or zero. A new connection
	// starts with it, since the server would refuse the streams over its limit.
	maxStreams int
}

// reserve returns a stream and its connection. If last is set, the connection takes no stream after that one. Calls
// that wait for MaxConnections are served in order of arrival.
func (m *multiplexer) reserve(ctx context.Context, last bool, t *Stats) (c *h2.Conn, s *h2.Stream, err error) {
	if m.pool.dialer.MaxConnections == 0 || m.queued.Load() == 0 {
		c, s = m.tryReserve(last)
	}
	if s == nil {
		return m.reserveInTurn(ctx, last, t)
	}
	if err := sdk.Ready(ctx); err != nil {
		s.Release()
		return nil, nil, err
	}
	return c, s, nil
}

func (m *multiplexer) reserveInTurn(ctx context.Context, last bool, t *Stats) (c *h2.Conn, s *h2.Stream, err error) {
	m.queued.Add(1)
	defer m.queued.Add(-1)
	began, stalls := time.Now(), m.waitSeq.Load()
	select {
	case m.first <- struct{}{}:
		defer func() { <-m.first }()
		c, s, err = m.awaitStream(ctx, last)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if stalls%2 == 1 || stalls != m.waitSeq.Load() {
		sdk.Queued(ctx, time.Since(began))
	}
	err = errors.Join(sdk.Ready(ctx), err)
	switch {
	case err == nil && s == nil:
		return m.open(ctx, last, t)
	case err != nil && s != nil:
		s.Release()
		return nil, nil, err
	}
	return c, s, err
}

// awaitStream reserves a stream on an existing connection, or returns nil once a new connection may be opened.
func (m *multiplexer) awaitStream(ctx context.Context, last bool) (*h2.Conn, *h2.Stream, error) {
	for ctx.Err() == nil {
		c, s := m.tryReserve(last)
		if s != nil || m.mayOpen() {
			return c, s, nil
		}
		m.waitSeq.Add(1)
		select {
		case <-m.freed:
		case <-ctx.Done():
		}
		m.waitSeq.Add(1)
	}
	return nil, nil, ctx.Err()
}

// tryReserve reserves a stream if any connection has one free.
func (m *multiplexer) tryReserve(last bool) (*h2.Conn, *h2.Stream) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range m.conns {
		index := (m.current + i) % len(m.conns)
		c := m.conns[index]
		if s := c.Reserve(); s != nil {
			if last {
				c.Drain()
			}
			m.current = index
			return c, s
		}
	}
	return nil, nil
}

// mayOpen reports whether MaxConnections allows another connection. It first notes the connections' limit on streams,
// and forgets those that have closed.
func (m *multiplexer) mayOpen() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, c := range m.conns {
		if limit := max(c.MaxStreams(), 1); i == 0 || limit < m.maxStreams {
			m.maxStreams = limit
		}
	}
	m.conns = slices.DeleteFunc(m.conns, (*h2.Conn).Closed)
	return m.pool.dialer.MaxConnections == 0 || len(m.conns) < m.pool.dialer.MaxConnections
}

// http2Socket reads and writes through any TLS, and closes without it.
type http2Socket struct {
	io.ReadWriter
	io.Closer
}

func (m *multiplexer) open(ctx context.Context, last bool, t *Stats) (*h2.Conn, *h2.Stream, error) {
	dialed, err := m.pool.dialer.dial(ctx, m.pool.origin, t)
	if err != nil {
		return nil, nil, err
	}
	options := h2.Options{MaxHeaderBytes: maxHeaderBytes, IdleTimeout: m.pool.dialer.IdleTimeout}
	if m.pool.dialer.MaxConnections > 0 {
		options.Changed = m.signal
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pool.closed.Load() {
		dialed.Close()
	}
	options.MaxStreams = m.maxStreams
	c, s := h2.NewConn(http2Socket{dialed.stream, &dialed}, options)
	if last {
		c.Drain()
	}
	m.conns = append(m.conns, c)
	return c, s, nil
}

func (m *multiplexer) signal() {
	select {
	case m.freed <- struct{}{}:
	default:
	}
}

func (m *multiplexer) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.conns {
		c.Close()
	}
	m.conns = nil
}
