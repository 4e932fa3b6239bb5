package transport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/http/internal/h2"
	"github.com/simload/simload/providers/internal/exchange"
)

// maxAttempts bounds how often a request is sent, when each time the server has certainly not processed it.
const maxAttempts = 5

// exchange sends a request and reads its response. It tries again if the server has certainly not processed it.
func (m *multiplexer) exchange(ctx context.Context, req *Request, opts ReadOptions, t *Stats) (Response, error) {
	request := req.forHTTP2(m.pool.origin, opts)
	for attempt := 1; ; attempt++ {
		c, s, err := m.reserve(ctx, req.Close, t)
		if err != nil {
			return Response{}, err
		}
		resp, err := m.exchangeOn(ctx, s, &request, opts, t)
		if err == nil {
			return resp, nil
		}
		if _, unprocessed := errors.AsType[h2.UnprocessedError](err); unprocessed && attempt < maxAttempts {
			continue
		}
		if idleFor, waited := c.Resumed(); resp.Status == 0 && network.IsClosed(err) && isIdleClose(idleFor, waited) {
			return Response{}, idleCloseError(waited)
		}
		if errors.Is(err, h2.ErrBodyTooLarge) {
			err = bodyTooLargeError(opts.MaxBodyBytes)
		}
		return Response{}, classifyHTTP2(err, m.pool.origin.Address)
	}
}

func (r *Request) forHTTP2(o Origin, opts ReadOptions) h2.Request {
	var host string
	if i := slices.IndexFunc(r.Fields, func(f Field) bool { return strings.EqualFold(f.Name, "Host") }); i >= 0 {
		host = r.Fields[i].Value
	}
	if ascii, err := httpguts.PunycodeHostPort(host); err == nil {
		host = ascii
	}
	request := h2.Request{
		Method: r.Method, Scheme: o.Scheme, Authority: cmp.Or(host, o.Host), Path: r.Target, Fields: r.Fields,
		Body: r.Body, DiscardBody: !opts.Body && opts.SampleBytes == 0 && opts.Stream == nil,
		KeepOfFailure: compressedExcerptBytes, TraceParent: r.TraceParent.String(),
	}
	if opts.ExcerptOfSuccess {
		request.KeepOfSuccess = sdk.MaxReplyBytes
	}
	return request
}

// exchangeOn performs an exchange on s, and then releases s. The response has a status even with an error, if one came.
func (m *multiplexer) exchangeOn(ctx context.Context, s *h2.Stream, req *h2.Request, opts ReadOptions,
	t *Stats) (Response, error) {
	if sdk.CloseOnCancel(ctx, s) != nil {
		s.Close()
	}
	s.Send(req)
	resp, err := m.receive(ctx, s, opts, t)
	cancelErr := sdk.CloseOnCancel(ctx, nil)
	t.Add(s.End())
	// After a cancellation the SDK may still be closing the stream, so it must not be reused.
	if cancelErr == nil {
		s.Release()
	}
	return resp, err
}

func (m *multiplexer) receive(ctx context.Context, s *h2.Stream, opts ReadOptions, t *Stats) (Response, error) {
	status, fields, err := s.Head()
	if err != nil {
		return Response{}, err
	}
	t.FirstByte = sdk.Elapsed(ctx)
	r := Response{Status: status}
	r.extractFields(fields, opts, &t.Excerpt)
	t.Excerpt.begin(&r, &opts)
	r.Streamed = opts.streams(&r)
	if r.Streamed || opts.Headers {
		r.Headers = slices.Clone(fields)
	}
	if r.Streamed {
		classifyErr := func(err error) error { return classifyHTTP2(err, m.pool.origin.Address) }
		opts.Stream(r, &streamedBody{from: s, classify: classifyErr, bytes: s.Bytes})
		return r, nil
	}
	err = r.readHTTP2Body(s, &opts, &t.Excerpt)
	if err == nil && r.Location == "" {
		sdk.StopClock(ctx)
	}
	return r, err
}

func (r *Response) readHTTP2Body(s *h2.Stream, opts *ReadOptions, e *Excerpt) error {
	limit, strict := opts.bodyLimit(r)
	keep := limit
	if !strict {
		keep = max(limit, e.bodyLimit)
	}
	body, size, err := s.ReadAll(keep, strict)
	e.keep(body)
	if err == nil {
		r.Body, r.Size = string(body[:min(len(body), limit)]), size
	}
	return err
}

// extractFields copies into r the cookies, location, encoding and content type, and notes the request's id. Names must
// be in lower case.
func (r *Response) extractFields(fields []Field, opts ReadOptions, e *Excerpt) {
	for _, f := range fields {
		switch f.Name {
		case "set-cookie":
			r.Cookies = append(r.Cookies, f.Value)
		case "location":
			if r.Location == "" && opts.follows(r.Status) {
				r.Location = f.Value
			}
		case "content-encoding":
			r.Encoding = joinList(r.Encoding, f.Value)
		case "content-type":
			r.ContentType = f.Value
		default:
			e.RequestID.Offer(f.Name, f.Value)
		}
	}
}

// classifyHTTP2 attaches an error kind to the error of a stream.
func classifyHTTP2(err error, address string) error {
	if unprocessed, ok := errors.AsType[h2.UnprocessedError](err); ok {
		err = unprocessed.Cause
	}
	reset, wasReset := errors.AsType[h2.ResetError](err)
	switch {
	case wasReset:
		return exchange.Errorf("stream_reset", "the HTTP/2 stream to %s was reset with %s", address, reset.Code)
	case errors.Is(err, h2.ErrProtocol):
		return exchange.Errorf("http2", "the HTTP/2 exchange with %s broke down; check that it speaks HTTP/2, and that "+
			"headers are under %d KiB", address, maxHeaderBytes>>10)
	case errors.Is(err, h2.ErrRequestTooLarge):
		return exchange.Errorf("http2", "the request's headers are over the limit that %s has announced", address)
	case errors.Is(err, h2.ErrHeadersTooLarge):
		err = errHeadersTooLarge
	case errors.Is(err, h2.ErrBadLength):
		err = errBadLength
	case errors.Is(err, h2.ErrGoAway):
		err = io.ErrUnexpectedEOF
	}
	return classify(err, address)
}
