package serve

import (
	"os"
	"reflect"
	"runtime"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

const (
	eagerExecutors    = 256      // how many executors start as soon as calls wait
	executorsPerRound = 16       // beyond eagerExecutors, how many start before the existing ones get to run
	callsPerYield     = 256      // how many calls an executor handles in a row before it lets other goroutines run
	maxIdleExecutors  = 4096     // how many executors are kept while there are no calls
	maxPooledBuffer   = 64 << 10 // the largest buffer, in bytes, that is kept for another call
)

// executor is a goroutine that handles one call after another, to reuse its grown stack and its buffers.
type executor struct {
	wake     chan struct{}
	result   []byte
	timings  []time.Duration
	counters []int64
	details  details
}

// executorPool holds a stream's queue of calls, and adds executors only while the existing ones are blocked.
//
// Starting an executor for every call at once would turn any stall into a collapse. Each call of the backlog would open
// its own connection before any reply had been read, which costs several times as much as a request, so the backlog
// would grow. Instead, calls queue and executors are added in small rounds. Between rounds, every executor whose answer
// has arrived runs first and takes from the queue. Against a slow target no answers arrive, so the rounds take
// microseconds and no call waits long.
//
// All but poller is guarded by stream.mu.
type executorPool struct {
	queue    callQueue
	idle     []*executor
	finished int // how many calls have finished in this round
	size     int
	// growing is set while grow runs. waking is set from when an idle executor is woken until it takes a call.
	growing, waking bool

	poller poller
}

func (p *executorPool) endIdle() {
	for _, e := range p.idle {
		close(e.wake)
	}
	p.size -= len(p.idle)
	p.idle = nil
}

// callQueue is a first-in, first-out list that runs through its calls.
type callQueue struct{ first, last *Call }

func (q *callQueue) empty() bool { return q.first == nil }

func (q *callQueue) push(c *Call) {
	if q.empty() {
		q.first = c
	} else {
		q.last.nextInQueue = c
	}
	q.last = c
}

// pop removes and returns the oldest call, or nil.
func (q *callQueue) pop() *Call {
	c := q.first
	if c != nil {
		q.first, c.nextInQueue = c.nextInQueue, nil
	}
	if q.empty() {
		q.last = nil
	}
	return c
}

// poller is a pipe to read from, so that the network poller wakes a goroutine together with the executors. Without the
// pipe, or after an error, yield only returns sooner.
type poller struct{ in, out *os.File }

func (p *poller) open()  { p.in, p.out, _ = os.Pipe() }
func (p *poller) close() { _, _ = p.in.Close(), p.out.Close() }

// yield returns once the Go scheduler has run out of work and polled the network.
func (p *poller) yield() {
	go func() { _, _ = p.out.Write([]byte{0}) }()
	_, _ = p.in.Read(make([]byte, 1))
	runtime.Gosched()
}

func (s *stream) grow() {
	for s.growOnce() {
		s.executors.poller.yield()
	}
}

// growOnce starts one round of executors, and reports whether calls are still waiting.
func (s *stream) growOnce() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.executors
	for round := max(eagerExecutors-p.size, executorsPerRound-p.finished); round > 0 && !p.queue.empty(); round-- {
		p.size++
		go s.execute(p.queue.pop())
	}
	p.finished, p.growing = 0, !p.queue.empty()
	return p.growing
}

// wakeExecutor makes sure that an executor will take the next queued call. Only one is woken at a time, and it wakes
// another when it takes its call. So if handlers never block, one executor handles a whole batch. The caller must hold
// s.mu.
func (s *stream) wakeExecutor() {
	p := &s.executors
	switch last := len(p.idle) - 1; {
	case p.waking || p.queue.empty():
	case last >= 0:
		p.idle[last].wake <- struct{}{}
		p.idle, p.waking = p.idle[:last], true
	case !p.growing:
		p.growing, p.finished = true, 0
		go s.grow()
	}
}

// execute is an executor's goroutine, and c its first call.
func (s *stream) execute(c *Call) {
	e := &executor{wake: make(chan struct{}, 1)}
	for inARow := 1; c != nil; inARow++ {
		next, idle := s.handle(e, c)
		c = next
		switch {
		case idle:
			c, inARow = s.awaitCall(e), 0
		case inARow%callsPerYield == 0:
			runtime.Gosched() // lets its replies be sent while it handles the rest
		}
	}
}

// handle runs a call's handler and sends its reply. It returns what nextCall does.
func (s *stream) handle(e *executor, c *Call) (next *Call, idle bool) {
	e.result, e.timings, e.counters = e.result[:0], e.timings[:0], e.counters[:0]
	var reply call.Reply
	c.finalReply(&reply, catchPanic(func() error { return c.template.handle(c, e) }))
	e.attachResult(&reply)
	c.handlerReturned()

	s.mu.Lock()
	s.sendFinalReply(c, &reply)
	if cap(e.result) > maxPooledBuffer {
		e.result = nil
	}
	s.executors.finished++
	next, idle = s.nextCall(e)
	s.mu.Unlock()

	c.releaseMemory()
	return next, idle
}

// awaitCall returns an idle executor's next call, or nil if it must exit.
func (s *stream) awaitCall(e *executor) (c *Call) {
	for idle := true; idle; {
		if _, open := <-e.wake; !open {
			return nil
		}
		s.mu.Lock()
		s.executors.waking = false
		c, idle = s.nextCall(e)
		s.mu.Unlock()
	}
	return c
}

// nextCall returns an executor's next call. If there is none, the executor is either added to the idle list or must
// exit. The caller must hold s.mu.
func (s *stream) nextCall(e *executor) (c *Call, idle bool) {
	p := &s.executors
	c = p.queue.pop()
	switch {
	case c != nil:
		s.wakeExecutor()
	case !s.halted && len(p.idle) < maxIdleExecutors:
		p.idle = append(p.idle, e)
		return nil, true
	default:
		p.size--
	}
	return c, false
}

// encodeResult encodes a handler's result, if the target answered and the configuration reads it. A stream's result is
// encoded whatever the error, since a stream usually ends by being cancelled.
func (e *executor) encodeResult(t *template, result reflect.Value, err error) {
	e.timings = t.result.AppendTimings(e.timings, result)
	e.counters = t.result.AppendCounters(e.counters, result)
	if t.reads != nil && (err == nil || t.message != nil || isRejection(err)) {
		e.result = t.result.Encode(e.result, result, t.reads)
	}
}
