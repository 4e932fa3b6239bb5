package serve

import (
	"os"
	"runtime"
)

// Up to eagerWorkers workers are started as soon as calls wait. Beyond that, at most workersPerRound are started before
// the existing ones get to run.
const (
	eagerWorkers    = 256
	workersPerRound = 16
)

// workerPool holds the queue of calls, and adds workers only while the existing ones are blocked.
//
// Starting a worker for every call at once would turn any stall into a collapse. Each call of the backlog would open
// its own connection before any reply had been read, which costs several times as much as a request, so the backlog
// would grow. Instead, calls queue and workers are added in small rounds. Between rounds, every worker whose answer has
// arrived runs first and takes from the queue. Against a slow target no answers arrive, so the rounds take microseconds
// and no call waits long.
type workerPool struct {
	// These are guarded by Server.mu.
	queue []*Call
	// finished counts the workers that have finished a call in this round.
	finished int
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
