package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/sse"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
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

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

// callState is the state of one call, across its redirects.
type callState struct {
	runID       string
	traceParent sdk.TraceParent // zero unless the simulation has a tracing block
	baggage     string

	tracing         bool
	redirected      bool
	readOptions     transport.ReadOptions
	stats           transport.Stats
	jar             *jar              // nil until the client has been given a cookie
	receivedCookies map[string]string // the cookies that the call's responses have set; nil unless result.cookies is read

	// These are the last request and its response. They are large, so they are filled in place.
	req  preparedRequest
	resp transport.Response
}

func (c *Client) request(ctx context.Context, a arguments, emit func(event) error) (r result, err error) {
	if sdk.Streaming(ctx) {
		return c.requestStream(ctx, a, emit)
	}
	var s callState
	c.initCallState(ctx, &s)
	err = c.fetch(ctx, &a, &s)
	r.fillStats(ctx, &s)
	if err == nil {
		err = r.fill(ctx, &s)
	}
	s.describeAttempt(ctx, r.Body)
	return r, err
}

// fetch sends the action's request and follows its redirects.
func (c *Client) fetch(ctx context.Context, a *arguments, s *callState) (err error) {
	if err = c.prepareFirst(ctx, a, s); err != nil {
		return err
	}
	err = c.exchange(ctx, a, s)
	for redirects := 0; err == nil && s.resp.Location != ""; redirects++ {
		s.redirected = true
		err = c.followRedirect(ctx, a, s, redirects)
	}
	return err
}

func (c *Client) initCallState(ctx context.Context, s *callState) {
	s.runID, s.tracing = sdk.RunID(ctx), sdk.Tracing(ctx)
	s.traceParent, s.baggage = sdk.TraceContext(ctx)
	s.readOptions = transport.ReadOptions{
		Headers:          sdk.Wants(ctx, "headers"),
		Body:             sdk.Wants(ctx, "body") || sdk.Wants(ctx, "json"),
		MaxBodyBytes:     c.maxReplyBytes,
		FollowRedirects:  c.followRedirects,
		ExcerptOfSuccess: sdk.Wants(ctx, ""),
	}
	if s.tracing {
		s.readOptions.Headers, s.readOptions.SampleBytes = true, traceSampleBytes
	}
	if sdk.Wants(ctx, "cookies") {
		s.receivedCookies = map[string]string{}
	}
	s.jar, _ = sdk.Held[*jar](ctx)
}

// withBaggage is a request that was built under a tracing block. An apply can add or remove that block, and a value of
// another type replaces the one that sdk.Reuse has cached.
type withBaggage *preparedRequest

// prepareFirst sets s.req to the action's own request. That is cached if it is constant, has no cookies and is not
// shown by `simload try`.
func (c *Client) prepareFirst(ctx context.Context, a *arguments, s *callState) error {
	switch {
	case s.jar != nil || s.tracing || !sdk.Constant(ctx):
		return c.buildFirst(a, s)
	case s.traceParent.IsZero():
		return reuseFirst[*preparedRequest](ctx, c, a, s)
	}
	return reuseFirst[withBaggage](ctx, c, a, s)
}

func reuseFirst[T ~*preparedRequest](ctx context.Context, c *Client, a *arguments, s *callState) error {
	cached, err := sdk.Reuse(ctx, func() (T, error) {
		err := c.buildFirst(a, s)
		return new(s.req), err
	})
	s.req = *cached
	return err
}

func (c *Client) buildFirst(a *arguments, s *callState) error {
	to, err := c.base.requestURL(a)
	if err != nil {
		return err
	}
	s.req.hop = hop{parsedURL: to, method: string(a.Method)}
	if err := c.checkAllowed(to.Origin, "url"); err != nil {
		s.req.url = to.String() // for its sample
		return err
	}
	return c.buildRequest(&s.req, a, s)
}

// exchange sends s.req, and reads its response into s.resp.
func (c *Client) exchange(ctx context.Context, a *arguments, s *callState) error {
	req := &s.req
	if !req.hasTraceParent {
		req.request.TraceParent = s.traceParent
	}
	pool, err := c.pool(ctx, req.Origin)
	if err != nil {
		return err
	}
	if s.tracing {
		maskRecodedFields(ctx, a.Form, fieldList(req.request.Fields).value("Content-Type"))
		sdk.Trace(ctx, describeRequest(a, req))
	}
	resendsBefore := s.stats.ResendWait
	err = pool.Exchange(ctx, &req.request, &s.readOptions, &s.stats, &s.resp)
	if s.tracing && s.stats.ResendWait > resendsBefore {
		sdk.Trace(ctx, "> (sent again, as the idle connection had closed)\n")
	}
	if err == nil && !s.resp.Streamed {
		s.handleResponse(ctx, &s.resp)
	}
	return err
}

