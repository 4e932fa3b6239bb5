package transport

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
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
		if !errors.Is(err, errStale) {
			return resp, err
		}
		// Nothing was written, so to go on to another connection is not a retry.
	}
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

// connection returns the idle connection that was used last, or a new one.
func (p *Pool) connection(ctx context.Context, t *Timings) (*conn, error) {
	if c := p.take(); c != nil {
		return c, nil
	}
	l, err := p.dialer.dial(ctx, p.origin, t)
	if err != nil {
		return nil, err
	}
	return newConn(l), nil
}

func (p *Pool) exchangeOn(ctx context.Context, c *conn, req *Request, keep Keep, t *Timings) (resp Response, err error) {
	if ended := sdk.CloseOnCancel(ctx, c); ended != nil {
		c.Close()
		return resp, errors.Join(sdk.Ready(ctx), ended)
	}
	reusable, head := false, req.Method == http.MethodHead
	switch err = c.send(req.Text); {
	case err == nil:
		resp, reusable, err = c.receive(ctx, head, keep, t)
	case !errors.Is(err, errStale):
		// A server may answer, say with 413, and hang up before it has read the body.
		if early, _, unanswered := c.receive(ctx, head, keep, t); unanswered == nil {
			resp, err = early, nil
		} else if network.IsAlert(unanswered) {
			err = unanswered
		}
	}
	if err == nil {
		if resp.Location == "" {
			sdk.StopClock(ctx)
		}
		if keep.Headers {
			resp.Headers = c.headers()
		}
	}
	if sdk.CloseOnCancel(ctx, nil) != nil || !reusable || req.Last || !p.put(c) {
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
	c.wake()
	return c
}

func (p *Pool) put(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		c.rest()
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
