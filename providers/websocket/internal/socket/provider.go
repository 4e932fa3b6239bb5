// Package socket implements the websocket provider: each client's connections, and the actions that use them.
package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/traffic"
)

// Provider declares the websocket provider, with simload's version.
func Provider(version string) *sdk.Provider[*Dialer] {
	p := sdk.New("websocket", version, func(_ context.Context, s settings) (*Dialer, error) {
		return configure(s, version)
	})
	sdk.Stream(p, "connect", (*Dialer).connect)
	sdk.Stream(p, "send", (*Dialer).send)
	sdk.Action(p, "close", (*Dialer).close)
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

// url returns the URL of a path and query on the endpoint's host.
func (e endpoint) url(target string) string {
	if e.secure {
		return "wss://" + e.host + target
	}
	return "ws://" + e.host + target
}

// Dialer opens connections and runs the actions, under one set of settings.
type Dialer struct {
	endpoint
	baseURL         string // with the scheme ws or wss
	headers         httptext.Headers
	userAgent       string
	maxMessageBytes int
	tls             *tls.Config
	// leftover has the bytes of closed connections that no action was charged for. The next connect takes them.
	leftover traffic.Meter
}

func configure(s settings, version string) (d *Dialer, err error) {
	d = &Dialer{headers: s.Headers, userAgent: httptext.UserAgent(version), maxMessageBytes: int(s.MaxMessageBytes)}
	if d.endpoint, err = s.BaseURL.parse(); err != nil {
		return nil, err
	}
	d.baseURL = d.url(d.path)
	host, _, _ := net.SplitHostPort(d.address) // parse has joined them
	d.tls, err = s.TLS.ConfigFor(host)
	return d, err
}

type connectArguments struct {
	Name         string              `sim:"name" doc:"Tells a client's connections apart, if it has several."`
	Path         path                `sim:"path,segments" doc:"Added to base_url. Interpolated values are escaped."`
	Query        httptext.Parameters `sim:"query" doc:"Parameters to escape and add to the URL: text, or a list for a repeated name."`
	Headers      httptext.Headers    `sim:"headers" doc:"The handshake's headers."`
	Bearer       httptext.Token      `sim:"bearer,sensitive" doc:"A token for the Authorization header."`
	Subprotocols []subprotocol       `sim:"subprotocols" doc:"The subprotocols to offer, the preferred one first."`
}

type connectResult struct {
	Status      int               `sim:"status" doc:"The handshake's status code: 101, unless it was refused."`
	Headers     map[string]string `sim:"headers" doc:"The handshake's headers, by lower-case name. Repeated ones are joined with a comma."`
	Subprotocol string            `sim:"subprotocol" doc:"The subprotocol that the target chose, or empty."`
	CloseCode   *int              `sim:"close_code" doc:"With on_message, the code that the connection was closed with, or null."`

	Connect      time.Duration `sim:"connect,timing" doc:"Resolving the name and connecting."`
	TLS          time.Duration `sim:"tls,timing" doc:"The TLS handshake, if there was one."`
	Handshake    time.Duration `sim:"handshake,timing" doc:"From the start of the service time until the connection is open."`
	FirstMessage time.Duration `sim:"first_message,timing" doc:"With on_message, from the start of the service time to the first message."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

type sendArguments struct {
	Name   string   `sim:"name" doc:"The connection to use, as websocket_connect named it."`
	Text   *string  `sim:"text" one_of:"content" doc:"Text to send as a text message."`
	JSON   sdk.JSON `sim:"json" one_of:"content" doc:"A value to send as JSON in a text message."`
	Binary *[]byte  `sim:"binary" one_of:"content" doc:"Bytes to send as a binary message, written in base64."`
}

func (a *sendArguments) Validate() error {
	if a.Text == nil && a.JSON == "" && a.Binary == nil {
		return errors.New("there is nothing to send; set text, json or binary")
	}
	return nil
}

func (a *sendArguments) frame() frame {
	switch {
	case a.Binary != nil:
		return frame{websocket.MessageBinary, *a.Binary}
	case a.Text != nil:
		return frame{websocket.MessageText, []byte(*a.Text)}
	}
	return frame{websocket.MessageText, []byte(a.JSON)}
}

type sendResult struct {
	CloseCode    *int          `sim:"close_code" doc:"With on_message, the code that the connection was closed with, or null."`
	FirstMessage time.Duration `sim:"first_message,timing" doc:"With on_message, from sending to the first message."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

type closeArguments struct {
	Name   string      `sim:"name" doc:"The connection to close, as websocket_connect named it."`
	Code   closeCode   `sim:"code" default:"1000" doc:"The close code to send."`
	Reason closeReason `sim:"reason" doc:"The reason to send, of at most 123 bytes."`
}

type closeResult struct {
	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

type message struct {
	Text   *string  `sim:"text" doc:"A text message, or null for a binary one."`
	JSON   sdk.JSON `sim:"json" doc:"The message as JSON, or null if it is not JSON."`
	Binary *[]byte  `sim:"binary" doc:"A binary message in base64, or null for a text one."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

type path string

func (p path) Validate() error {
	if scheme, _, found := strings.Cut(string(p), "://"); found && baseParser.Ports[scheme] != "" {
		return errors.New("this is a whole URL; put its scheme and host in the provider's base_url")
	}
	return nil
}

type subprotocol string

func (s subprotocol) Validate() error {
	if !httpguts.ValidHeaderFieldName(string(s)) {
		return errors.New(`a subprotocol must be one word, such as "graphql-transport-ws"`)
	}
	return nil
}

type closeCode int

// Validate allows the codes that may be sent (RFC 6455, 7.4, and its registry).
func (c closeCode) Validate() error {
	if c >= 1000 && c <= 1003 || c >= 1007 && c <= 1014 || c >= 3000 && c <= 4999 {
		return nil
	}
	return errors.New("must be from 1000 to 1003, 1007 to 1014, or 3000 to 4999")
}

type closeReason string

const maxReasonBytes = 123

func (r closeReason) Validate() error {
	if len(r) > maxReasonBytes {
		return fmt.Errorf("must have at most %d bytes", maxReasonBytes)
	}
	return nil
}
