package serve

import (
	"context"
	"os"
	"reflect"
	"runtime"
	"time"
)

const (
	eagerWorkers    = 256      // how many workers start as soon as calls wait
	workersPerRound = 16       // beyond eagerWorkers, how many start before the existing workers get to run
	callsPerYield   = 256      // how many calls a worker handles in a row before it lets other goroutines run
	maxIdleWorkers  = 4096     // how many workers are kept while there are no calls
	maxPooledBuffer = 64 << 10 // the largest buffer, in bytes, that is kept for another call
)

// workerPool holds the queue of calls, and adds workers only while the existing ones are blocked.
//
// Starting a worker for every call at once would turn any stall into a collapse. Each call of the backlog would open
// its own connection before any reply had been read, which costs several times as much as a request, so the backlog
// would grow. Instead, calls queue and workers are added in small rounds. Between rounds, every worker whose answer has
// arrived runs first and takes from the queue. Against a slow target no answers arrive, so the rounds take microseconds
// and no call waits long.
type workerPool struct {
	queue    []*Call // this and the counts and flags below are guarded by Server.mu
	finished int     // how many calls have finished in this round
	size     int
	// growing is set while grow runs. waking is set from when an idle worker is woken until it takes a call.
	growing, waking bool

	// yield reads from this pipe, so that the network poller wakes it together with the workers.
	in, out *os.File
}

// dequeue removes and returns the oldest call, or nil. The caller must hold Server.mu.
func (p *workerPool) dequeue() (c *Call) {
	if len(p.queue) > 0 {
		c = p.queue[0]
		p.queue[0], p.queue = nil, p.queue[1:]
	}
	return c
}

func (s *Server) grow() {
	for s.growOnce() {
		s.workers.yield()
	}
}

// growOnce starts one round of workers, and reports whether calls are still waiting.
func (s *Server) growOnce() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.workers
	for range min(len(p.queue), max(eagerWorkers-p.size, workersPerRound-p.finished)) {
		p.size++
		go s.work(p.dequeue())
	}
	p.finished, p.growing = 0, len(p.queue) > 0
	return p.growing
}

// yield returns once the Go scheduler has run out of work and polled the network. Errors only make it return sooner.
func (p *workerPool) yield() {
	go func() { _, _ = p.out.Write([]byte{0}) }()
	_, _ = p.in.Read(make([]byte, 1))
	runtime.Gosched()
}

// worker is a goroutine that handles one call after another, to reuse its grown stack and its buffers.
type worker struct {
	wake    chan struct{}
	result  []byte
	timings []time.Duration
	handled int
}

// wakeWorker makes sure that a worker will take the next queued call. Only one worker is woken at a time, and it wakes
// another when it takes its call. So if handlers never block, one worker handles a whole batch. The caller holds s.mu.
func (s *Server) wakeWorker() {
	p, last := &s.workers, len(s.idleWorkers)-1
	switch {
	case p.waking || len(p.queue) == 0:
	case last >= 0:
		s.idleWorkers[last].wake <- struct{}{}
		s.idleWorkers = s.idleWorkers[:last]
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
		s.sendFinalReply(c, &reply)
		s.workers.finished++
		next, idle := s.nextCall(w)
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
			c, idle = s.nextCall(w)
			s.mu.Unlock()
		}
	}
}

// nextCall returns a worker's next call. If there is none, the worker is either added to the idle list or must exit.
// The caller must hold s.mu.
func (s *Server) nextCall(w *worker) (c *Call, idle bool) {
	c = s.workers.dequeue()
	switch {
	case c != nil:
		s.wakeWorker()
	case !s.halted && len(s.idleWorkers) < maxIdleWorkers:
		s.idleWorkers = append(s.idleWorkers, w)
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
