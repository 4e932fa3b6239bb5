// Package client turns the arguments of http_request into a request, has it
// exchanged with the target, and turns the response into a result.
package client

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/http1"
)

const version = "1.0.0"

// Provider declares the http provider.
func Provider() *sdk.Provider[*Client] {
	p := sdk.New("http", version, configure)
	sdk.Action(p, "request", (*Client).request)
	return p
}

// Client sends requests under one set of settings.
type Client struct {
	base      base
	headers   headers
	keepAlive bool
	pool      *http1.Pool
}

func configure(_ context.Context, s settings) (*Client, error) {
	b, err := parseBase(string(s.BaseURL))
	if err != nil {
		return nil, err
	}
	pool := http1.NewPool(b.address, b.tlsConfig(), int(s.MaxConnections))
	return &Client{base: b, headers: s.Headers, keepAlive: s.KeepAlive, pool: pool}, nil
}

// Close closes the connections that were kept alive.
func (c *Client) Close() error { return c.pool.Close() }

type result struct {
	Status  int               `sim:"status" doc:"The status code."`
	Headers map[string]string `sim:"headers" doc:"By lower-case name. Repeated headers are joined with a comma."`
	Cookies map[string]string `sim:"cookies" doc:"The client's cookies for the URL that answered, and any others that this request set."`
	URL     string            `sim:"url" doc:"The URL that answered."`
	Body    string            `sim:"body" doc:"The body as text."`
	JSON    sdk.JSON          `sim:"json" doc:"The body as JSON, or null if it is not JSON."`

	Connect   time.Duration `sim:"connect,timing"`
	TLS       time.Duration `sim:"tls,timing"`
	FirstByte time.Duration `sim:"first_byte,timing"`
}

func (c *Client) request(ctx context.Context, a arguments) (result, error) {
	req, err := sdk.Reuse(ctx, func() (message, error) { return c.compose(&a, sdk.RunID(ctx)) })
	if err != nil {
		return result{}, err
	}
	resp, err := c.pool.Exchange(ctx, req.Request, http1.Keep{
		Headers: sdk.Wants(ctx, "headers"),
		Body:    sdk.Wants(ctx, "body") || sdk.Wants(ctx, "json"),
	})
	if err != nil {
		return result{}, err
	}
	r := result{
		Status: resp.Status, Headers: resp.Headers, Body: resp.Body,
		JSON: sdk.JSON(strings.TrimPrefix(resp.Body, "\uFEFF")),
	}
	if sdk.Wants(ctx, "url") {
		r.URL = c.base.origin + req.target
	}
	if r.Status >= http.StatusBadRequest {
		return r, rejection(r.Status)
	}
	return r, nil
}

// rejection quotes neither the URL nor the response, which may hold secrets.
func rejection(status int) error {
	code := strconv.Itoa(status)
	message := "the target answered " + code + " " + http.StatusText(status)
	return refusal{sdk.Reject("status_" + code), strings.TrimSpace(message)}
}

type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }
