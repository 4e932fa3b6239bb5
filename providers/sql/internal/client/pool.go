package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// closingTime bounds the work of stopping a statement and closing its connection.
const closingTime = 5 * time.Second

// pool lends connections. A place is held from before one is made or taken
// until it is idle or closed, so statements that time out cannot pile up at the server.
type pool struct {
	database database
	places   chan struct{}
	closing  sync.WaitGroup

	mu   sync.Mutex
	idle []connection
}

// take returns a connection, and how long it took to make if it is new.
func (p *pool) take(ctx context.Context) (c connection, connecting time.Duration, err error) {
	began := time.Now()
	select {
	case p.places <- struct{}{}:
		c = p.takeIdle(ctx)
	case <-ctx.Done():
		err = errors.Join(sdk.Ready(ctx), ctx.Err())
	}
	sdk.Queued(ctx, time.Since(began))
	if c != nil || err != nil {
		return c, 0, err
	}
	began = time.Now()
	if err = sdk.Ready(ctx); err == nil {
		c, err = p.database.connect(ctx)
	}
	if err != nil {
		<-p.places
		return nil, 0, err
	}
	return c, time.Since(began), nil
}

func (p *pool) takeIdle(ctx context.Context) connection {
	for {
		c := p.pop()
		if c == nil || c.alive(ctx) {
			return c
		}
		p.closing.Go(func() { shut(c) })
	}
}

func (p *pool) pop() (c connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *pool) giveBack(c connection, discard bool) {
	if discard || !c.reusable() {
		p.closing.Go(func() {
			shut(c)
			<-p.places
		})
		return
	}
	p.mu.Lock()
	p.idle = append(p.idle, c)
	p.mu.Unlock()
	<-p.places
}

func shut(c connection) {
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	c.close(ctx)
}

// Close returns once every statement that was cut short has been stopped.
func (p *pool) Close() error {
	for c := p.pop(); c != nil; c = p.pop() {
		p.closing.Go(func() { shut(c) })
	}
	p.closing.Wait()
	return nil
}
