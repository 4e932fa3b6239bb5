package clustersim

import (
	"context"
	"errors"

	"github.com/simload/simload/internal/cluster/sharedqueue"
)

// This file carries the batches of queues between agents, through the store's server.

var errNoResponders = errors.New("no responders")

type queueListener struct {
	ctx     context.Context
	process *process
	deliver func(sharedqueue.Batch, func(sharedqueue.Answer, error))
}

func (io nodeIO) ServeQueues(
	ctx context.Context, agent string, deliver func(sharedqueue.Batch, func(sharedqueue.Answer, error)),
) error {
	io.process.store.queueListeners[agent] = queueListener{ctx, io.process, deliver}
	return nil
}

// CallQueue sends a batch once, in its encoded form. A slow link may add a late copy.
func (io nodeIO) CallQueue(_ context.Context, b sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
	p := io.process
	p.counts["queue batch"]++
	p.store.callQueue(b, func(answer sharedqueue.Answer, err error) { p.carry(func() { reply(answer, err) }) })
	if p.now < p.slowUntil && p.oneIn(3) {
		p.counts["repeated batch"]++
		p.schedule(p.between(0, 2*p.timeout), func() { p.store.callQueue(b, func(sharedqueue.Answer, error) {}) })
	}
}

// callQueue takes a batch from the store to its receiver, and the answer back to the store.
func (s *store) callQueue(sent sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
	l, listens := s.queueListeners[sent.To]
	if !listens || l.process.dead || l.ctx.Err() != nil {
		reply(sharedqueue.Answer{}, errNoResponders)
		return
	}
	b, err := sharedqueue.Decode(sent.Encode())
	if err != nil {
		panic(err)
	}
	l.process.carry(func() {
		l.deliver(b, func(answer sharedqueue.Answer, err error) { l.process.carry(func() { reply(answer, err) }) })
	})
}
