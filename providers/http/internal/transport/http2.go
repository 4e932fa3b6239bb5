package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http2"

	"github.com/simload/simload/plugins/sdk"
)

// maxOffers is how often a request is offered to a server that does not take it up.
const maxOffers = 5

func (m *multiplexer) exchange(ctx context.Context, req *Request, keep Keep, t *Timings) (Response, error) {
	resp, err := m.offer(ctx, req, keep, t)
	closed, idle := errors.AsType[idleClose](err)
	if !idle {
		return resp, err
	}
	if !idempotent(req.Method) {
		return Response{}, closed.failure(m.origin.Address)
	}
	closed.count(t)
	resp, err = m.offer(ctx, req, keep, t)
	if _, again := errors.AsType[idleClose](err); again || errors.Is(err, sdk.ErrNotSent) {
		err = closed.failure(m.origin.Address)
	}
	return resp, err
}

// offer sends a request, and again for as long as the server has certainly not processed it.
func (m *multiplexer) offer(ctx context.Context, req *Request, keep Keep, t *Timings) (Response, error) {
	for offers := 1; ; offers++ {
		c, err := m.reserve(ctx, t)
		if err != nil {
			return Response{}, err
		}
		var written atomic.Bool
		watch := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
		answer, err := c.RoundTrip(req.forHTTP2(m.origin).WithContext(watch))
		if err == nil {
			t.FirstByte = sdk.Elapsed(ctx)
			c.woke.Store(nil)
			resp, err := m.receive(ctx, answer, keep)
			answer.Body.Close()
			c.noteUse()
			return resp, classifyHTTP2(err, m.origin.Address)
		}
		c.noteUse()
		if ctx.Err() == nil && offers < maxOffers && (!written.Load() || unprocessed(err)) {
			continue
		}
		if closed, idle := c.idleClose(err); idle {
			return Response{}, closed
		}
		return Response{}, classifyHTTP2(err, m.origin.Address)
	}
}

// unprocessed reports whether the server has said that it did nothing with the
// request, as it does routinely when it retires a connection (RFC 9113, 8.7).
func unprocessed(err error) bool {
	if reset, ok := errors.AsType[http2.StreamError](err); ok {
		return reset.Code == http2.ErrCodeRefusedStream
	}
	// net/http does not export this error, which is for streams beyond a GOAWAY's last.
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
	// An opaque URL is sent as it is, where a path would be escaped again.
	out.URL = &url.URL{Scheme: o.Scheme, Host: out.Host, Opaque: "//" + out.Host + r.Target}
	if r.Body != "" {
		out.Body, out.ContentLength = io.NopCloser(strings.NewReader(r.Body)), int64(len(r.Body))
	}
	return out
}

func (m *multiplexer) receive(ctx context.Context, from *http.Response, keep Keep) (Response, error) {
	r := Response{
		Status: from.StatusCode, Cookies: from.Header["Set-Cookie"],
		Encoding: strings.Join(from.Header["Content-Encoding"], ","),
	}
	if types := from.Header["Content-Type"]; len(types) > 0 {
		r.ContentType = types[len(types)-1]
	}
	if keep.follows(r.Status) {
		r.Location = from.Header.Get("Location")
	}
	if r.Heard = keep.listens(&r); r.Heard {
		r.Headers = fieldsOf(from.Header)
		keep.Listen(r, &liveBody{from: from.Body, classify: func(err error) error { return classifyHTTP2(err, m.origin.Address) }})
		return r, nil
	}
	if err := r.consume(from.Body, untilClose, keep); err != nil {
		return Response{}, err
	}
	if r.Location == "" {
		sdk.StopClock(ctx)
	}
	if keep.Headers {
		r.Headers = fieldsOf(from.Header)
	}
	return r, nil
}

func fieldsOf(h http.Header) (all []Field) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			all = append(all, Field{strings.ToLower(name), value})
		}
	}
	return all
}

// classifyHTTP2 drops net/http's own text, which may quote the request or the server.
func classifyHTTP2(err error, address string) error {
	_, network := errors.AsType[*net.OpError](err)
	reset, wasReset := errors.AsType[http2.StreamError](err)
	switch {
	case err == nil || network || isTooLarge(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return classify(err, address)
	case strings.Contains(err.Error(), "response header list larger"):
		return classify(errHeadersTooLarge, address)
	case strings.Contains(err.Error(), "GOAWAY"):
		return classify(io.ErrUnexpectedEOF, address)
	case wasReset:
		return sdk.Kind(fmt.Errorf("the HTTP/2 stream to %s was reset with %s", address, reset.Code), "stream_reset")
	}
	return sdk.Kind(fmt.Errorf("the HTTP/2 exchange with %s broke down; check that it speaks HTTP/2, and that headers are under %d KiB",
		address, maxHeaderBytes>>10), "http2")
}
