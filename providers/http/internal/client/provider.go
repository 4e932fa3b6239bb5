// Package client implements the http provider. It turns the arguments of http_request into a request, sends it with
// package transport, follows redirects, and turns the response into a result.
package client

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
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

// Client sends the requests of all simulated clients under one set of settings.
type Client struct {
	base                       parsedURL
	allowed                    allowlist
	headers                    httptext.Headers
	userAgent                  string
	keepAlive, followRedirects bool
	maxReplyBytes              int
	dialer                     *transport.Dialer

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
		allowed: newAllowlist(s.AllowedHosts), headers: s.Headers, keepAlive: s.KeepAlive, followRedirects: s.FollowRedirects,
		maxReplyBytes: int(s.MaxReplyBytes), userAgent: httptext.UserAgent(version),
		dialer: d, perClient: map[*clientPools]*transport.Pools{},
	}
	if s.BaseURL != "" {
		if c.base, err = parseBase(string(s.BaseURL)); err != nil {
			return nil, err
		}
	}
	if s.Connections != perClient {
		c.shared = transport.NewSharedPools(d)
		c.basePool = c.shared.For(c.base.Origin)
	}
	return c, nil
}

// checkAllowed returns an error for an origin that may not be contacted. source, such as "a redirect", is for its text.
func (c *Client) checkAllowed(o transport.Origin, source string) error {
	if o.Address == c.base.Address || c.allowed.allows(o.Address) {
		return nil
	}
	return exchange.Errorf("host_not_allowed", "%s leads to %s, which is not in the provider's allowed_hosts", source,
		o.Address)
}

