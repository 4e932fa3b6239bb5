package serve

import (
	"context"
	"reflect"
	"time"
)

// Bounds on what is kept between calls.
const (
	maxIdleWorkers = 4096
	maxKeptBuffer  = 64 << 10
)

// worker is a goroutine that runs call after call, so that its grown stack
// and its buffers are paid for once.
type worker struct {
	calls   chan *Call
	result  []byte
	timings []time.Duration
}

// dispatch needs s.mu.
func (s *Server) dispatch(c *Call) {
	last := len(s.idle) - 1
	if last < 0 {
		s.enqueue(c)
		return
	}
	s.idle[last].calls <- c
	s.idle = s.idle[:last]
}

func (s *Server) work(w *worker, c *Call) {
	for c != nil {
		w.result, w.timings = w.result[:0], w.timings[:0]
		reply := c.outcome(guard(func() error { return c.template.handle(c, w) }))
		w.attach(&reply)
		_ = c.CloseOnCancel(nil)

		s.mu.Lock()
		s.answer(c, &reply)
		next := s.hiring.next()
		s.hiring.freed++
		rest := next == nil && !s.halted && len(s.idle) < maxIdleWorkers
		if rest {
			s.idle = append(s.idle, w)
		}
		s.mu.Unlock()

		c.end(context.Canceled) // releases the contexts derived from it
		if cap(w.result) > maxKeptBuffer {
			w.result = nil
		}
		if c = next; rest {
			c = <-w.calls
		}
	}
}

// keep encodes a handler's result, if it is an answer and anything reads it.
// A stream's is kept whatever the error, since a cancel is its usual end.
func (w *worker) keep(t *template, result reflect.Value, err error) {
	w.timings = t.result.AppendTimings(w.timings, result)
	if t.reads != nil && (err == nil || t.message != nil || rejected(err)) {
		w.result = t.result.Encode(w.result, result, t.reads)
	}
}
