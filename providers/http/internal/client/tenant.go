package client

import (
	"maps"
	"sync"

	"github.com/simload/simload/providers/http/internal/transport"
)

// tenant is a simulated client that has connections of its own. They are
// closed when it ends, or when the settings that they were made under do.
type tenant struct {
	mu    sync.Mutex
	pools map[*Client]*transport.Pools
	ended bool
}

// poolsOf returns the tenant's connections under c, or nil if either has ended.
func (t *tenant) poolsOf(c *Client) *transport.Pools {
	t.mu.Lock()
	defer t.mu.Unlock()
	if pools := t.pools[c]; pools != nil || t.ended {
		return pools
	}
	maps.DeleteFunc(t.pools, func(old *Client, _ *transport.Pools) bool { return old.closed() })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.private == nil {
		return nil
	}
	if t.pools == nil {
		t.pools = map[*Client]*transport.Pools{}
	}
	pools := transport.NewPools(c.dialer)
	t.pools[c], c.private[t] = pools, pools
	return pools
}

func (c *Client) closed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.private == nil
}

// Close is called by the SDK when the client ends.
func (t *tenant) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c, pools := range t.pools {
		c.mu.Lock()
		delete(c.private, t)
		c.mu.Unlock()
		pools.Close()
	}
	t.pools, t.ended = nil, true
	return nil
}
