// Package client turns the arguments of http_request into a request, has it
// exchanged with the target, and turns the response into a result.
package client

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/release"
)

// Provider declares the http provider.
func Provider() *sdk.Provider[*Client] { return declare(net.DefaultResolver) }

func declare(r network.Resolver) *sdk.Provider[*Client] {
	p := sdk.New("http", release.Version, func(_ context.Context, s settings) (*Client, error) { return configure(&s, r) })
	sdk.Stream(p, "request", (*Client).request)
	return p
}

// Client sends requests under one set of settings.
type Client struct {
	base              place
	allowed           allowlist
	headers           headers
	keepAlive, follow bool
	maxReplyBytes     int
	dialer            *transport.Dialer

	// With shared connections, home is base_url's pool among the shared ones.
	shared *transport.Pools
	home   *transport.Pool

	mu      sync.Mutex
	private map[*tenant]*transport.Pools
}

func configure(s *settings, r network.Resolver) (c *Client, err error) {
	d := &transport.Dialer{Names: network.NewNames(r, 0), HTTP2: s.HTTP2, MaxConnections: int(s.MaxConnections), IdleTimeout: s.IdleTimeout}
	if d.TLS, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	if d.Proxy, d.ProxyAuthorization, err = s.Proxy.parse(); err != nil {
		return nil, err
	}
	c = &Client{
		allowed: newAllowlist(s.AllowedHosts), headers: s.Headers, keepAlive: s.KeepAlive, follow: s.FollowRedirects,
		maxReplyBytes: int(s.MaxReplyBytes), dialer: d, private: map[*tenant]*transport.Pools{},
	}
	if s.BaseURL != "" {
		if c.base, err = parseBase(string(s.BaseURL)); err != nil {
			return nil, err
		}
	}
	if s.Connections != perClient {
		c.shared = transport.NewPools(d)
		c.home = c.shared.For(c.base.Origin)
	}
	return c, nil
}

// admit refuses an origin that may not be contacted. Lead says what led there.
func (c *Client) admit(o transport.Origin, lead string) error {
	if o.Address == c.base.Address || c.allowed.has(o.Address) {
		return nil
	}
	err := fmt.Errorf("%s leads to %s, which is not in the provider's allowed_hosts", lead, o.Address)
	return sdk.Kind(err, "host_not_allowed")
}

// pool returns the connections that the calling client uses for an origin.
func (c *Client) pool(ctx context.Context, o transport.Origin) (*transport.Pool, error) {
	if c.shared != nil && o.Same(c.base.Origin) {
		return c.home, nil
	}
	if c.shared != nil {
		return c.shared.For(o), nil
	}
	t, err := sdk.PerClient(ctx, func(context.Context) (*tenant, error) { return new(tenant), nil })
	if err != nil {
		return nil, sdk.ErrNotSent
	}
	pools := t.poolsOf(c)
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
	private := c.private
	c.private = nil
	c.mu.Unlock()
	for _, pools := range private {
		pools.Close()
	}
	return nil
}
