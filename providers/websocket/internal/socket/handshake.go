package socket

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
	"github.com/simload/simload/providers/internal/rawtcp"
	"github.com/simload/simload/providers/internal/traffic"
)

// newHandshake prepares a handshake, and describes its request.
func (d *Dialer) newHandshake(ctx context.Context, a *connectArguments) *handshake {
	h := &handshake{endpoint: d.endpoint, header: d.header(ctx, a), meter: new(traffic.Meter)}
	h.target = httptext.WithQuery(httptext.RequestTarget(httptext.JoinPath(d.path, string(a.Path))), a.Query)
	h.ownID.OfferAll(h.header)
	h.attempt = sdk.Attempt{Method: http.MethodGet, URL: d.url(h.target), RequestID: h.ownID.Value}
	sdk.Describe(ctx, h.attempt)
	return h
}

// open connects and performs the handshake. It fills in r as it goes. The caller must start reading the connection.
func (d *Dialer) open(ctx context.Context, h *handshake, a *connectArguments, r *connectResult) (*connection, error) {
	began := sdk.Elapsed(ctx)
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", d.address)
	if err != nil {
		return nil, network.Classify(err, d.address)
	}
	socket := rawtcp.New(tcp.(*net.TCPConn), sdk.Worker(ctx))
	h.socket = socket
	r.Connect = sdk.Elapsed(ctx) - began
	var conn *websocket.Conn
	err = sdk.CloseOnCancel(ctx, socket)
	if err == nil {
		conn, err = d.upgrade(ctx, h, a, r)
	}
	err = cmp.Or(err, sdk.CloseOnCancel(ctx, nil))
	if err != nil {
		socket.Close()
		return nil, err
	}
	r.Subprotocol, r.Handshake = conn.Subprotocol(), sdk.Elapsed(ctx)
	return newConnection(conn, h, d), nil
}

func (d *Dialer) upgrade(ctx context.Context, h *handshake, a *connectArguments,
	r *connectResult) (*websocket.Conn, error) {
	h.stream = traffic.Conn{Conn: h.socket, Meter: h.meter}
	if d.secure {
		began, secured := sdk.Elapsed(ctx), tls.Client(h.socket, d.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, network.ClassifyHandshake(err, d.address)
		}
		h.stream, r.TLS = traffic.Conn{Conn: secured, Meter: h.meter}, sdk.Elapsed(ctx)-began
	}
	if err := sdk.Ready(ctx); err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: h, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := &websocket.DialOptions{HTTPClient: client, HTTPHeader: h.header}
	for _, s := range a.Subprotocols {
		options.Subprotocols = append(options.Subprotocols, string(s))
	}
	conn, _, err := websocket.Dial(ctx, "ws://"+d.address, options) //nolint:bodyclose // the body is the connection
	r.Status, r.Headers = h.status, h.headers
	return conn, h.classify(err)
}

// header returns the handshake's headers. In rising precedence: the provider's headers, bearer, the action's headers.
func (d *Dialer) header(ctx context.Context, a *connectArguments) http.Header {
	h := http.Header{"Host": {d.host}}
	for name, value := range d.headers {
		h.Set(name, value)
	}
	if a.Bearer != "" {
		h.Set("Authorization", "Bearer "+string(a.Bearer))
	}
	for name, value := range a.Headers {
		h.Set(name, value)
	}
	h.Set("User-Agent", strings.TrimSpace(h.Get("User-Agent")+" "+d.userAgent))
	h.Set(httptext.RunHeader, sdk.RunID(ctx))
	httptext.AddTraceContext(ctx, h, http.CanonicalHeaderKey)
	return h
}

// handshake is an http.RoundTripper for one request on one socket. net/http's transport would escape the path again,
// and keep dialling after the call has ended.
type handshake struct {
	endpoint
	target         string
	socket, stream net.Conn // stream is the socket, or TLS over it, and counts in meter
	meter          *traffic.Meter
	header         http.Header
	ownID          exchange.RequestID // the request's
	attempt        sdk.Attempt

	status  int
	headers map[string]string
	err     error
}

