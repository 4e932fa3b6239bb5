package client

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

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
	for _, a := range l {
		suffix, wild := strings.CutPrefix(a.host, "*")
		if (a.port == "" || a.port == port) && (host == a.host || wild && isName(host) && strings.HasSuffix(host, suffix)) {
			return true
		}
	}
	return false
}
