package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// closingTime bounds the work of stopping a statement and closing its connection.
const closingTime = 5 * time.Second

// pooled is a connection, with the times that limit its life.
type pooled struct {
	connection
	idleSince time.Time
	expires   time.Time // zero for never
}

func (c *pooled) expired(now time.Time) bool { return !c.expires.IsZero() && now.After(c.expires) }

// pool lends connections. A place is held from before one is made or taken
// until it is idle or closed, so statements that time out cannot pile up at the server.
type pool struct {
	poolOptions
	database database
	places   chan struct{}
	closing  sync.WaitGroup

	// wanted wakes maintain, which stop ends.
	wanted      chan struct{}
	stop        context.CancelFunc
	maintaining sync.WaitGroup

	mu   sync.Mutex
	idle []*pooled
}

func newPool(db database, options poolOptions) *pool {
	p := &pool{poolOptions: options, database: db, places: make(chan struct{}, options.maxOpen), wanted: make(chan struct{}, 1)}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.maintaining.Go(func() { p.maintain(ctx) })
	return p
}

// take returns a connection, and how long it took to make if it is new.
func (p *pool) take(ctx context.Context) (c *pooled, connecting time.Duration, err error) {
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
		c, err = p.connect(ctx)
	}
	if err != nil {
		<-p.places
		return nil, 0, err
	}
	return c, time.Since(began), nil
}

func (p *pool) connect(ctx context.Context) (*pooled, error) {
	conn, err := p.database.connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &pooled{connection: conn}
	if p.lifetime > 0 {
		c.expires = time.Now().Add(p.lifetime).Add(rand.N(max(p.jitter, 1))) //nolint:gosec // no secret
	}
	return c, nil
}

func (p *pool) takeIdle(ctx context.Context) *pooled {
	for {
		c := p.pop()
		if c == nil || p.usable(ctx, c) {
			return c
		}
		p.closing.Go(func() { shut(c) })
	}
}

func (p *pool) usable(ctx context.Context, c *pooled) bool {
	now := time.Now()
	if c.expired(now) {
		return false
	}
	if p.pingTimeout == 0 || now.Sub(c.idleSince) < checkAfter || sdk.Ready(ctx) != nil {
		return c.alive(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, p.pingTimeout)
	defer cancel()
	return c.ping(ctx) == nil
}

func (p *pool) pop() (c *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *pool) giveBack(c *pooled, discard bool) {
	if discard || !c.reusable() {
		p.closing.Go(func() {
			shut(c)
			<-p.places
		})
		return
	}
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	<-p.places // under the lock, so that reserveSpare does not count the connection twice
}

// askForMinimum is called as a statement is sent, so that connections are opened only while load is.
func (p *pool) askForMinimum() {
	if p.minOpen == 0 && p.minIdle == 0 {
		return
	}
	select {
	case p.wanted <- struct{}{}:
	default:
	}
}

// maintain opens and closes idle connections. After a failure to connect, it opens none until the next check.
func (p *pool) maintain(ctx context.Context) {
	checks := time.NewTicker(p.checkPeriod)
	defer checks.Stop()
	wanted := p.wanted
	for {
		select {
		case <-ctx.Done():
			return
		case <-checks.C:
			p.closeOld()
			wanted = p.wanted
			select {
			case <-wanted: // the load that asked may have stopped since
			default:
			}
		case <-wanted:
			if p.openMinimum(ctx) != nil {
				wanted = nil
			}
		}
	}
}

func (p *pool) openMinimum(ctx context.Context) error {
	for p.reserveSpare() {
		limited, cancel := context.WithTimeout(ctx, closingTime)
		c, err := p.connect(limited)
		cancel()
		if err != nil {
			<-p.places
			return err
		}
		p.giveBack(c, false)
	}
	return nil
}

// reserveSpare takes a place if another idle connection is wanted and allowed.
func (p *pool) reserveSpare() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := len(p.idle) + len(p.places)
	if open >= p.maxOpen || open >= p.minOpen && len(p.idle) >= p.minIdle {
		return false
	}
	select {
	case p.places <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p *pool) closeOld() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	spare := len(p.idle) - max(p.minIdle, p.minOpen-len(p.places))
	p.idle = slices.DeleteFunc(p.idle, func(c *pooled) bool {
		unused := p.idleTime > 0 && spare > 0 && now.Sub(c.idleSince) > p.idleTime
		if !unused && !c.expired(now) {
			return false
		}
		spare--
		p.closing.Go(func() { shut(c) })
		return true
	})
}

func shut(c connection) {
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	c.close(ctx)
}

// Close returns once every statement that was cut short has been stopped.
func (p *pool) Close() error {
	p.stop()
	p.maintaining.Wait()
	for c := p.pop(); c != nil; c = p.pop() {
		p.closing.Go(func() { shut(c) })
	}
	p.closing.Wait()
	return nil
}
