package serve

import (
	"context"
	"reflect"
	"runtime"
	"time"
)

// Bounds on what is kept between calls.
const (
	maxIdleWorkers = 4096
	maxKeptBuffer  = 64 << 10
)

// callsARun is how many calls a worker does in a row before it lets others run.
const callsARun = 256

// worker is a goroutine that runs call after call, so that its grown stack
// and its buffers are paid for once.
type worker struct {
	wake    chan struct{}
	result  []byte
	timings []time.Duration
	done    int
}

// rouse sees to it that someone will take the next call of the queue. Only one
// worker is woken at a time, and wakes the next as it takes a call: when handlers
// return without waiting, one worker does a whole batch. It needs s.mu.
func (s *Server) rouse() {
	h, last := &s.hiring, len(s.idle)-1
	switch {
	case h.waking || len(h.queue) == 0:
	case last >= 0:
		s.idle[last].wake <- struct{}{}
		s.idle, h.waking = s.idle[:last], true
	case !h.active:
		h.active, h.freed = true, 0
		go s.hire()
	}
}

func (s *Server) work(c *Call) {
	for w := (&worker{wake: make(chan struct{}, 1)}); c != nil; {
		w.result, w.timings = w.result[:0], w.timings[:0]
		reply := c.outcome(guard(func() error { return c.template.handle(c, w) }))
		w.attach(&reply)
		_ = c.CloseOnCancel(nil)

		s.mu.Lock()
		s.answer(c, &reply)
		s.hiring.freed++
		next, rests := s.assign(w)
		s.mu.Unlock()

		c.releaseMemory()
		c.end(context.Canceled) // releases the contexts derived from it
		if w.done++; w.done%callsARun == 0 && next != nil {
			runtime.Gosched() // so that its replies are on their way while it does the rest
		}
		if cap(w.result) > maxKeptBuffer {
			w.result = nil
		}
		for c = next; rests; {
			if _, open := <-w.wake; !open {
				return
			}
			s.mu.Lock()
			s.hiring.waking = false
			c, rests = s.assign(w)
			s.mu.Unlock()
		}
	}
}

// assign gives a worker its next call, or has it rest, or neither if it is to end. It needs s.mu.
func (s *Server) assign(w *worker) (c *Call, rests bool) {
	if c = s.hiring.next(); c != nil {
		s.rouse()
	} else if rests = !s.halted && len(s.idle) < maxIdleWorkers; rests {
		s.idle = append(s.idle, w)
	} else {
		s.hiring.workers--
	}
	return c, rests
}

// keep encodes a handler's result, if it is an answer and anything reads it.
// A stream's is kept whatever the error, since a cancel is its usual end.
func (w *worker) keep(t *template, result reflect.Value, err error) {
	w.timings = t.result.AppendTimings(w.timings, result)
	if t.reads != nil && (err == nil || t.message != nil || rejected(err)) {
		w.result = t.result.Encode(w.result, result, t.reads)
	}
}
