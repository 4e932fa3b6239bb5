package socket

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/sdk"
)

var errNotConnected = errors.New(
	"the client has no open connection of this name; run websocket_connect first, or in a background block")

// client holds one client's connections, by name.
type client struct {
	mu      sync.Mutex
	open    map[string]*connection // nil once the client has ended
	changed chan struct{}          // closed when a connection is added, if anything waits
}

func clientOf(ctx context.Context) (*client, error) {
	c, err := sdk.PerClient(ctx, func(context.Context) (*client, error) {
		return &client{open: map[string]*connection{}}, nil
	})
	if err != nil {
		return nil, sdk.ErrNotSent
	}
	return c, nil
}

// add stores conn under name until it closes, and starts reading it. It closes any connection that conn replaces.
func (c *client) add(name string, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	go func() {
		conn.read()
		c.remove(name, conn)
	}()
	replaced := conn
	if c.open != nil {
		replaced, c.open[name] = c.open[name], conn
	}
	if replaced != nil {
		go replaced.shutdown(websocket.StatusGoingAway)
	}
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *client) remove(name string, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[name] == conn {
		delete(c.open, name)
	}
}

// take removes and returns a connection, for the caller to close. It returns nil if none is open.
func (c *client) take(name string) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.open[name]
	delete(c.open, name)
	if conn == nil || conn.hasEnded() {
		return nil
	}
	return conn
}

// find returns an open connection, or else a channel that is closed when a connection is added.
func (c *client) find(name string, to endpoint) (*connection, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.open[name]; conn != nil && conn.to != to {
		// base_url has changed, and nothing more may go to the old one.
		delete(c.open, name)
		go conn.shutdown(websocket.StatusGoingAway)
	} else if conn != nil && !conn.hasEnded() {
		return conn, nil
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return nil, c.changed
}

// await waits for a connection to be open. It gives up just before the call's timeout, which would otherwise blame the
// target for not answering.
func (c *client) await(ctx context.Context, name string, to endpoint) (*connection, error) {
	conn, changed := c.find(name, to)
	if conn != nil {
		return conn, nil
	}
	began := time.Now()
	defer func() { sdk.Queued(ctx, time.Since(began)) }()
	var giveUp <-chan time.Time
	if deadline, limited := ctx.Deadline(); limited {
		giveUp = time.After(time.Until(deadline) / 10 * 9)
	}
	for conn == nil {
		select {
		case <-changed:
			conn, changed = c.find(name, to)
		case <-giveUp:
			return nil, sdk.Kind(errNotConnected, "not_connected")
		case <-ctx.Done():
			return nil, errors.Join(sdk.Ready(ctx), ctx.Err())
		}
	}
	return conn, nil
}

// Close closes the connections of a client that has ended.
func (c *client) Close() error {
	c.mu.Lock()
	open := c.open
	c.open = nil
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range open {
		closing.Go(func() { conn.shutdown(websocket.StatusGoingAway) })
	}
	closing.Wait()
	return nil
}
