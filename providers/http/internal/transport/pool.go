package transport

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// Pool holds the connections to one origin.
type Pool struct {
	dialer *Dialer
	origin Origin
	http2  *http2Pool    // if set, it holds the connections
	slots  chan struct{} // one element for each connection in use; nil for no limit
	idle   idleConns
	// perWorker is set if each worker has its own list of idle connections. With a limit there is one list: a call that
	// holds a slot may open a connection only if none is idle, which a search of several lists cannot be sure of.
	perWorker bool
}

func newPool(d *Dialer, o Origin, shared bool) *Pool {
	p := &Pool{dialer: d, origin: o, perWorker: shared && d.MaxConnections == 0}
	if d.HTTP2 {
		p.http2 = &http2Pool{dialer: d, origin: o}
	} else if d.MaxConnections > 0 {
		p.slots = make(chan struct{}, d.MaxConnections)
	}
	return p
}

// Exchange sends a request and reads its response into resp, within the call that ctx belongs to. resp must be empty,
// and after an error it still is.
func (p *Pool) Exchange(ctx context.Context, req *Request, opts *ReadOptions, t *Stats, resp *Response) (err error) {
	if p.slots != nil {
		if err := p.acquire(ctx); err != nil {
			return err
		}
		defer func() { <-p.slots }()
	}
	if p.http2 != nil {
		*resp, err = p.http2.of(p.worker(ctx)).exchange(ctx, req, *opts, t)
	} else {
		err = p.exchangeHTTP1(ctx, req, opts, t, resp)
	}
	if closed, ok := errors.AsType[idleCloseError](err); ok {
		return p.resend(ctx, closed, req, opts, t, resp)
	}
	return err
}

// exchangeHTTP1 takes another connection if the server has closed the first. That is no retry, as nothing was written.
func (p *Pool) exchangeHTTP1(ctx context.Context, req *Request, opts *ReadOptions, t *Stats, resp *Response) error {
	for {
		c, err := p.getConn(ctx, t)
		if err != nil {
			return err
		}
		err = p.exchangeOn(ctx, c, req, opts, t, resp)
		if err == nil || !errors.Is(err, errStale) {
			return err
		}
	}
}

// resend handles a request that was on its way while the server closed the connection as idle. An idempotent request is
// sent once more.
func (p *Pool) resend(ctx context.Context, closed idleCloseError, req *Request, opts *ReadOptions, t *Stats,
	resp *Response) (err error) {
	if !isIdempotent(req.Method) {
		return closed.withoutResend(p.origin.Address)
	}
	if p.http2 != nil {
		closed.recordResend(t)
		*resp, err = p.http2.of(p.worker(ctx)).exchange(ctx, req, *opts, t)
	} else {
		// Use a new connection, since the other idle ones are older still.
		var dialed dialedConn
		dialed, err = p.dialer.dial(ctx, p.origin, t)
		if err == nil {
			closed.recordResend(t)
			t.Excerpt.Release()
			err = p.exchangeOn(ctx, newConn(dialed), req, opts, t, resp)
		}
	}
	// ErrNotSent would be wrong, because the first request did leave the machine.
	if _, again := errors.AsType[idleCloseError](err); again || errors.Is(err, sdk.ErrNotSent) {
		err = closed.withoutResend(p.origin.Address)
	}
	return err
}

// acquire waits until fewer than MaxConnections are in use. Calls are served in order of arrival.
func (p *Pool) acquire(ctx context.Context) error {
	select {
	case p.slots <- struct{}{}:
		return nil
	default:
	}
	var err error
	began := time.Now()
	select {
	case p.slots <- struct{}{}:
		if err = sdk.Ready(ctx); err != nil {
			<-p.slots
		}
	case <-ctx.Done():
		err = errors.Join(sdk.Ready(ctx), ctx.Err())
	}
	sdk.Queued(ctx, time.Since(began))
	return err
}

// getConn returns the most recently used idle connection, or a new one. It closes any that have been idle too long.
func (p *Pool) getConn(ctx context.Context, t *Stats) (*conn, error) {
	worker := p.worker(ctx)
	for c := p.idle.take(worker); c != nil; c = p.idle.take(worker) {
		c.idleFor = clock() - c.idleSince
		if c.idleFor < c.maxIdle && !p.dialer.idleTooLong(c.idleFor) {
			c.acquireBuffers()
			return c, nil
		}
		c.Close()
	}
	dialed, err := p.dialer.dial(ctx, p.origin, t)
	if err != nil {
		return nil, err
	}
	return newConn(dialed), nil
}