// handleResponse stores a response's cookies, and adds the response to the trace.
func (s *callState) handleResponse(ctx context.Context, resp *transport.Response) {
	if resp.Cookies != nil {
		s.storeCookies(ctx, &s.req, resp.Cookies)
	}
	if s.tracing {
		sdk.Trace(ctx, describeResponse(resp))
	}
}

// fillStats sets the counters, and the timings that are reported even if the call fails. After a redirect that includes
// first_byte, from which the engine can tell that a request was sent.
func (r *result) fillStats(ctx context.Context, s *callState) {
	r.Connect, r.TLS, r.Resend = s.stats.Connect, s.stats.TLS, s.stats.ResendWait
	r.BytesSent, r.BytesReceived = s.stats.Sent, s.stats.Received
	if s.redirected && ctx.Err() == nil {
		r.FirstByte = s.stats.FirstByte
	}
}

// fillHead sets the parts of r that the configuration reads, except for the body.
func (r *result) fillHead(ctx context.Context, s *callState, resp *transport.Response) {
	r.Status, r.FirstByte = resp.Status, s.stats.FirstByte
	if s.readOptions.Headers {
		r.Headers = joinHeaders(resp.Headers)
	}
	if s.receivedCookies != nil {
		r.Cookies = s.resultCookies(&s.req)
	}
	if sdk.Wants(ctx, "url") {
		r.URL = s.req.url
	}
}

// fill sets the parts of r that the configuration reads, and returns an sdk.Reject error for a status of 400 or above.
func (r *result) fill(ctx context.Context, s *callState) (err error) {
	r.fillHead(ctx, s, &s.resp)
	if s.readOptions.Body {
		if r.Body, err = bodyText(ctx, &s.resp, s.readOptions.MaxBodyBytes); err != nil {
			return err
		}
		r.JSON = sdk.JSON(r.Body)
	}
	if r.Status >= http.StatusBadRequest {
		return httptext.Rejection(r.Status)
	}
	return nil
}

// bodyText decompresses the body and converts it to UTF-8. To bound memory, only a few calls decompress at a time.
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
	joined := make(map[string]string, len(fields))
	for _, f := range fields {
		if earlier, repeated := joined[f.Name]; repeated {
			f.Value = earlier + ", " + f.Value
		}
		joined[f.Name] = f.Value
	}
	return joined
}

const maxRedirects = 10

var (
	errRedirects = exchange.Errorf("too_many_redirects",
		"the target redirected more than %d times; set follow_redirects = false to see the first", maxRedirects)
	errBadLocation = exchange.Errorf("bad_response",
		"the target redirected to something other than an HTTP URL, or to one with a password in it")
	errStopped = exchange.Errorf("generator_stopped", "a redirect was not followed, as simload was stopping or had "+
		"lost its heartbeat; if it was not stopped, give it more CPU")
)

// followRedirect follows s.resp, and replaces it and s.req. earlier counts the redirects that the call has followed.
func (c *Client) followRedirect(ctx context.Context, a *arguments, s *callState, earlier int) error {
	if earlier == maxRedirects {
		return errRedirects
	}
	h, err := s.req.next(s.resp.Status, s.resp.Location)
	if err != nil {
		return err
	}
	if err = c.checkAllowed(h.Origin, "a redirect"); err != nil {
		return err
	}
	next := preparedRequest{hop: h}
	if err = c.buildRequest(&next, a, s); err != nil {
		return err
	}
	err = sdk.Ready(ctx)
	if err == nil {
		s.req, s.resp = next, transport.Response{}
		s.stats.Excerpt.Release()
		err = c.exchange(ctx, a, s)
	}
	if errors.Is(err, sdk.ErrNotSent) {
		// ErrNotSent would be wrong, because the call's first request was sent.
		err = errStopped
	}
	return err
}

