package client

import (
	"context"
	"net/http"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
)

type result struct {
	Status  int               `sim:"status" doc:"The status code."`
	Headers map[string]string `sim:"headers" doc:"By lower-case name. Repeated headers are joined with a comma."`
	Cookies map[string]string `sim:"cookies" doc:"The client's cookies for the URL that answered, and any others that this request was given."`
	URL     string            `sim:"url" doc:"The URL that answered."`
	Body    string            `sim:"body" doc:"The body as text, decoded by its charset; empty for an event stream."`
	JSON    sdk.JSON          `sim:"json" doc:"The body as JSON, or null if it is not JSON."`

	Connect      time.Duration `sim:"connect,timing" doc:"Resolving the name, connecting and a proxy's tunnel, if a connection was opened."`
	TLS          time.Duration `sim:"tls,timing" doc:"The TLS handshake, if there was one."`
	FirstByte    time.Duration `sim:"first_byte,timing" doc:"From the start of the service time to the start of the last response."`
	FirstMessage time.Duration `sim:"first_message,timing" doc:"With on_message, from the start of the service time to the first event."`
	Resend       time.Duration `sim:"resend,timing" doc:"The wait on an idle connection that closed, if the request was then sent again."`
}

// callState is the state of one call, across its redirects.
type callState struct {
	runID      string
	tracing    bool
	redirected bool
	read       transport.ReadOptions
	timings    transport.Timings
	// jar is nil until the client has been given a cookie.
	jar *jar
	// received holds the cookies that the call's responses have set. It is nil unless result.cookies is read.
	received map[string]string
}

func (c *Client) request(ctx context.Context, a arguments, emit func(event) error) (r result, err error) {
	if sdk.Streaming(ctx) {
		return c.requestStream(ctx, a, emit)
	}
	var m preparedRequest
	s := c.newCallState(ctx)
	resp, err := c.fetch(ctx, &a, &m, &s)
	r.fillTimings(ctx, &s)
	if err == nil {
		err = r.fill(ctx, &m, &s, &resp)
	}
	return r, err
}

// fetch sends the action's request and follows its redirects. It leaves the last request in m.
func (c *Client) fetch(ctx context.Context, a *arguments, m *preparedRequest, s *callState) (resp transport.Response, err error) {
	if *m, err = c.firstRequest(ctx, a, s); err != nil {
		return resp, err
	}
	resp, err = c.exchange(ctx, a, m, s)
	for redirects := 0; err == nil && resp.Location != ""; redirects++ {
		s.redirected = true
		resp, err = c.followRedirect(ctx, a, m, s, &resp, redirects)
	}
	return resp, err
}

func (c *Client) newCallState(ctx context.Context) callState {
	s := callState{runID: sdk.RunID(ctx), tracing: sdk.Tracing(ctx), read: transport.ReadOptions{
		Headers:         sdk.Wants(ctx, "headers"),
		Body:            sdk.Wants(ctx, "body") || sdk.Wants(ctx, "json"),
		MaxBodyBytes:    c.maxReplyBytes,
		FollowRedirects: c.follow,
	}}
	if s.tracing {
		s.read.Headers, s.read.SampleBytes = true, traceSampleBytes
	}
	if sdk.Wants(ctx, "cookies") {
		s.received = map[string]string{}
	}
	s.jar, _ = sdk.Held[*jar](ctx)
	return s
}

// firstRequest builds the action's own request. It is cached, unless it has cookies or is traced.
func (c *Client) firstRequest(ctx context.Context, a *arguments, s *callState) (preparedRequest, error) {
	build := func() (preparedRequest, error) {
		to, err := c.base.requestURL(a)
		if err == nil {
			err = c.checkAllowed(to.Origin, "url")
		}
		if err != nil {
			return preparedRequest{}, err
		}
		return c.build(a, hop{parsedURL: to, method: string(a.Method)}, s)
	}
	if s.jar != nil || s.tracing {
		return build()
	}
	return sdk.Reuse(ctx, build)
}

func (c *Client) exchange(ctx context.Context, a *arguments, m *preparedRequest, s *callState) (transport.Response, error) {
	pool, err := c.pool(ctx, m.Origin)
	if err != nil {
		return transport.Response{}, err
	}
	if s.tracing {
		maskRecodedFields(ctx, a.Form, fieldList(m.request.Fields).value("Content-Type"))
		sdk.Trace(ctx, describeRequest(a, m))
	}
	resendsBefore := s.timings.Resend
	resp, err := pool.Exchange(ctx, &m.request, s.read, &s.timings)
	if s.tracing && s.timings.Resend > resendsBefore {
		sdk.Trace(ctx, "> (sent again, as the idle connection had closed)\n")
	}
	if err == nil && !resp.Streamed {
		s.handleResponse(ctx, m, &resp)
	}
	return resp, err
}

// handleResponse stores a response's cookies, and adds the response to the trace.
func (s *callState) handleResponse(ctx context.Context, m *preparedRequest, resp *transport.Response) {
	if resp.Cookies != nil {
		s.storeCookies(ctx, m, resp.Cookies)
	}
	if s.tracing {
		sdk.Trace(ctx, describeResponse(resp))
	}
}

// fillTimings sets the timings that a failed call reports too. If a redirect was refused, first_byte tells simload that
// the first request was sent.
func (r *result) fillTimings(ctx context.Context, s *callState) {
	r.Connect, r.TLS, r.Resend = s.timings.Connect, s.timings.TLS, s.timings.Resend
	if s.redirected && ctx.Err() == nil {
		r.FirstByte = s.timings.FirstByte
	}
}

// fillHead sets the parts of r that are read, except for the body.
func (r *result) fillHead(ctx context.Context, m *preparedRequest, s *callState, resp *transport.Response) {
	r.Status, r.FirstByte = resp.Status, s.timings.FirstByte
	if s.read.Headers {
		r.Headers = joinHeaders(resp.Headers)
	}
	if s.received != nil {
		r.Cookies = s.resultCookies(m)
	}
	if sdk.Wants(ctx, "url") {
		r.URL = m.String()
	}
}

// fill sets the parts of r that are read, and returns a rejection for a status of 400 or above.
func (r *result) fill(ctx context.Context, m *preparedRequest, s *callState, resp *transport.Response) (err error) {
	r.fillHead(ctx, m, s, resp)
	if s.read.Body {
		if r.Body, err = bodyText(ctx, resp, s.read.MaxBodyBytes); err != nil {
			return err
		}
		r.JSON = sdk.JSON(r.Body)
	}
	if r.Status >= http.StatusBadRequest {
		return httptext.Rejection(r.Status)
	}
	return nil
}

// bodyText waits for memory if the body is compressed, decompresses it, and converts it to UTF-8.
func bodyText(ctx context.Context, resp *transport.Response, limit int) (string, error) {
	if resp.Compressed() {
		if err := sdk.AwaitMemory(ctx); err != nil {
			return "", err
		}
	}
	body, err := resp.Decode(limit)
	if err != nil {
		return "", err
	}
	return decodeText(body, resp.ContentType), nil
}

func joinHeaders(fields []transport.Field) map[string]string {
	all := make(map[string]string, len(fields))
	for _, f := range fields {
		if earlier, repeated := all[f.Name]; repeated {
			f.Value = earlier + ", " + f.Value
		}
		all[f.Name] = f.Value
	}
	return all
}