func (h *handshake) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer func() { h.err = err }()
	var text strings.Builder
	text.WriteString("GET " + h.target + " HTTP/1.1\r\n")
	_ = req.Header.Write(&text) // a Builder does not fail
	trace(req.Context(), "> ", "GET "+h.attempt.URL, req.Header)
	if _, err = io.WriteString(h.stream, text.String()+"\r\n"); err != nil {
		return nil, err
	}
	head := &io.LimitedReader{R: h.stream, N: httptext.MaxHeaderBytes}
	reader := bufio.NewReader(head)
	// Interim responses, such as 103 Early Hints, precede the real one.
	for resp == nil || resp.StatusCode < http.StatusOK && resp.StatusCode != http.StatusSwitchingProtocols {
		resp, err = http.ReadResponse(reader, req)
		if err != nil && head.N == 0 {
			return nil, http.ErrLineTooLong
		} else if err != nil {
			return nil, err
		}
	}
	trace(req.Context(), "< ", resp.Status, resp.Header)
	h.status, h.headers = resp.StatusCode, map[string]string{}
	for name, values := range resp.Header {
		h.headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	h.describeResponse(req.Context(), resp)
	resp.Body = http.NoBody
	if h.status == http.StatusSwitchingProtocols {
		// The first messages may have come with the headers.
		early, _ := reader.Peek(reader.Buffered())
		resp.Body = &upgradedConn{slices.Clone(early), h.stream, h.socket}
	}
	return resp, nil
}

// refusalWait bounds the wait for the body of a refused handshake, which only a sample shows.
const refusalWait = 100 * time.Millisecond

// describeResponse adds a response to the description of the attempt. It reads the body of a refusal.
func (h *handshake) describeResponse(ctx context.Context, resp *http.Response) {
	var id exchange.RequestID
	id.OfferAll(resp.Header)
	h.attempt.Status, h.attempt.HasStatus, h.attempt.RequestID = resp.StatusCode, true, h.ownID.Or(id)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	sdk.StopClock(ctx)
	_ = h.socket.SetReadDeadline(time.Now().Add(refusalWait))
	start, _ := io.ReadAll(io.LimitReader(resp.Body, sdk.MaxReplyBytes))
	_, _ = io.Copy(io.Discard, resp.Body) // so that all of it is counted
	h.attempt.Reply = exchange.ReplyText(string(start))
}

// classify attaches a kind to a handshake's error. It drops the library's message, which quotes the response.
func (h *handshake) classify(err error) error {
	_, isNetwork := errors.AsType[*net.OpError](h.err)
	switch {
	case err == nil:
		return nil
	case isNetwork || errors.Is(h.err, io.EOF) || errors.Is(h.err, io.ErrUnexpectedEOF):
		return network.Classify(h.err, h.address)
	case h.err != nil:
		return exchange.Errorf("bad_response", "the response from %s is not HTTP/1.1 with headers under %d KiB; check "+
			"base_url's scheme and port", h.address, httptext.MaxHeaderBytes>>10)
	case h.status != http.StatusSwitchingProtocols:
		return fmt.Errorf("%w, and opened no WebSocket", httptext.Rejection(h.status))
	}
	return exchange.Errorf("bad_response",
		"%s answered 101, but with headers or a subprotocol that do not fit the handshake", h.address)
}

// upgradedConn is the connection after the handshake. Reads first return the bytes that arrived with the headers.
type upgradedConn struct {
	buffered []byte
	net.Conn
	socket net.Conn
}

func (u *upgradedConn) Read(p []byte) (int, error) {
	if len(u.buffered) == 0 {
		return u.Conn.Read(p)
	}
	n := copy(p, u.buffered)
	u.buffered = u.buffered[n:]
	return n, nil
}

// Close closes the socket itself, since closing TLS writes and so may block.
func (u *upgradedConn) Close() error { return u.socket.Close() }

func trace(ctx context.Context, prefix, start string, h http.Header) {
	if !sdk.Tracing(ctx) {
		return
	}
	lines := []string{start}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			lines = append(lines, exchange.FormatHeader(name, value))
		}
	}
	sdk.Trace(ctx, exchange.FormatLines(prefix, lines))
}
