package client

import (
	"errors"
	"net/url"
	"time"

	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
)

type settings struct {
	BaseURL         baseURL             `sim:"base_url,target" doc:"What each action's path is added to. Required unless allowed_hosts is set."`
	AllowedHosts    []hostRule          `sim:"allowed_hosts,target" doc:"The only hosts that are contacted, as host, host:port or *.domain. The default is base_url's host and port."`
	Headers         headers             `sim:"headers" doc:"Sent with every request, unless the action has a header of the same name."`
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
		return "", "", errors.New(`must be a URL such as "http://127.0.0.1:3128" or "http://user:password@127.0.0.1:3128", with any / ? # or % in the password escaped`)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		authorization = basicAuth(u.User.Username(), password)
	}
	b, err := parseBase("http://" + u.Host)
	return b.Address, authorization, err
}
