package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// Pool holds the connections to one origin.
type Pool struct {
	dialer *Dialer
	origin Origin
	http2  *multiplexer  // if set, it holds the connections
	slots  chan struct{} // one element for each connection in use; nil for no limit

	mu     sync.Mutex
	idle   []*conn
	closed bool
}

func newPool(d *Dialer, o Origin) *Pool {
	p := &Pool{dialer: d, origin: o}
	if d.HTTP2 {
		p.http2 = newMultiplexer(d, o)
	} else if d.MaxConnections > 0 {
		p.slots = make(chan struct{}, d.MaxConnections)
	}
	return p
}

// Exchange sends a request and reads its response, within the call that ctx belongs to.
func (p *Pool) Exchange(ctx context.Context, req *Request, keep Keep, t *Timings) (Response, error) {
	if p.http2 != nil {
		return p.http2.exchange(ctx, req, keep, t)
	}
	if p.slots != nil {
		if err := p.acquire(ctx); err != nil {
			return Response{}, err
		}
		defer func() { <-p.slots }()
	}
	for {
		c, err := p.connection(ctx, t)
		if err != nil {
			return Response{}, err
		}
		resp, err := p.exchangeOn(ctx, c, req, keep, t)
		if err == nil {
			return resp, nil
		}
		if closed, ok := errors.AsType[idleClose](err); ok {
			return p.resend(ctx, closed, req, keep, t)
		}
		if !errors.Is(err, errStale) {
			return resp, err
		}
		// Nothing was written, so to go on to another connection is not a retry.
	}
}

// resend sends an idempotent request once more. It takes a new connection, since the other idle ones are older still.
func (p *Pool) resend(ctx context.Context, closed idleClose, req *Request, keep Keep, t *Timings) (Response, error) {
	if !idempotent(req.Method) {
		return Response{}, closed.failure(p.origin.Address)
	}
	var resp Response
	l, err := p.dialer.dial(ctx, p.origin, t)
	if err == nil {
		closed.count(t)
		resp, err = p.exchangeOn(ctx, newConn(l), req, keep, t)
	}
	if errors.Is(err, sdk.ErrNotSent) {
		// The first request did leave the machine.
		err = closed.failure(p.origin.Address)
	}
	return resp, err
}

// acquire waits for a slot, first come first served.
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

// connection returns the idle connection that was used last, or a new one. It closes those that have been idle too long.
func (p *Pool) connection(ctx context.Context, t *Timings) (*conn, error) {
	for c := p.take(); c != nil; c = p.take() {
		c.idled = clock() - c.idleSince
		if c.idled < c.maxIdle && !p.dialer.outlasted(c.idled) {
			c.borrowInput()
			return c, nil
		}
		c.Close()
	}
	l, err := p.dialer.dial(ctx, p.origin, t)
	if err != nil {
		return nil, err
	}
	return newConn(l), nil
}

// exchangeOn carries out an exchange, and then keeps the connection or closes it.
func (p *Pool) exchangeOn(ctx context.Context, c *conn, req *Request, keep Keep, t *Timings) (Response, error) {
	if ended := sdk.CloseOnCancel(ctx, c); ended != nil {
		c.Close()
		return Response{}, errors.Join(sdk.Ready(ctx), ended)
	}
	resp, reusable, err := c.exchange(ctx, req, keep, t)
	ended := sdk.CloseOnCancel(ctx, nil)
	if ended != nil || !reusable || req.Last || !p.put(c) {
		c.Close()
	}
	return resp, classify(err, p.origin.Address)
}

func (p *Pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c
}

func (p *Pool) put(c *conn) bool {
	c.returnInput()
	c.idleSince = clock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.idle = append(p.idle, c)
	}
	return !p.closed
}

// close closes the idle connections now, and the others when their exchange ends.
func (p *Pool) close() {
	if p.http2 != nil {
		p.http2.close()
	}
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, c := range idle {
		c.Close()
	}
}

// Pools holds a pool for each origin that has been asked for.
type Pools struct {
	dialer *Dialer
	mu     sync.Mutex
	pools  map[Origin]*Pool
	closed bool
}

// NewPools returns a set of pools that shares no connection with any other.
func NewPools(d *Dialer) *Pools { return &Pools{dialer: d, pools: map[Origin]*Pool{}} }

// For returns an origin's pool.
func (s *Pools) For(o Origin) *Pool {
	o.Host = o.Address
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pools[o]
	if p == nil {
		if p = newPool(s.dialer, o); s.closed {
			p.close()
		}
		s.pools[o] = p
	}
	return p
}

// Close leaves no connection open, once the exchanges that are out have ended.
func (s *Pools) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, p := range s.pools {
		p.close()
	}
}