// next returns the hop that a browser would make for a redirect.
func (h hop) next(status int, location string) (hop, error) {
	to, err := h.resolve(location)
	if err != nil {
		return h, errBadLocation
	}
	h.crossOrigin = h.crossOrigin || !to.Same(h.Origin)
	h.parsedURL = parsedURL{to.Origin, httptext.RequestTarget(to.target)}
	moved := status == http.StatusMovedPermanently || status == http.StatusFound
	seeOther := status == http.StatusSeeOther && h.method != http.MethodGet && h.method != http.MethodHead
	if seeOther || moved && h.method == http.MethodPost {
		h.method, h.dropBody = http.MethodGet, true
	}
	return h, nil
}

func describesBody(name string) bool { return strings.HasPrefix(name, "content-") }

// mayBeCredential reports whether a header must not be sent to another origin. That holds for every header that is not
// known to be harmless, since an API key can have any name.
func mayBeCredential(name string) bool {
	switch name {
	case "host", "user-agent", "x-simload-run", "connection", "cache-control", "range",
		"accept", "accept-encoding", "accept-language", "content-type", "content-encoding", "content-language":
		return false
	}
	return true
}

const eventStream = "text/event-stream"

type event struct {
	Event string   `sim:"event" doc:"The event's type, which is \"message\" unless it names another."`
	ID    string   `sim:"id" doc:"The last id that the stream has named."`
	Data  string   `sim:"data" doc:"The event's data lines, joined with line feeds."`
	JSON  sdk.JSON `sim:"json" doc:"The data as JSON, or null if it is not JSON."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

// requestStream is request for an action with on_message, which reads server-sent events. It is a separate function
// because its closure moves the call's state to the heap.
func (c *Client) requestStream(ctx context.Context, a arguments, emit func(event) error) (r result, err error) {
	var s callState
	var streamErr error
	c.initCallState(ctx, &s)
	defer func() { s.describeAttempt(ctx, r.Body) }()
	s.readOptions.Stream = func(head transport.Response, body transport.StreamedBody) {
		s.handleResponse(ctx, &head)
		r.fillHead(ctx, &s, &head)
		streamErr = validateStream(&head)
		if streamErr == nil {
			r.FirstMessage, streamErr = c.emitEvents(ctx, body, func(e event) error {
				bytes := body.Bytes()
				bytes.Add(s.stats.Bytes) // those of earlier redirects
				e.BytesSent, e.BytesReceived = bytes.Sent, bytes.Received
				return emit(e)
			})
		}
	}
	err = c.fetch(ctx, &a, &s)
	r.fillStats(ctx, &s)
	if s.resp.Streamed {
		return r, streamErr
	}
	if err == nil {
		err = r.fill(ctx, &s)
	}
	if err == nil {
		// A redirect that is not followed is not a stream either, so reject it.
		err = httptext.Rejection(r.Status)
	}
	return r, err
}

func validateStream(head *transport.Response) error {
	media, _, _ := strings.Cut(joinHeaders(head.Headers)["content-type"], ";")
	media = strings.TrimSpace(media)
	if !strings.EqualFold(media, eventStream) {
		return exchange.Errorf("not_event_stream", "the target answered %d %s with the Content-Type %q, and on_message "+
			"needs %s", head.Status, http.StatusText(head.Status), media, eventStream)
	}
	if head.Encoding != "" && !strings.EqualFold(head.Encoding, "identity") {
		return exchange.Errorf("bad_response",
			"the event stream is compressed; on_message needs it plain, as Accept-Encoding asks by default")
	}
	return nil
}

// emitEvents emits each event until the stream ends. It returns the time from the call's start to the first event.
func (c *Client) emitEvents(ctx context.Context, body io.Reader,
	emit func(event) error) (first time.Duration, err error) {
	events, traced := sse.NewReader(body, c.maxReplyBytes), sdk.Tracing(ctx)
	for i := 0; err == nil; i++ {
		var e sse.Event
		if e, err = events.Next(); err != nil {
			break
		}
		if i == 0 {
			first = sdk.Elapsed(ctx)
		}
		if traced {
			exchange.TraceMessage(ctx, i, e.Type, e.Data)
		}
		err = emit(event{Event: e.Type, ID: e.ID, Data: e.Data, JSON: sdk.JSON(e.Data)})
	}
	switch {
	case errors.Is(err, io.EOF):
		return first, nil
	case errors.Is(err, sse.ErrTooLarge):
		return first, exchange.Errorf("reply_too_large", "%w of %d bytes; raise max_reply_bytes", err, c.maxReplyBytes)
	}
	return first, err
}