// exchangeOn performs an exchange on c, and then returns c to the pool or closes it.
func (p *Pool) exchangeOn(ctx context.Context, c *conn, req *Request, opts *ReadOptions, t *Stats,
	resp *Response) error {
	if err := sdk.CloseOnCancel(ctx, c); err != nil {
		c.Close()
		return errors.Join(sdk.Ready(ctx), err)
	}
	reusable, err := c.exchange(ctx, req, opts, t, resp)
	cancelErr := sdk.CloseOnCancel(ctx, nil)
	reusable = reusable && cancelErr == nil && !req.Close
	if !reusable {
		c.Close()
	}
	t.Add(c.takeBytes())
	if reusable {
		c.releaseBuffers()
		c.idleSince = clock()
		p.idle.put(p.worker(ctx), c)
	}
	if err != nil {
		*resp = Response{}
	}
	return classify(err, p.origin.Address)
}

// worker returns the index of the list of idle connections, or of the HTTP/2 multiplexer, that a call uses.
func (p *Pool) worker(ctx context.Context) int {
	if p.perWorker {
		return sdk.Worker(ctx)
	}
	return 0
}

// close closes the idle connections now, and the others when their exchange ends.
func (p *Pool) close() {
	if p.http2 != nil {
		p.http2.close()
	}
	p.idle.close()
}

// Pools holds a pool for each origin that has been asked for.
type Pools struct {
	dialer *Dialer
	shared bool
	pools  sync.Map // from Origin to *Pool; it is read without a lock, and written under mu
	mu     sync.Mutex
	closed bool
}

// NewPools returns the pools of one simulated client.
func NewPools(d *Dialer) *Pools { return &Pools{dialer: d} }

// NewSharedPools returns pools for the clients of all workers.
func NewSharedPools(d *Dialer) *Pools { return &Pools{dialer: d, shared: true} }

// For returns an origin's pool.
func (s *Pools) For(o Origin) *Pool {
	o.Host = o.Address
	if p, ok := s.pools.Load(o); ok {
		return p.(*Pool)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := newPool(s.dialer, o, s.shared)
	if s.closed {
		fresh.close()
	}
	p, _ := s.pools.LoadOrStore(o, fresh)
	return p.(*Pool)
}

// Close closes every connection. A connection in use is closed when its exchange ends.
func (s *Pools) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, p := range s.pools.Range {
		p.(*Pool).close()
	}
}

// A server closes a connection that has been idle for some time. A request that is on its way at that moment gets no
// answer, through no fault of the server.
const (
	// minIdle is how long a connection must be unused to count as idle. Servers time out after a second or more, but the
	// idle time that simload measures can be a round trip shorter.
	minIdle = 250 * time.Millisecond
	// maxRoundTrip bounds the time from request to close. A later close means that the server had received the request.
	maxRoundTrip = time.Second

	forever = time.Duration(math.MaxInt64)
)

var processStart = time.Now()

// clock returns the time since the process started. Unlike time.Now, it reads only the monotonic clock.
func clock() time.Duration { return time.Since(processStart) }

// maxIdleFor is how long a connection may be idle and still be used, if the server closes it after timeout.
func maxIdleFor(timeout time.Duration) time.Duration {
	return timeout - min(timeout/2, maxRoundTrip)
}

// isIdleClose reports whether a close is attributed to the server's idle timeout, given how long the connection had
// been idle, and how long the request then waited.
func isIdleClose(idleFor, waited time.Duration) bool {
	return idleFor >= minIdle && waited <= maxRoundTrip
}

// isIdempotent reports whether a request may be sent twice (RFC 9110, 9.2.2).
func isIdempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// idleCloseError means that the server closed an idle connection while a request was on its way. Its value is how long
// the request waited.
type idleCloseError time.Duration

func (idleCloseError) Error() string { return "the idle connection was closed as the request was sent" }

// withoutResend returns the error to report if the request is not sent again.
func (idleCloseError) withoutResend(address string) error {
	return exchange.Errorf("connection_closed",
		"%s closed an idle connection as the request was sent; set idle_timeout below the server's own", address)
}

// recordResend adds the wait to t. It adds at least 1 ns, because a timing of zero is not recorded.
func (waited idleCloseError) recordResend(t *Stats) { t.ResendWait += max(time.Duration(waited), 1) }
