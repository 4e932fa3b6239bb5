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

// maxAttempts is how often a request is sent to a server that does not process it.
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

func fieldsOf(h http.Header) (all []Field) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			all = append(all, Field{strings.ToLower(name), value})
		}
	}
	return all
}

// classifyHTTP2 is classify for HTTP/2. It drops net/http's message, which may quote the request or the server.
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
		return sdk.Kind(fmt.Errorf("the HTTP/2 stream to %s was reset with %s", address, reset.Code), "stream_reset")
	}
	return sdk.Kind(
		fmt.Errorf("the HTTP/2 exchange with %s broke down; check that it speaks HTTP/2, and that headers are under %d KiB",
			address, maxHeaderBytes>>10), "http2")
}
