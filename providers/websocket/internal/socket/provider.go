// Package socket implements the websocket provider. It holds each client's connections, and runs the actions that open,
// use and close them.
package socket

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

// Provider declares the websocket provider, with simload's version.
func Provider(version string) *sdk.Provider[*Target] {
	p := sdk.New("websocket", version, func(_ context.Context, s settings) (*Target, error) {
		return configure(s, version)
	})
	sdk.Stream(p, "connect", (*Target).connect)
	sdk.Stream(p, "send", (*Target).send)
	sdk.Action(p, "close", (*Target).close)
	return p
}

type settings struct {
	BaseURL         baseURL             `sim:"base_url,required,target" doc:"What each connection's path is added to: ws://, wss://, http:// or https://. No other host is contacted."`
	Headers         httptext.Headers    `sim:"headers" doc:"Sent with every handshake, unless the action has a header of the same name."`
	MaxMessageBytes exchange.ReplyLimit `sim:"max_message_bytes" default:"10485760" doc:"The largest message that a listener may be given."`
	TLS             *network.TLS        `sim:"tls,block" doc:"How wss:// connections are secured."`
}

type baseURL string

func (u baseURL) Validate() error {
	_, err := u.parse()
	return err
}

// endpoint is a parsed base_url.
type endpoint struct {
	secure bool
	// host is as written in the URL, and address is always host:port.
	host, address string
	path          string
}

var baseParser = httptext.BaseURLParser{
	Ports:       map[string]string{"ws": "80", "http": "80", "wss": "443", "https": "443"},
	SchemesHint: `ws://, wss://, http:// or https://, such as "ws://127.0.0.1:8080"`,
	LoginHint:   "bearer or headers on websocket_connect",
	QueryHint:   "query on websocket_connect",
}

func (u baseURL) parse() (endpoint, error) {
	b, err := baseParser.Parse(string(u))
	return endpoint{b.Scheme == "wss" || b.Scheme == "https", b.Host, b.Address, b.Path}, err
}

// Target runs actions under one set of settings.
type Target struct {
	endpoint
	headers         httptext.Headers
	userAgent       string
	maxMessageBytes int
	tls             *tls.Config
}

func configure(s settings, version string) (t *Target, err error) {
	t = &Target{headers: s.Headers, userAgent: httptext.UserAgent(version), maxMessageBytes: int(s.MaxMessageBytes)}
	if t.endpoint, err = s.BaseURL.parse(); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(t.address) // parse has joined them
	t.tls, err = s.TLS.ConfigFor(host)
	return t, err
}
