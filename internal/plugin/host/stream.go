package host

import (
	"fmt"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// Stream carries one worker's calls to a provider, and their replies back. Its methods are safe for concurrent use.
type Stream struct {
	shared *multiplexer
	// lastStartBy is the send deadline that Send was last given. It is guarded by shared.mu.
	lastStartBy int64

	deliverMu sync.Mutex
	deliver   func([]call.Reply) // nil once the process is done
}

// Open opens a worker's stream. The ids of its calls must hold the worker's number, as call.WorkerOf reads it.
//
// Replies go to deliver, which is never called concurrently, and may block to slow the provider down. deliver must copy
// the elements that it keeps (their strings stay valid), and must not call Close.
func (p *Process) Open(worker int, deliver func([]call.Reply)) (*Stream, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case worker < 0 || worker >= call.MaxWorkers:
		return nil, fmt.Errorf("there is no worker %d", worker)
	case p.ending || p.streams[worker] != nil:
		return nil, fmt.Errorf("provider %q has a stream for worker %d already, or has stopped", p.name, worker)
	}
	s := &Stream{shared: p.shared, deliver: deliver}
	p.shared.add(worker, s)
	if len(p.streams) == 0 {
		if err := p.run(); err != nil {
			return nil, p.requestError(err)
		}
	}
	p.streams[worker] = s
	return s, nil
}

// Send queues a batch, and keeps no reference to it. It never blocks.
//
// A call that has not begun by startBy, the agent's send deadline, is not sent; the zero time means no deadline. A
// later startBy that arrives in time also applies to calls waiting in the provider, so send an empty batch when it
// changes.
func (s *Stream) Send(b *call.Batch, startBy time.Time) {
	var startByMs int64
	if !startBy.IsZero() {
		startByMs = startBy.UnixMilli()
	}
	startByMs = s.shared.deadlineFor(s, startByMs)
	var refused []call.Reply
	for i := range b.Calls {
		c := &b.Calls[i]
		if len(c.Args) > wire.MaxValueBytes {
			refused = append(refused, call.Reply{
				ID: c.ID, Status: call.StatusFailed, ErrorKind: "invalid_argument",
				Error: fmt.Sprintf("the arguments are over the limit of %d MiB", wire.MaxValueBytes>>20),
			})
			continue
		}
		queued := s.enqueue(startByMs, func(m []byte) []byte { return wire.AppendCall(m, c) })
		if !queued {
			refused = append(refused, call.Reply{ID: c.ID, Status: call.StatusNotSent})
		}
	}
	s.enqueue(startByMs, func(m []byte) []byte { return wire.AppendCleanup(m, b) })
	if refused != nil {
		go s.deliverReplies(refused)
	}
}

func (s *Stream) enqueue(startBy int64, add func([]byte) []byte) bool {
	return s.shared.outbox.Write(startBy, func(message []byte) []byte {
		if len(message) == 0 {
			message = wire.AppendStartBy(message, startBy)
		}
		return add(message)
	})
}

func (s *Stream) deliverReplies(replies []call.Reply) {
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	if s.deliver != nil {
		s.deliver(replies)
	}
}

// stopDelivering waits for a delivery that is under way, and drops any later replies.
func (s *Stream) stopDelivering() {
	s.deliverMu.Lock()
	defer s.deliverMu.Unlock()
	s.deliver = nil
}
