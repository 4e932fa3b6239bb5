// Package socket keeps each client's WebSocket connections, and carries out the
// actions that open, use and close them.
package socket

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/network"
)

const version = "1.0.0"

// Provider declares the websocket provider.
func Provider() *sdk.Provider[*Target] {
	p := sdk.New("websocket", version, configure)
	sdk.Stream(p, "connect", (*Target).connect)
	sdk.Stream(p, "send", (*Target).send)
	sdk.Action(p, "close", (*Target).close)
	return p
}

type settings struct {
	BaseURL         baseURL          `sim:"base_url,required,target" doc:"What each connection's path is added to: ws://, wss://, http:// or https://. No other host is contacted."`
	Headers         httptext.Headers `sim:"headers" doc:"Sent with every handshake, unless the action has a header of the same name."`
	MaxMessageBytes messageLimit     `sim:"max_message_bytes" default:"10485760" doc:"The largest message that a listener may be given."`
	TLS             *network.TLS     `sim:"tls,block" doc:"How wss:// connections are secured."`
}

type messageLimit int32

func (l messageLimit) Validate() error {
	if l < 1 || l > 1<<30 {
		return errors.New("must be between 1 and 1073741824, which is 1 GiB")
	}
	return nil
}

type baseURL string

func (u baseURL) Validate() error {
	_, err := u.parse()
	return err
}

// endpoint is base_url, taken apart.
type endpoint struct {
	secure bool
	// host is as the URL has it, and address is always host:port.
	host, address string
	path          string
}

var defaultPorts = map[string]string{"ws": "80", "http": "80", "wss": "443", "https": "443"}

// parse does not quote the URL in its errors, as it may hold a password.
func (u baseURL) parse() (endpoint, error) {
	parsed, err := url.Parse(string(u))
	switch {
	case err != nil || defaultPorts[parsed.Scheme] == "" || parsed.Hostname() == "":
		return endpoint{}, errors.New(`must be a URL that starts with ws://, wss://, http:// or https://, such as "ws://127.0.0.1:8080"`)
	case parsed.User != nil:
		return endpoint{}, errors.New("must not hold a username or password; set bearer or headers on websocket_connect")
	case strings.ContainsAny(string(u), "?#"):
		return endpoint{}, errors.New("must not hold a query or a fragment; set query on websocket_connect")
	case !httpguts.ValidHostHeader(parsed.Host):
		return endpoint{}, errors.New("the host must be written in ASCII, with xn-- for an international name")
	}
	usual := defaultPorts[parsed.Scheme]
	port := cmp.Or(parsed.Port(), usual)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return endpoint{}, errors.New("the port must be between 1 and 65535")
	}
	return endpoint{usual == "443", parsed.Host, net.JoinHostPort(parsed.Hostname(), port), parsed.EscapedPath()}, nil
}

// Target carries out actions under one set of settings.
type Target struct {
	endpoint
	headers         httptext.Headers
	maxMessageBytes int
	tls             *tls.Config
}

func configure(_ context.Context, s settings) (t *Target, err error) {
	t = &Target{headers: s.Headers, maxMessageBytes: int(s.MaxMessageBytes)}
	if t.endpoint, err = s.BaseURL.parse(); err != nil {
		return nil, err
	}
	if t.tls, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	if t.tls.ServerName == "" {
		t.tls.ServerName, _, err = net.SplitHostPort(t.address)
	}
	return t, err
}