// pool returns the connections that the calling simulated client uses for an origin.
func (c *Client) pool(ctx context.Context, o transport.Origin) (*transport.Pool, error) {
	if c.shared != nil && o.Same(c.base.Origin) {
		return c.basePool, nil
	}
	if c.shared != nil {
		return c.shared.For(o), nil
	}
	ofClient, err := sdk.PerClient(ctx, func(context.Context) (*clientPools, error) { return new(clientPools), nil })
	if err != nil {
		return nil, sdk.ErrNotSent
	}
	pools := ofClient.poolsFor(c)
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
	perClientPools := c.perClient
	c.perClient = nil
	c.mu.Unlock()
	for _, pools := range perClientPools {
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

// Close is called by the SDK when the simulated client ends.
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

type settings struct {
	BaseURL         baseURL             `sim:"base_url,target" doc:"What each action's path is added to. Required unless allowed_hosts is set."`
	AllowedHosts    []hostRule          `sim:"allowed_hosts,target" doc:"The only hosts that are contacted, as host, host:port or *.domain. The default is base_url's host and port."`
	Headers         httptext.Headers    `sim:"headers" doc:"Sent with every request, unless the action has a header of the same name."`
	Connections     connectionMode      `sim:"connections" default:"shared" doc:"Whether connections are shared, or per_client."`
	MaxConnections  connectionLimit     `sim:"max_connections" doc:"The most connections to one host, for an agent or with per_client for a client; further requests wait. No limit if unset."`
	KeepAlive       bool                `sim:"keep_alive" default:"true" doc:"Whether a connection carries more than one request."`
	IdleTimeout     time.Duration       `sim:"idle_timeout" doc:"A connection that has been idle for this long is not used again. No limit if unset, but for the server's Keep-Alive header."`
	HTTP2           bool                `sim:"http2" doc:"Whether to speak HTTP/2 in place of HTTP/1.1, without TLS too."`
	FollowRedirects bool                `sim:"follow_redirects" default:"true" doc:"Whether redirects are followed, at most 10 of them."`
	Proxy           proxyURL            `sim:"proxy,sensitive" doc:"An HTTP proxy's URL, which may hold a username and password."`
	MaxReplyBytes   exchange.ReplyLimit `sim:"max_reply_bytes" default:"10485760" doc:"The largest body that may be read, once decompressed, and the largest event of a stream."`
	TLS             *network.TLS        `sim:"tls,block" doc:"How https:// connections are secured."`
}

func (s *settings) Validate() error {
	switch {
	case s.BaseURL == "" && len(s.AllowedHosts) == 0:
		return errors.New("base_url is required, unless allowed_hosts says where requests may go")
	case s.HTTP2 && !s.KeepAlive:
		return errors.New("HTTP/2 always keeps its connections alive; leave out keep_alive or http2")
	case s.BaseURL == "" || len(s.AllowedHosts) == 0:
		return nil
	}
	b, err := parseBase(string(s.BaseURL))
	if err == nil && !newAllowlist(s.AllowedHosts).allows(b.Address) {
		return errors.New("allowed_hosts does not include the host and port of base_url; add them, or correct base_url")
	}
	return err
}

type baseURL string

func (u baseURL) Validate() error {
	_, err := parseBase(string(u))
	return err
}

type connectionMode string

const perClient connectionMode = "per_client"

func (s connectionMode) Validate() error {
	if s != "shared" && s != perClient {
		return errors.New(`must be "shared" or "per_client"`)
	}
	return nil
}

type connectionLimit int32

func (l connectionLimit) Validate() error {
	if l < 1 {
		return errors.New("must be at least 1; leave it out for no limit")
	}
	return nil
}

type proxyURL string

func (p proxyURL) Validate() error {
	_, _, err := p.parse()
	return err
}

// parse returns the proxy's host:port and its Proxy-Authorization. Either may be empty.
func (p proxyURL) parse() (address, authorization string, err error) {
	if p == "" {
		return "", "", nil
	}
	u, err := url.Parse(string(p))
	if err != nil || u.Scheme != "http" || u.RequestURI() != "/" || u.Fragment != "" {
		return "", "", errors.New(`must be a URL such as "http://127.0.0.1:3128" or "http://user:password@127.0.0.1:3128", ` +
			`with any / ? # or % in the password escaped`)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		authorization = basicAuth(u.User.Username(), password)
	}
	b, err := parseBase("http://" + u.Host)
	return b.Address, authorization, err
}

// hostRule is an entry of allowed_hosts.
type hostRule string

func (r hostRule) Validate() error {
	_, err := r.parse()
	return err
}

// hostPattern is a parsed hostRule: a host, or with a leading "*." any name under a domain. An empty port matches any.
type hostPattern struct{ host, port string }

var errHostRule = errors.New(
	`must be a host such as "example.com", "example.com:8443" or "*.example.com", with no scheme or path`)

func (r hostRule) parse() (hostPattern, error) {
	host, port, err := net.SplitHostPort(string(r))
	if err != nil {
		host, port = strings.Trim(string(r), "[]"), ""
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return hostPattern{}, errHostRule
	} else {
		port = strconv.FormatUint(n, 10)
	}
	host = strings.ToLower(host)
	if _, err := netip.ParseAddr(host); err != nil && !isName(strings.TrimPrefix(host, "*.")) {
		return hostPattern{}, errHostRule
	}
	return hostPattern{host, port}, nil
}

func isName(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

type allowlist []hostPattern

// newAllowlist skips invalid rules, so they allow nothing.
func newAllowlist(rules []hostRule) (l allowlist) {
	for _, r := range rules {
		if a, err := r.parse(); err == nil {
			l = append(l, a)
		}
	}
	return l
}

// allows reports whether address, a host:port in lower case, matches a rule.
func (l allowlist) allows(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	return slices.ContainsFunc(l, func(p hostPattern) bool {
		suffix, isWildcard := strings.CutPrefix(p.host, "*")
		hostMatches := host == p.host || isWildcard && isName(host) && strings.HasSuffix(host, suffix)
		return hostMatches && (p.port == "" || p.port == port)
	})
}
