// Package http1 exchanges HTTP/1.1 messages with one address. It writes each
// request exactly once, and gives up on it the moment that its call ends.
package http1

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"github.com/simload/simload/plugins/sdk"
)

// Request is a serialised request. Exchange only reads it.
type Request struct {
	Text []byte
	// Head says that the response has no body, whatever its headers claim.
	Head bool
	// Last says that the request asks for its connection to be closed.
	Last bool
}

// Keep says which parts of a response are wanted. The rest is read and dropped.
type Keep struct{ Headers, Body bool }

// Response is the status, and the parts that were kept.
type Response struct {
	Status  int
	Headers map[string]string
	Body    string
}

// Pool holds the connections to one address.
type Pool struct {
	address string
	tls     *tls.Config
	slots   chan struct{} // one element for each connection in use; nil for no limit

	mu     sync.Mutex
	idle   []*conn
	closed bool
}

// NewPool returns a pool of at most limit connections, or of any number if
// limit is zero. It speaks TLS unless config is nil.
func NewPool(address string, config *tls.Config, limit int) *Pool {
	p := &Pool{address: address, tls: config}
	if limit > 0 {
		p.slots = make(chan struct{}, limit)
	}
	return p
}

// Exchange sends a request and reads its response, within the call that ctx belongs to.
func (p *Pool) Exchange(ctx context.Context, req Request, keep Keep) (Response, error) {
	if p.slots != nil {
		if err := p.acquire(ctx); err != nil {
			return Response{}, err
		}
		defer func() { <-p.slots }()
	}
	for {
		c, err := p.connection(ctx)
		if err != nil {
			return Response{}, err
		}
		resp, err := p.exchangeOn(ctx, c, req, keep)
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
	select {
	case p.slots <- struct{}{}:
		if err = sdk.Ready(ctx); err != nil {
			<-p.slots
		}
	case <-ctx.Done():
		err = errors.Join(sdk.Ready(ctx), ctx.Err())
	}
	sdk.Queued(ctx)
	return err
}

// connection returns the idle connection that was used last, or a new one.
func (p *Pool) connection(ctx context.Context) (*conn, error) {
	if c := p.take(); c != nil {
		return c, nil
	}
	c, err := dial(ctx, p.address, p.tls)
	if err != nil {
		return nil, err
	}
	if err := sdk.Ready(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (p *Pool) exchangeOn(ctx context.Context, c *conn, req Request, keep Keep) (resp Response, err error) {
	if ended := sdk.CloseOnCancel(ctx, c); ended != nil {
		c.Close()
		return resp, errors.Join(sdk.Ready(ctx), ended)
	}
	reusable := false
	switch err = c.send(req.Text); {
	case err == nil:
		resp, reusable, err = c.receive(req.Head, keep.Body)
	case !errors.Is(err, errStale):
		// A server may answer, say with 413, and hang up before it has read the body.
		if early, _, unanswered := c.receive(req.Head, keep.Body); unanswered == nil {
			resp, err = early, nil
		}
	}
	if err == nil {
		sdk.StopClock(ctx)
		if keep.Headers {
			resp.Headers = c.headers()
		}
	}
	if sdk.CloseOnCancel(ctx, nil) != nil || !reusable || req.Last || !p.put(c) {
		c.Close()
	}
	return resp, classify(err, p.address)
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.idle = append(p.idle, c)
	}
	return !p.closed
}

// Close closes the idle connections now, and the others when their exchange ends.
func (p *Pool) Close() error {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, c := range idle {
		c.Close()
	}
	return nil
}
