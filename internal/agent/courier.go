package agent

import (
	"context"
	"fmt"
	"sync"

	"github.com/simload/simload/internal/metrics"
)

// courier takes samples from the engine's loop to the store, in order. Its
// queue grows by one a second for each run, and only while the store is slow;
// a store that fails ends the agent.
type courier struct {
	*agent
	waiting chan struct{}

	mu    sync.Mutex
	queue []metrics.Sample
}

func (c *courier) send(s metrics.Sample) {
	s.Agent = c.id
	c.mu.Lock()
	c.queue = append(c.queue, s)
	c.mu.Unlock()
	notify(c.waiting)
}

func (c *courier) run(ctx context.Context) error {
	for sent := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-c.waiting:
		}
		c.mu.Lock()
		queue := c.queue
		c.queue = nil
		c.mu.Unlock()
		for _, s := range queue {
			sent++
			id := fmt.Sprintf("%s.%d", c.id, sent)
			if err := persist(ctx, func() error { return c.store.PutSample(ctx, id, s) }); err != nil {
				return fmt.Errorf("halted, because figures could not be stored: %w", err)
			}
		}
	}
}
