package serve

import (
	"context"
	"reflect"
	"runtime"
	"time"
)

// Bounds on what is kept between calls.
const (
	maxIdleWorkers  = 4096
	maxPooledBuffer = 64 << 10
)

// callsPerYield is how many calls a worker handles in a row before it lets other goroutines run.
const callsPerYield = 256

// worker is a goroutine that handles one call after another, to reuse its grown stack and its buffers.
type worker struct {
	wake    chan struct{}
	result  []byte
	timings []time.Duration
	handled int
}

// wakeWorker makes sure that a worker will take the next queued call. Only one worker is woken at a time, and it wakes
// the next as it takes a call. So if handlers return without blocking, one worker handles a whole batch. The caller
// must hold s.mu.
func (s *Server) wakeWorker() {
	p, last := &s.workers, len(s.idle)-1
	switch {
	case p.waking || len(p.queue) == 0:
	case last >= 0:
		s.idle[last].wake <- struct{}{}
		s.idle = s.idle[:last]
		p.waking = true
	case !p.growing:
		p.growing, p.finished = true, 0
		go s.grow()
	}
}

func (s *Server) work(c *Call) {
	for w := (&worker{wake: make(chan struct{}, 1)}); c != nil; {
		w.result, w.timings = w.result[:0], w.timings[:0]
		reply := c.finalReply(catchPanic(func() error { return c.template.handle(c, w) }))
		w.attachResult(&reply)
		_ = c.CloseOnCancel(nil)

		s.mu.Lock()
		s.answer(c, &reply)
		s.workers.finished++
		next, idle := s.assign(w)
		s.mu.Unlock()

		c.releaseMemory()
		c.cancelContext(context.Canceled) // releases the contexts derived from it
		w.handled++
		if w.handled%callsPerYield == 0 && next != nil {
			runtime.Gosched() // lets its replies be sent while it handles the rest
		}
		if cap(w.result) > maxPooledBuffer {
			w.result = nil
		}
		for c = next; idle; {
			if _, open := <-w.wake; !open {
				return
			}
			s.mu.Lock()
			s.workers.waking = false
			c, idle = s.assign(w)
			s.mu.Unlock()
		}
	}
}

// assign returns a worker's next call. If there is none, the worker is either added to the idle list or must exit.
// The caller must hold s.mu.
func (s *Server) assign(w *worker) (c *Call, idle bool) {
	c = s.workers.dequeue()
	switch {
	case c != nil:
		s.wakeWorker()
	case !s.halted && len(s.idle) < maxIdleWorkers:
		s.idle = append(s.idle, w)
		return nil, true
	default:
		s.workers.size--
	}
	return c, false
}

// encodeResult encodes a handler's result, if the target answered and the configuration reads it. A stream's result is
// encoded whatever the error, since a stream usually ends by being cancelled.
func (w *worker) encodeResult(t *template, result reflect.Value, err error) {
	w.timings = t.result.AppendTimings(w.timings, result)
	if t.reads != nil && (err == nil || t.message != nil || isRejection(err)) {
		w.result = t.result.Encode(w.result, result, t.reads)
	}
}
