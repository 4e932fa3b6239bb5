package client

import (
	"maps"
	"sync"

	"github.com/simload/simload/providers/http/internal/transport"
)

// clientPools holds the connections of one simulated client, with connections = "per_client". They are closed when that
// client ends, or when the settings that they were opened under are replaced.
type clientPools struct {
	mu    sync.Mutex
	pools map[*Client]*transport.Pools
	ended bool
}

// poolsFor returns the connections under c's settings. It returns nil if the simulated client has ended or c is closed.
func (p *clientPools) poolsFor(c *Client) *transport.Pools {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pools := p.pools[c]; pools != nil || p.ended {
		return pools
	}
	maps.DeleteFunc(p.pools, func(old *Client, _ *transport.Pools) bool { return old.isClosed() })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.perClient == nil {
		return nil
	}
	if p.pools == nil {
		p.pools = map[*Client]*transport.Pools{}
	}
	pools := transport.NewPools(c.dialer)
	p.pools[c], c.perClient[p] = pools, pools
	return pools
}

func (c *Client) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.perClient == nil
}

// Close is called by the SDK when the client ends.
func (p *clientPools) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, pools := range p.pools {
		c.mu.Lock()
		delete(c.perClient, p)
		c.mu.Unlock()
		pools.Close()
	}
	p.pools, p.ended = nil, true
	return nil
}
