package relay

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simload/simload/plugins/sdk/network"
)

const (
	connectTimeout = 10 * time.Second
	// idleTimeout is below that of common servers, so that they seldom close a connection while a call is on its way.
	idleTimeout = 1500 * time.Millisecond
	maxIdle     = 1024
	// flushInterval bounds the buffering of a body of known length. Any other body is flushed at once.
	flushInterval = time.Millisecond
)

var errOwnAddress = errors.New("that is the proxy's own address")

// upstream is the real dependency.
type upstream struct {
	url *url.URL
	// A call keeps the caller's version of HTTP, unless a TLS upstream does not offer it.
	http1, http2 *http.Transport
	self         *net.TCPAddr // where the proxy listens
}

func newUpstream(target *url.URL, block *network.TLS) (*upstream, error) {
	config, err := block.Config()
	if err != nil {
		return nil, err
	}
	u := &upstream{url: target}
	transport := func() *http.Transport {
		return &http.Transport{
			Proxy: refuseResend, DialContext: u.dial, TLSClientConfig: config.Clone(), TLSHandshakeTimeout: connectTimeout,
			DisableCompression: true, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTimeout,
			ExpectContinueTimeout: time.Second, Protocols: new(http.Protocols),
		}
	}
	u.http1, u.http2 = transport(), transport()
	u.http1.Protocols.SetHTTP1(true)
	u.http2.Protocols.SetHTTP1(target.Scheme == "https")
	u.http2.Protocols.SetHTTP2(target.Scheme == "https")
	u.http2.Protocols.SetUnencryptedHTTP2(target.Scheme == "http")
	return u, nil
}

func (u *upstream) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, protocol, address)
	if err != nil {
		return nil, err
	}
	from, to := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if to.Port == u.self.Port &&
		(to.IP.Equal(u.self.IP) || u.self.IP.IsUnspecified() && (to.IP.IsLoopback() || to.IP.Equal(from.IP))) {
		_ = conn.Close()
		return nil, errOwnAddress
	}
	return conn, nil
}

func (u *upstream) closeIdle() {
	u.http1.CloseIdleConnections()
	u.http2.CloseIdleConnections()
}

// forwarder sends one call to the upstream, and its response back to the caller.
type forwarder struct {
	*proxiedCall
	relay    *Relay
	proxy    httputil.ReverseProxy
	sent     atomic.Bool // the upstream may have seen the request
	response *http.Response
}

type forwarderKey struct{}

// refuseResend is the transport's Proxy function, and selects no proxy. It is the only hook that the transport calls
// before each attempt, and so the only place to stop its silent retries.
func refuseResend(req *http.Request) (*url.URL, error) {
	if req.Context().Value(forwarderKey{}).(*forwarder).sent.Load() {
		return nil, io.ErrUnexpectedEOF // the transport does not expose the error that made it try again
	}
	return nil, nil
}

var discardLog = log.New(io.Discard, "", 0)

func (r *Relay) forward(c *proxiedCall) {
	f := &forwarder{proxiedCall: c, relay: r}
	f.proxy = httputil.ReverseProxy{
		Rewrite: f.rewrite, ModifyResponse: f.handleResponse, ErrorHandler: f.handleError,
		Transport: r.upstream.http1, FlushInterval: flushInterval, BufferPool: buffers{}, ErrorLog: discardLog,
	}
	if c.req.ProtoMajor == 2 {
		f.proxy.Transport = r.upstream.http2
	}
	_ = http.NewResponseController(c.w).EnableFullDuplex()
	ctx := context.WithValue(c.req.Context(), forwarderKey{}, f)
	req := c.req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { f.sent.Store(true) },
	}))
	req.Body = c.body

	// ReverseProxy panics if either side disconnects during the response.
	completed := false
	defer func() {
		if !completed && f.response != nil {
			f.recordFailure(io.ErrUnexpectedEOF)
		}
	}()
	f.proxy.ServeHTTP(c.w, req)
	completed = true
	if c.grpc && f.response != nil {
		c.status = grpcStatus(f.response)
	}
}

// rewrite points a request at the upstream, and restores what ReverseProxy removes from it.
func (f *forwarder) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery, r.Out.Trailer = r.In.URL.RawQuery, r.In.Trailer
	r.SetURL(f.relay.upstream.url)
	if f.relay.PreserveHost {
		r.Out.Host = r.In.Host
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

func (f *forwarder) handleResponse(res *http.Response) error {
	f.response, f.status = res, res.StatusCode
	f.updateLog(false)
	if res.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	f.limitReuse()
	// A nil value keeps the server from generating the header.
	for _, name := range []string{"Content-Type", "Date"} {
		f.w.Header()[name] = nil
	}
	// A gRPC response without messages must be a single frame, and a flush would split it in two.
	if res.ContentLength == 0 {
		f.proxy.FlushInterval = 0
	}
	return nil
}

// recordFailure records whether the caller or the upstream ended the call early.
func (f *forwarder) recordFailure(err error) {
	f.callerGaveUp = f.req.Context().Err() != nil
	if !f.callerGaveUp {
		f.upstreamError = network.Classify(err, f.relay.upstream.url.Host).Error()
	}
}

// handleError responds with 502. If the upstream dropped the call, the proxy resets the caller's connection instead, so
// that the caller's retry rules apply.
func (f *forwarder) handleError(_ http.ResponseWriter, _ *http.Request, err error) {
	f.response = nil
	f.recordFailure(err)
	if f.callerGaveUp || f.sent.Load() && !f.grpc {
		f.reset()
	}
	f.finishDigest()
	f.w.Header().Set(proxyErrorHeader, "upstream")
	f.respond(http.StatusBadGateway, codes.Unavailable,
		"simload's proxy got no answer from "+f.relay.Name+", and did not inject this: "+f.upstreamError)
}

const bufferBytes = 16 << 10

var bufferPool = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

type buffers struct{}

func (buffers) Get() []byte  { return bufferPool.Get().(*[bufferBytes]byte)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*[bufferBytes]byte)(b)) }
