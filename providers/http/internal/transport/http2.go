package transport

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
)

// maxAttempts bounds how often a request is sent, when each time the server has certainly not processed it.
const maxAttempts = 5

// exchange sends a request and reads its response. It tries again if the server has certainly not processed it.
func (m *multiplexer) exchange(ctx context.Context, req *Request, opts ReadOptions, t *Timings) (Response, error) {
	for attempt := 1; ; attempt++ {
		c, err := m.reserve(ctx, t)
		if err != nil {
			return Response{}, err
		}
		var written atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
		answer, err := c.RoundTrip(req.forHTTP2(m.origin).WithContext(traced))
		if err == nil {
			t.FirstByte = sdk.Elapsed(ctx)
			c.resumed.Store(nil)
			resp, err := m.receive(ctx, answer, opts)
			answer.Body.Close()
			c.markUsed()
			return resp, classifyHTTP2(err, m.origin.Address)
		}
		c.markUsed()
		if ctx.Err() == nil && attempt < maxAttempts && (!written.Load() || isUnprocessed(err)) {
			continue
		}
		if closed, idle := c.asIdleClose(err); idle {
			return Response{}, closed
		}
		return Response{}, classifyHTTP2(err, m.origin.Address)
	}
}

// isUnprocessed reports whether the server has said that it did not process the request, as it routinely does when it
// retires a connection (RFC 9113, 8.7).
func isUnprocessed(err error) bool {
	if reset, ok := errors.AsType[http2.StreamError](err); ok {
		return reset.Code == http2.ErrCodeRefusedStream
	}
	// net/http does not export this error, which is for streams that began after the last one that a GOAWAY accepts.
	return strings.Contains(err.Error(), "received Server's graceful shutdown GOAWAY")
}

func (r *Request) forHTTP2(o Origin) *http.Request {
	out := &http.Request{Method: r.Method, Host: o.Host, Header: make(http.Header, len(r.Fields))}
	for _, f := range r.Fields {
		if !strings.EqualFold(f.Name, "Host") {
			out.Header.Set(f.Name, f.Value)
		} else if f.Value != "" {
			out.Host = f.Value
		}
	}
	// net/http sends an opaque URL unchanged, whereas it would escape a path again.
	out.URL = &url.URL{Scheme: o.Scheme, Host: out.Host, Opaque: "//" + out.Host + r.Target}
	if r.Body != "" {
		out.Body, out.ContentLength = io.NopCloser(strings.NewReader(r.Body)), int64(len(r.Body))
	}
	return out
}

func (m *multiplexer) receive(ctx context.Context, from *http.Response, opts ReadOptions) (Response, error) {
	r := Response{
		Status: from.StatusCode, Cookies: from.Header["Set-Cookie"],
		Encoding: strings.Join(from.Header["Content-Encoding"], ","),
	}
	if types := from.Header["Content-Type"]; len(types) > 0 {
		r.ContentType = types[len(types)-1]
	}
	if opts.follows(r.Status) {
		r.Location = from.Header.Get("Location")
	}
	r.Streamed = opts.streams(&r)
	if r.Streamed {
		r.Headers = fieldsOf(from.Header)
		classifyErr := func(err error) error { return classifyHTTP2(err, m.origin.Address) }
		opts.Stream(r, &streamedBody{from: from.Body, classify: classifyErr})
		return r, nil
	}
	if err := r.consume(from.Body, untilClose, opts); err != nil {
		return Response{}, err
	}
	if r.Location == "" {
		sdk.StopClock(ctx)
	}
	if opts.Headers {
		r.Headers = fieldsOf(from.Header)
	}
	return r, nil
}

func fieldsOf(h http.Header) (fields []Field) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			fields = append(fields, Field{strings.ToLower(name), value})
		}
	}
	return fields
}

// classifyHTTP2 attaches an error kind to err. It drops net/http's message, which may quote the request or the server.
func classifyHTTP2(err error, address string) error {
	_, isNetwork := errors.AsType[*net.OpError](err)
	reset, wasReset := errors.AsType[http2.StreamError](err)
	switch {
	case err == nil || isNetwork || isTooLarge(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return classify(err, address)
	case strings.Contains(err.Error(), "response header list larger"):
		return classify(errHeadersTooLarge, address)
	case strings.Contains(err.Error(), "GOAWAY"):
		return classify(io.ErrUnexpectedEOF, address)
	case wasReset:
		return exchange.Errorf("stream_reset", "the HTTP/2 stream to %s was reset with %s", address, reset.Code)
	}
	return exchange.Errorf("http2", "the HTTP/2 exchange with %s broke down; check that it speaks HTTP/2, and that "+
		"headers are under %d KiB", address, maxHeaderBytes>>10)
}

// multiplexer holds the HTTP/2 connections to one origin. It opens another only when all are at their stream limit.
//
// http.Transport's own pool is not used, as it may send a request twice.
type multiplexer struct {
	dialer    *Dialer
	origin    Origin
	reserving chan struct{} // a lock, held by the one call that is reserving a stream
	freed     chan struct{} // wakes the reserving call when a stream or a connection ends
	waitSeq   atomic.Uint64 // incremented before and after each wait for MaxConnections, so odd during one

	mu     sync.Mutex
	conns  []*http2Conn
	closed bool
}

// http2Conn is an HTTP/2 connection. Its times are values of clock(), which counts from the start of the process.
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

// reserve returns a connection with a stream reserved. Calls are served in order of arrival.
func (m *multiplexer) reserve(ctx context.Context, t *Timings) (*http2Conn, error) {
	began, stalls := time.Now(), m.waitSeq.Load()
	var c *http2Conn
	var err error
	select {
	case m.reserving <- struct{}{}:
		defer func() { <-m.reserving }()
		c, err = m.awaitStream(ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if stalls%2 == 1 || stalls != m.waitSeq.Load() {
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

// awaitStream reserves a stream on an existing connection, or returns nil once a new connection may be opened.
func (m *multiplexer) awaitStream(ctx context.Context) (*http2Conn, error) {
	for ctx.Err() == nil {
		c, open := m.tryReserve()
		if limit := m.dialer.MaxConnections; c != nil || limit == 0 || open < limit {
			return c, nil
		}
		m.waitSeq.Add(1)
		select {
		case <-m.freed:
		case <-ctx.Done():
		}
		m.waitSeq.Add(1)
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
	withConn := context.WithValue(ctx, streamKey{}, dialed.stream)
	opened, err := http2Transport().NewClientConn(withConn, "http", m.origin.Address)
	if err != nil {
		dialed.Close()
		return nil, classifyHTTP2(err, m.origin.Address)
	}
	c := &http2Conn{ClientConn: opened}
	c.markUsed()
	c.SetStateHook(m.signal)
	// Reserve fails only if the connection has failed, and then the request reports the cause.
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
