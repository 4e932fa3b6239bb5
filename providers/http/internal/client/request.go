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

// visit is the state of one call, across its redirects.
type visit struct {
	run        string
	tracing    bool
	redirected bool
	keep       transport.Keep
	timings    transport.Timings
	// jar is nil until the client has been given a cookie.
	jar *jar
	// given holds the cookies that were set on the way, if result.cookies is read.
	given map[string]string
}

func (c *Client) request(ctx context.Context, a arguments, emit func(event) error) (r result, err error) {
	if sdk.Streaming(ctx) {
		return c.subscribe(ctx, a, emit)
	}
	var m message
	v := c.begin(ctx)
	resp, err := c.fetch(ctx, &a, &m, &v)
	r.fillTimings(ctx, &v)
	if err == nil {
		err = r.fill(ctx, &m, &v, &resp)
	}
	return r, err
}

// fetch sends the action's request and follows its redirects. It leaves the last request in m.
func (c *Client) fetch(ctx context.Context, a *arguments, m *message, v *visit) (resp transport.Response, err error) {
	if *m, err = c.first(ctx, a, v); err != nil {
		return resp, err
	}
	resp, err = c.exchange(ctx, a, m, v)
	for redirects := 0; err == nil && resp.Location != ""; redirects++ {
		v.redirected = true
		resp, err = c.redirect(ctx, a, m, v, &resp, redirects)
	}
	return resp, err
}

func (c *Client) begin(ctx context.Context) visit {
	v := visit{run: sdk.RunID(ctx), tracing: sdk.Tracing(ctx), keep: transport.Keep{
		Headers: sdk.Wants(ctx, "headers"),
		Body:    sdk.Wants(ctx, "body") || sdk.Wants(ctx, "json"),
		Limit:   c.maxReplyBytes,
		Follow:  c.follow,
	}}
	if v.tracing {
		v.keep.Headers, v.keep.Sample = true, sampleBytes
	}
	if sdk.Wants(ctx, "cookies") {
		v.given = map[string]string{}
	}
	v.jar, _ = sdk.Held[*jar](ctx)
	return v
}

// first composes the action's own request.
func (c *Client) first(ctx context.Context, a *arguments, v *visit) (message, error) {
	compose := func() (message, error) {
		to, err := c.base.locate(a)
		if err == nil {
			err = c.admit(to.Origin, "url")
		}
		if err != nil {
			return message{}, err
		}
		return c.compose(a, hop{place: to, method: string(a.Method)}, v)
	}
	if v.jar != nil || v.tracing {
		return compose()
	}
	return sdk.Reuse(ctx, compose)
}

func (c *Client) exchange(ctx context.Context, a *arguments, m *message, v *visit) (transport.Response, error) {
	pool, err := c.pool(ctx, m.Origin)
	if err != nil {
		return transport.Response{}, err
	}
	if v.tracing {
		maskRecodedFields(ctx, a.Form, fieldList(m.request.Fields).value("Content-Type"))
		sdk.Trace(ctx, describeRequest(a, m))
	}
	resendsBefore := v.timings.Resend
	resp, err := pool.Exchange(ctx, &m.request, v.keep, &v.timings)
	if v.tracing && v.timings.Resend > resendsBefore {
		sdk.Trace(ctx, "> (sent again, as the idle connection had closed)\n")
	}
	if err == nil && !resp.Heard {
		v.receive(ctx, m, &resp)
	}
	return resp, err
}

// receive stores a response's cookies, and describes it.
func (v *visit) receive(ctx context.Context, m *message, resp *transport.Response) {
	if resp.Cookies != nil {
		v.accept(ctx, m, resp.Cookies)
	}
	if v.tracing {
		sdk.Trace(ctx, describeResponse(resp))
	}
}

// fillTimings sets those that a failed call has too. Where a redirect was refused,
// first_byte tells simload that the first request was sent.
func (r *result) fillTimings(ctx context.Context, v *visit) {
	r.Connect, r.TLS, r.Resend = v.timings.Connect, v.timings.TLS, v.timings.Resend
	if v.redirected && ctx.Err() == nil {
		r.FirstByte = v.timings.FirstByte
	}
}

// fillHead sets the parts of r that are read, but for the body.
func (r *result) fillHead(ctx context.Context, m *message, v *visit, resp *transport.Response) {
	r.Status, r.FirstByte = resp.Status, v.timings.FirstByte
	if v.keep.Headers {
		r.Headers = joinHeaders(resp.Headers)
	}
	if v.given != nil {
		r.Cookies = v.cookies(m)
	}
	if sdk.Wants(ctx, "url") {
		r.URL = m.String()
	}
}

// fill sets the parts of r that are read, and judges the response.
func (r *result) fill(ctx context.Context, m *message, v *visit, resp *transport.Response) (err error) {
	r.fillHead(ctx, m, v, resp)
	if v.keep.Body {
		if r.Body, err = bodyText(ctx, resp, v.keep.Limit); err != nil {
			return err
		}
		r.JSON = sdk.JSON(r.Body)
	}
	if r.Status >= http.StatusBadRequest {
		return httptext.Rejection(r.Status)
	}
	return nil
}

// bodyText decompresses a body, once there is memory for that, and decodes its charset.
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
	return replyText(body, resp.ContentType), nil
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
