package serve

import (
	"os"
	"runtime"
)

// The first freeHires workers are added as soon as calls wait. After that,
// hiresARound is the most that are added before the others get a turn.
const (
	freeHires   = 256
	hiresARound = 16
)

// hiring adds workers only while those that there are, are waiting.
//
// A worker for every call at once would turn any stall into a collapse: each
// call of the backlog would open its own connection before one reply had been
// read, which costs several times a request, and so the backlog would grow.
// So calls queue, and workers are added a few at a time. Between rounds, every
// worker whose answer has come runs first, and takes from the queue. Against a
// slow target no answers come, the rounds take microseconds, and no call waits long.
type hiring struct {
	// These are guarded by Server.mu.
	queue []*Call
	// freed counts the workers that have finished a call in this round.
	freed   int
	workers int
	// active is set while rounds go on; waking, while an idle worker is on its way.
	active, waking bool

	// The network poller wakes the reader of this pipe together with the workers.
	in, out *os.File
}

// next returns the call that has waited longest, or nil. It needs Server.mu.
func (h *hiring) next() (c *Call) {
	if len(h.queue) > 0 {
		c, h.queue[0], h.queue = h.queue[0], nil, h.queue[1:]
	}
	return c
}

func (s *Server) hire() {
	for s.hireRound() {
		s.hiring.letWorkersRun()
	}
}

// hireRound reports whether calls are still waiting.
func (s *Server) hireRound() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &s.hiring
	for range min(len(h.queue), max(freeHires-h.workers, hiresARound-h.freed)) {
		h.workers++
		go s.work(h.next())
	}
	h.freed, h.active = 0, len(h.queue) > 0
	return h.active
}

// letWorkersRun returns once the scheduler has run out of work and polled the
// network. Errors only make it return sooner.
func (h *hiring) letWorkersRun() {
	go func() { _, _ = h.out.Write([]byte{0}) }()
	_, _ = h.in.Read(make([]byte, 1))
	runtime.Gosched()
}
