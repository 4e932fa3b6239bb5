// Package client implements the http provider. It turns the arguments of http_request into a request, sends it with
// package transport, follows redirects, and turns the response into a result.
package client

import (
	"context"
	"fmt"
	"maps"
	"net"
	"sync"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/roundrobin"
)

// Provider declares the http provider, with simload's version.
func Provider(version string) *sdk.Provider[*Client] {
	return newProvider(version, net.DefaultResolver)
}

func newProvider(version string, r roundrobin.Resolver) *sdk.Provider[*Client] {
	p := sdk.New("http", version, func(_ context.Context, s settings) (*Client, error) {
		return configure(&s, version, r)
	})
	sdk.Stream(p, "request", (*Client).request)
	return p
}

// Client sends requests under one set of settings.
type Client struct {
	base              parsedURL
	allowed           allowlist
	headers           httptext.Headers
	userAgent         string
	keepAlive, follow bool
	maxReplyBytes     int
	dialer            *transport.Dialer

	// These are set if clients share connections. basePool is the shared pool for base_url.
	shared   *transport.Pools
	basePool *transport.Pool

	mu        sync.Mutex
	perClient map[*clientPools]*transport.Pools // with connections = "per_client"; nil after Close
}

func configure(s *settings, version string, r roundrobin.Resolver) (c *Client, err error) {
	d := &transport.Dialer{
		TCP: roundrobin.New(r, 0), HTTP2: s.HTTP2, MaxConnections: int(s.MaxConnections), IdleTimeout: s.IdleTimeout,
	}
	if d.TLS, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	if d.Proxy, d.ProxyAuthorization, err = s.Proxy.parse(); err != nil {
		return nil, err
	}
	c = &Client{
		allowed: newAllowlist(s.AllowedHosts), headers: s.Headers, keepAlive: s.KeepAlive, follow: s.FollowRedirects,
		maxReplyBytes: int(s.MaxReplyBytes), userAgent: httptext.UserAgent(version),
		dialer: d, perClient: map[*clientPools]*transport.Pools{},
	}
	if s.BaseURL != "" {
		if c.base, err = parseBase(string(s.BaseURL)); err != nil {
			return nil, err
		}
	}
	if s.Connections != perClient {
		c.shared = transport.NewPools(d)
		c.basePool = c.shared.For(c.base.Origin)
	}
	return c, nil
}

// checkAllowed returns an error for an origin that may not be contacted. source names what pointed to the origin.
func (c *Client) checkAllowed(o transport.Origin, source string) error {
	if o.Address == c.base.Address || c.allowed.allows(o.Address) {
		return nil
	}
	err := fmt.Errorf("%s leads to %s, which is not in the provider's allowed_hosts", source, o.Address)
	return sdk.Kind(err, "host_not_allowed")
}

// pool returns the connections that the calling client uses for an origin.
func (c *Client) pool(ctx context.Context, o transport.Origin) (*transport.Pool, error) {
	if c.shared != nil && o.Same(c.base.Origin) {
		return c.basePool, nil
	}
	if c.shared != nil {
		return c.shared.For(o), nil
	}
	own, err := sdk.PerClient(ctx, func(context.Context) (*clientPools, error) { return new(clientPools), nil })
	if err != nil {
		return nil, sdk.ErrNotSent
	}
	pools := own.poolsFor(c)
	if pools == nil {
		return nil, sdk.ErrNotSent
	}
	return pools.For(o), nil
}

// Close closes the connections that were kept alive.
func (c *Client) Close() error {
	if c.shared != nil {
		c.shared.Close()
	}
	c.mu.Lock()
	owned := c.perClient
	c.perClient = nil
	c.mu.Unlock()
	for _, pools := range owned {
		pools.Close()
	}
	return nil
}

// clientPools holds the connections of one simulated client, with connections = "per_client". They are closed when that
// client ends, or when the settings that they were opened under are replaced.
type clientPools struct {
	mu    sync.Mutex
	pools map[*Client]*transport.Pools
	ended bool
}

// poolsFor returns the connections under c's settings. It returns nil if the simulated client has ended or c is closed.
func (p *clientPools) poolsFor(c *Client) *transport.Pools {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pools := p.pools[c]; pools != nil || p.ended {
		return pools
	}
	maps.DeleteFunc(p.pools, func(old *Client, _ *transport.Pools) bool { return old.isClosed() })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.perClient == nil {
		return nil
	}
	if p.pools == nil {
		p.pools = map[*Client]*transport.Pools{}
	}
	pools := transport.NewPools(c.dialer)
	p.pools[c], c.perClient[p] = pools, pools
	return pools
}

func (c *Client) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.perClient == nil
}

// Close is called by the SDK when the client ends.
func (p *clientPools) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, pools := range p.pools {
		c.mu.Lock()
		delete(c.perClient, p)
		c.mu.Unlock()
		pools.Close()
	}
	p.pools, p.ended = nil, true
	return nil
}
