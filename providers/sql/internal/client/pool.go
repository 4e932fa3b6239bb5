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

// backgroundTimeout bounds work that no action waits for: opening a spare connection, or closing one.
const backgroundTimeout = 5 * time.Second

// pooledConn is a connection, with the times that limit its life.
type pooledConn struct {
	connection
	idleSince time.Time
	expires   time.Time // zero for never
}

func (c *pooledConn) isExpired(now time.Time) bool {
	return !c.expires.IsZero() && now.After(c.expires)
}

// connPool is a pool of database connections. A caller holds one of the slots from before it opens or takes a
// connection until the connection is idle or closed, so statements that time out cannot pile up at the server.
type connPool struct {
	poolOptions
	database database
	slots    chan struct{}
	closing  sync.WaitGroup

	// refill wakes the goroutine that opens spare connections, and stop ends that goroutine.
	refill      chan struct{}
	stop        context.CancelFunc
	maintaining sync.WaitGroup

	mu   sync.Mutex
	idle []*pooledConn
}

func newPool(db database, options poolOptions) *connPool {
	p := &connPool{
		poolOptions: options, database: db, slots: make(chan struct{}, options.maxOpen), refill: make(chan struct{}, 1),
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.maintaining.Go(func() { p.maintain(ctx) })
	return p
}

// acquire returns a connection, and how long it took to open if it is new.
func (p *connPool) acquire(ctx context.Context) (c *pooledConn, connectTime time.Duration, err error) {
	began := time.Now()
	select {
	case p.slots <- struct{}{}:
		c = p.takeUsable(ctx)
	case <-ctx.Done():
		err = errors.Join(sdk.Ready(ctx), ctx.Err())
	}
	sdk.Queued(ctx, time.Since(began))
	if c != nil || err != nil {
		return c, 0, err
	}
	began = time.Now()
	err = sdk.Ready(ctx)
	if err == nil {
		c, err = p.connect(ctx)
	}
	if err != nil {
		<-p.slots
		return nil, 0, err
	}
	return c, time.Since(began), nil
}

func (p *connPool) connect(ctx context.Context) (*pooledConn, error) {
	conn, err := p.database.connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &pooledConn{connection: conn}
	if p.lifetime > 0 {
		c.expires = time.Now().Add(p.lifetime).Add(rand.N(max(p.jitter, 1))) //nolint:gosec // no secret
	}
	return c, nil
}

func (p *connPool) takeUsable(ctx context.Context) *pooledConn {
	for c := p.popIdle(); c != nil; c = p.popIdle() {
		usable := p.usable(ctx, c)
		if usable {
			return c
		}
		p.closing.Go(func() { closeConn(c) })
	}
	return nil
}

func (p *connPool) usable(ctx context.Context, c *pooledConn) bool {
	now := time.Now()
	if c.isExpired(now) {
		return false
	}
	if p.pingTimeout == 0 || now.Sub(c.idleSince) < checkAfter || sdk.Ready(ctx) != nil {
		return c.alive(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, p.pingTimeout)
	defer cancel()
	return c.ping(ctx) == nil
}

func (p *connPool) popIdle() (c *pooledConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *connPool) release(c *pooledConn, discard bool) {
	if discard || !c.reusable() {
		p.closing.Go(func() {
			closeConn(c)
			<-p.slots
		})
		return
	}
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	<-p.slots // under the lock, so that reserveSpare does not count the connection twice
}

// requestRefill asks maintain to open connections up to minOpen and minIdle. It is called for each statement, so that
// connections are opened only while there is load.
func (p *connPool) requestRefill() {
	if p.minOpen == 0 && p.minIdle == 0 {
		return
	}
	select {
	case p.refill <- struct{}{}:
	default:
	}
}

// maintain opens and closes idle connections. After a failure to connect, it opens none until the next check.
func (p *connPool) maintain(ctx context.Context) {
	checks := time.NewTicker(p.checkPeriod)
	defer checks.Stop()
	refill := p.refill
	for {
		select {
		case <-ctx.Done():
			return
		case <-checks.C:
			p.closeExpired()
			refill = p.refill
			select {
			case <-refill: // drop an old request, as the load may have stopped since
			default:
			}
		case <-refill:
			if err := p.openMinimum(ctx); err != nil {
				refill = nil
			}
		}
	}
}

func (p *connPool) openMinimum(ctx context.Context) error {
	for {
		reserved := p.reserveSpare()
		if !reserved {
			return nil
		}
		connectCtx, cancel := context.WithTimeout(ctx, backgroundTimeout)
		c, err := p.connect(connectCtx)
		cancel()
		if err != nil {
			<-p.slots
			return err
		}
		p.release(c, false)
	}
}

// reserveSpare takes a slot if another idle connection is needed and allowed.
func (p *connPool) reserveSpare() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := len(p.idle) + len(p.slots)
	if open >= p.maxOpen || open >= p.minOpen && len(p.idle) >= p.minIdle {
		return false
	}
	select {
	case p.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p *connPool) closeExpired() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	spare := len(p.idle) - max(p.minIdle, p.minOpen-len(p.slots))
	p.idle = slices.DeleteFunc(p.idle, func(c *pooledConn) bool {
		unused := p.idleTime > 0 && spare > 0 && now.Sub(c.idleSince) > p.idleTime
		if !unused && !c.isExpired(now) {
			return false
		}
		spare--
		p.closing.Go(func() { closeConn(c) })
		return true
	})
}

func closeConn(c connection) {
	ctx, cancel := context.WithTimeout(context.Background(), backgroundTimeout)
	defer cancel()
	c.close(ctx)
}

// Close closes the idle connections, and waits until every cancelled statement has been stopped.
func (p *connPool) Close() error {
	p.stop()
	p.maintaining.Wait()
	for c := p.popIdle(); c != nil; c = p.popIdle() {
		p.closing.Go(func() { closeConn(c) })
	}
	p.closing.Wait()
	return nil
}
