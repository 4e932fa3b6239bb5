package host

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// Stream carries one worker's calls to a provider, and their replies back. Its methods are safe for concurrent use.
type Stream struct {
	outbox *wire.Outbox
	shared *multiplexer // nil if the stream has its own pipes
	// lastStartBy is the send deadline that Send was last given. It is guarded by shared.mu.
	lastStartBy int64

	deliverMu sync.Mutex
	deliver   func([]call.Reply) // nil once the process is done
}

// Open opens a worker's stream. The ids of its calls must hold the worker's number, as call.WorkerOf reads it.
//
// Replies go to deliver, which is never called concurrently, and may block to slow the provider down. deliver must copy
// the elements that it keeps, and their Details. Their other strings and slices stay valid. It must not call Close.
func (p *Process) Open(worker int, deliver func([]call.Reply)) (*Stream, error) {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	if worker < 0 || worker >= call.MaxWorkers || p.streams[worker] != nil {
		return nil, fmt.Errorf("worker %d does not exist, or has a stream to provider %q already", worker, p.name)
	}
	s := &Stream{deliver: deliver}
	// A provider that cannot take pipes, say for lack of descriptors, still has the gRPC stream.
	if !p.takesPipes || p.openPipes(s) != nil {
		if err := p.openShared(worker, s); err != nil {
			return nil, err
		}
	}
	p.streams[worker] = s
	return s, nil
}

// openPipes gives s pipes of its own.
func (p *Process) openPipes(s *Stream) error {
	conn, err := wire.Control{UnixConn: p.control}.Offer()
	if err != nil {
		return err
	}
	s.outbox = wire.NewOutbox(conn)
	return p.startLink(&link{
		outbox: s.outbox, in: wire.NewFrameReader(conn), deliver: s.deliverReplies,
		closeWrite: conn.CloseWrite, release: func() { _ = conn.Close() },
	})
}

// openShared adds s to the gRPC stream, which it opens if needed.
func (p *Process) openShared(worker int, s *Stream) error {
	if p.isEnding() {
		return p.stoppedError()
	}
	if p.shared != nil {
		p.shared.add(worker, s)
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	run, err := p.rpc.Run(ctx)
	if err != nil {
		cancel()
		p.endLink(err)
		return p.requestError(err)
	}
	messages := wire.GRPCStream{Stream: run}
	p.shared = newMultiplexer(wire.NewOutbox(messages))
	p.shared.add(worker, s)
	return p.startLink(&link{
		outbox: s.outbox, in: messages, deliver: p.shared.route, closeWrite: run.CloseSend, release: cancel,
	})
}

// Send sends or queues a batch, and keeps no reference to it. It never blocks.
//
// A call that has not begun by startBy, the agent's send deadline, is not sent; the zero time means no deadline. A
// later startBy that arrives in time also applies to calls waiting in the provider, so send an empty batch when it
// changes.
func (s *Stream) Send(b *call.Batch, startBy time.Time) {
	var startByMs int64
	if !startBy.IsZero() {
		startByMs = startBy.UnixMilli()
	}
	if s.shared != nil {
		startByMs = s.shared.deadlineFor(s, startByMs)
	}
	b, refused := withoutOversized(b)
	queued := s.outbox.AddBatch(b, startByMs)
	if !queued {
		for i := range b.Calls {
			refused = append(refused, call.Reply{ID: b.Calls[i].ID, Status: call.StatusNotSent})
		}
	}
	if refused != nil {
		go s.deliverReplies(refused)
	}
}

// withoutOversized returns b, or a copy of it without the calls that no message can hold, and the replies to those.
func withoutOversized(b *call.Batch) (_ *call.Batch, refused []call.Reply) {
	oversized := func(c call.Call) bool { return len(c.Args) > wire.MaxValueBytes }
	for _, c := range b.Calls {
		if oversized(c) {
			refused = append(refused, call.Reply{
				ID: c.ID, Status: call.StatusFailed, ErrorKind: "invalid_argument",
				Error: fmt.Sprintf("the arguments are over the limit of %d MiB", wire.MaxValueBytes>>20),
			})
		}
	}
	if refused == nil {
		return b, nil
	}
	rest := *b
	rest.Calls = slices.DeleteFunc(slices.Clone(b.Calls), oversized)
	return &rest, refused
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
