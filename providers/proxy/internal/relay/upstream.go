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

	"github.com/simload/simload/providers/internal/network"
)

const (
	connectTime = 10 * time.Second
	// idleTime is below the keep-alive of common servers, so that a call seldom meets a connection as it closes.
	idleTime = 1500 * time.Millisecond
	maxIdle  = 1024
	// flushTime bounds the wait of a body of known length. Any other is flushed at once.
	flushTime = time.Millisecond
)

var (
	errItself = errors.New("that is the proxy's own address")
	// errResend stands for the failure that the transport would have hidden, which it does not tell.
	errResend = io.ErrUnexpectedEOF
)

// upstream is the real dependency.
type upstream struct {
	url *url.URL
	// A caller's version of HTTP is kept, as far as a TLS upstream offers it.
	http1, http2 *http.Transport
	// self is where the proxy listens.
	self *net.TCPAddr
}

func newUpstream(target *url.URL, block *network.TLS) (*upstream, error) {
	config, err := block.Config()
	if err != nil {
		return nil, err
	}
	u := &upstream{url: target}
	transport := func() *http.Transport {
		return &http.Transport{
			Proxy: refuseResend, DialContext: u.dial, TLSClientConfig: config.Clone(), TLSHandshakeTimeout: connectTime,
			DisableCompression: true, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTime,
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
	conn, err := (&net.Dialer{Timeout: connectTime}).DialContext(ctx, protocol, address)
	if err != nil {
		return nil, err
	}
	from, to := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	if to.Port == u.self.Port && (to.IP.Equal(u.self.IP) || u.self.IP.IsUnspecified() && (to.IP.IsLoopback() || to.IP.Equal(from.IP))) {
		_ = conn.Close()
		return nil, errItself
	}
	return conn, nil
}

func (u *upstream) closeIdle() {
	u.http1.CloseIdleConnections()
	u.http2.CloseIdleConnections()
}

// passage is a call's trip to the upstream and back.
type passage struct {
	*call
	relay *Relay
	proxy httputil.ReverseProxy
	// sent says that the upstream may have seen the request.
	sent     atomic.Bool
	response *http.Response
}

type passageKey struct{}

// refuseResend chooses no proxy. It is the one hook that the transport asks
// before each attempt, and so where its silent retries can be stopped.
func refuseResend(req *http.Request) (*url.URL, error) {
	if req.Context().Value(passageKey{}).(*passage).sent.Load() {
		return nil, errResend
	}
	return nil, nil
}

var silent = log.New(io.Discard, "", 0)

func (r *Relay) pass(c *call) {
	p := &passage{call: c, relay: r}
	p.proxy = httputil.ReverseProxy{
		Rewrite: p.rewrite, ModifyResponse: p.answered, ErrorHandler: p.unanswered,
		Transport: r.upstream.http1, FlushInterval: flushTime, BufferPool: buffers{}, ErrorLog: silent,
	}
	if c.req.ProtoMajor == 2 {
		p.proxy.Transport = r.upstream.http2
	}
	_ = http.NewResponseController(c.w).EnableFullDuplex()
	ctx := context.WithValue(c.req.Context(), passageKey{}, p)
	req := c.req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { p.sent.Store(true) }}))
	req.Body = c.body

	// ReverseProxy panics when either side breaks off within the response.
	whole := false
	defer func() {
		if !whole && p.response != nil {
			p.blame(io.ErrUnexpectedEOF)
		}
	}()
	p.proxy.ServeHTTP(c.w, req)
	if whole = true; c.grpc && p.response != nil {
		c.status = grpcStatus(p.response)
	}
}

// rewrite puts back what ReverseProxy takes out of a request.
func (p *passage) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery, r.Out.Trailer = r.In.URL.RawQuery, r.In.Trailer
	if r.SetURL(p.relay.upstream.url); p.relay.PreserveHost {
		r.Out.Host = r.In.Host
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

func (p *passage) answered(res *http.Response) error {
	p.response, p.status = res, res.StatusCode
	p.note(false)
	if res.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	p.limitReuse()
	// A nil value keeps the server from making one up.
	for _, name := range []string{"Content-Type", "Date"} {
		p.w.Header()[name] = nil
	}
	// A flush would split a gRPC response of trailers only into two frames.
	if res.ContentLength == 0 {
		p.proxy.FlushInterval = 0
	}
	return nil
}

// blame notes which side ended the call early.
func (p *passage) blame(err error) {
	if p.gaveUp = p.req.Context().Err() != nil; !p.gaveUp {
		p.upstreamError = network.Failure(err, p.relay.upstream.url.Host).Error()
	}
}

// unanswered breaks the call off if the upstream did, so that the caller's own rules on sending it again apply.
func (p *passage) unanswered(_ http.ResponseWriter, _ *http.Request, err error) {
	p.response = nil
	if p.blame(err); p.gaveUp || p.sent.Load() && !p.grpc {
		p.reset()
	}
	p.finishDigest()
	p.w.Header().Set(troubleHeader, "upstream")
	p.answer(http.StatusBadGateway, codes.Unavailable, "simload's proxy got no answer from "+p.relay.Name+", and did not inject this: "+p.upstreamError)
}

const bufferBytes = 16 << 10

var bufferPool = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

type buffers struct{}

func (buffers) Get() []byte  { return bufferPool.Get().(*[bufferBytes]byte)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*[bufferBytes]byte)(b)) }
