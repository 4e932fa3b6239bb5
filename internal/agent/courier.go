package agent

import (
	"context"
	"fmt"
	"sync"

	"github.com/simload/simload/internal/metrics"
)

// courier takes samples from the engine's loop to the store, in order. Its
// queue grows by one a second for each run, and only while the store is slow;
// a store that fails for longer than the heartbeat ends the incarnation.
type courier struct {
	*agent
	waiting chan struct{}
	// delivered counts the samples that have left the queue.
	delivered int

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

func (c *courier) run(ctx context.Context, g *gauges) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.waiting:
		}
		if err := c.deliver(ctx, g.hear); err != nil {
			return fmt.Errorf("halted, because figures could not be stored: %w", err)
		}
	}
}

// deliver empties the queue. A sample keeps its place and id until it is stored,
// so a later call loses none and counts none twice.
func (c *courier) deliver(ctx context.Context, stored func(metrics.Sample)) error {
	for {
		c.mu.Lock()
		queue := c.queue
		c.mu.Unlock()
		if len(queue) == 0 {
			return nil
		}
		s, id := queue[0], fmt.Sprintf("%s.%d", c.id, c.delivered+1)
		if err := c.badger(ctx, c.timeout(), func(ctx context.Context) error { return c.store.PutSample(ctx, id, s) }); err != nil {
			return err
		}
		c.mu.Lock()
		c.queue[0], c.queue = metrics.Sample{}, c.queue[1:]
		c.mu.Unlock()
		c.delivered++
		stored(s)
		c.export.add(s)
	}
}

func (c *courier) cutShort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.queue {
		c.queue[i].MarkInterrupted()
	}
}
