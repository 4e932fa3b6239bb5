package client

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/perworker"
)

// channels chooses the connection of each call. If their number is set, the calls of all workers take turns over that
// many. Otherwise each worker has one of its own, so that workers share no lock and no reading goroutine.
type channels struct {
	create   func() (*channel, error)
	shared   []*channel // nil unless the number is set
	byWorker perworker.Values[workerChannels]

	mu     sync.Mutex
	all    []*channel
	closed bool
}

// workerChannels is one worker's part of channels.
type workerChannels struct {
	turn atomic.Int64 // counts the worker's calls on the shared channels
	own  atomic.Pointer[channel]
}

// newChannels connects nothing. A count of zero means one for each worker.
func newChannels(count int, create func() (*channel, error)) (*channels, error) {
	c := &channels{create: create}
	for range count {
		ch, err := create()
		if err != nil {
			return nil, errors.Join(err, c.close())
		}
		c.all = append(c.all, ch)
	}
	c.shared = c.all
	return c, nil
}

// next returns the channel for a worker's next call.
func (c *channels) next(worker int) (*channel, error) {
	w := c.byWorker.Of(worker)
	if c.shared != nil {
		// Each worker starts at another channel, so that a few calls from each still spread.
		turn := int64(worker) + w.turn.Add(1)
		return c.shared[turn%int64(len(c.shared))], nil
	}
	if ch := w.own.Load(); ch != nil {
		return ch, nil
	}
	return c.createOwn(w)
}

func (c *channels) createOwn(w *workerChannels) (*channel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, sdk.ErrNotSent
	}
	if ch := w.own.Load(); ch != nil {
		return ch, nil
	}
	ch, err := c.create()
	if err != nil {
		return nil, err
	}
	c.all = append(c.all, ch)
	w.own.Store(ch)
	return ch, nil
}

func (c *channels) close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, ch := range c.all {
		err = errors.Join(err, ch.Close())
	}
	return err
}
