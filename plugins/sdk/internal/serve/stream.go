package serve

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

// cancelGrace is how long a handler has to return after its call is cancelled, before the reply is sent without it.
const cancelGrace = 500 * time.Millisecond

// stream serves one stream of calls: it queues the calls of each batch, runs them on its own executors, and writes
// their replies to its outbox.
type stream struct {
	server *Server
	outbox *wire.Outbox

	mu           sync.Mutex
	emptied      sync.Cond    // signalled when the last call is answered
	instance     *instanceUse // nil before the first settings, and after a halt
	sendDeadline *sendDeadline
	calls        callTable
	deadlines    deadlines
	executors    executorPool
	halted       bool
}

// instanceUse counts one stream's references to an instance, so that calls do not write to what streams share.
type instanceUse struct {
	*instance
	uses int // one for each call in flight, and one while the instance is current; guarded by stream.mu
}

// drop gives up one use of u, which may be nil.
func (u *instanceUse) drop() {
	if u == nil {
		return
	}
	u.uses--
	if u.uses == 0 {
		u.release()
	}
}

// arrival is what the calls of one batch have in common.
type arrival struct {
	stream       *stream
	instance     *instanceUse // the provider, as configured when the batch arrived
	sendDeadline *sendDeadline
	received     time.Time
}

func newStream(server *Server, out io.Writer) *stream {
	s := &stream{server: server, outbox: wire.NewOutbox(out)}
	s.emptied.L = &s.mu
	s.deadlines = deadlines{epoch: time.Now(), expire: s.expire}
	return s
}

// use makes i, which may be nil, the instance of the calls that arrive from now on.
func (s *stream) use(i *instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instance.drop()
	s.instance = nil
	if i != nil {
		i.refs.Add(1)
		s.instance = &instanceUse{instance: i, uses: 1}
	}
}

// serve applies batches until the stream ends, and then halts the provider. If simload ended the stream on purpose, it
// first sends every last reply.
func (s *stream) serve(in wire.Receiver) error {
	s.executors.poller.open()
	defer s.executors.poller.close()
	sent := make(chan error, 1)
	go func() { sent <- s.outbox.Drain() }()

	err := s.receive(in)
	s.server.halt()
	if errors.Is(err, io.EOF) {
		err = nil
		s.awaitReplies()
		s.server.closers.wait()
	}
	s.outbox.Close()
	return errors.Join(err, <-sent)
}

func (s *stream) receive(in wire.Receiver) error {
	var batch call.Batch
	for {
		message, err := in.Receive()
		if err != nil {
			return err
		}
		startBy, err := wire.ParseBatch(message, &batch)
		if err != nil {
			return err
		}
		s.apply(&batch, startBy)
		for _, client := range batch.EndedClients {
			s.server.clients.close(client)
		}
		for _, id := range batch.ForgetTemplates {
			s.server.templates.Delete(id)
		}
	}
}

// apply queues and cancels the calls that a batch names.
func (s *stream) apply(b *call.Batch, startBy int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sendDeadline = s.sendDeadline.renew(now, startBy)
	s.admit(b.Calls, &arrival{stream: s, instance: s.instance, sendDeadline: s.sendDeadline, received: now})
	for _, id := range b.Cancel {
		if c := s.calls.find(id); c != nil {
			s.cancel(c, cancelled, now)
		}
	}
	for _, client := range b.EndedClients {
		for c := range s.calls.ofClient(client) {
			s.cancel(c, cancelled, now)
		}
	}
	s.wakeExecutor()
}

// admit queues each call, or answers it at once. The caller must hold s.mu.
func (s *stream) admit(calls []call.Call, a *arrival) {
	received := a.received.Sub(s.deadlines.epoch)
	var t *template
	for i := range calls {
		from := &calls[i]
		if i == 0 || from.Template != calls[i-1].Template {
			t = s.server.template(from.Template)
		}
		switch {
		case s.server.halted.Load():
			s.outbox.AddReply(&call.Reply{ID: from.ID, Status: call.StatusNotSent})
		case t == nil || s.instance == nil || s.calls.find(from.ID) != nil:
			s.outbox.AddReply(&call.Reply{
				ID: from.ID, Status: call.StatusFailed, ErrorKind: "generator_bad_call",
				Error: "the call came before its template or the settings, or reused an id; this is a fault in simload",
			})
		default:
			c := newCall(&from.Span)
			c.arrival, c.template, c.id, c.client = a, t, from.ID, from.Client
			c.args, c.timeout, c.tracing = wire.UnsafeString(from.Args), from.Timeout, from.Trace
			s.calls.add(c)
			s.instance.uses++
			if c.timeout > 0 {
				s.deadlines.add(c, received, c.timeout)
			}
			s.executors.queue.push(c)
		}
	}
}

// sendFinalReply sends a call's final reply and forgets the call, at most once. The caller must hold s.mu.
func (s *stream) sendFinalReply(c *Call, r *call.Reply) {
	if c.answered {
		return
	}
	c.answered = true
	s.calls.remove(c)
	if s.calls.count == 0 {
		s.outbox.SendReply(r)
	} else {
		s.outbox.AddReply(r)
	}
	s.deadlines.remove(c)
	c.instance.drop()
	if s.halted && s.calls.count == 0 {
		s.emptied.Broadcast()
	}
}

// halt cancels every call, and ends the idle executors. The server is marked as halted already, so no call is admitted.
func (s *stream) halt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.halted {
		return
	}
	s.halted = true
	now := time.Now()
	for c := range s.calls.all {
		s.cancel(c, cancelled, now)
	}
	s.executors.endIdle()
}

// awaitReplies waits, after halt, until every call is answered.
func (s *stream) awaitReplies() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.calls.count > 0 {
		s.emptied.Wait()
	}
}

// cancel cancels a call's context and starts its grace period. The caller must hold s.mu.
func (s *stream) cancel(c *Call, cause ending, now time.Time) {
	first := c.cancelContext(cause)
	if first {
		c.inGrace = true
		s.deadlines.remove(c)
		s.deadlines.add(c, now.Sub(s.deadlines.epoch), cancelGrace)
	}
}

// expire cancels the calls that have timed out, and answers those whose grace period is over.
func (s *stream) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for c := s.deadlines.pop(now); c != nil; c = s.deadlines.pop(now) {
		if c.inGrace {
			cause := c.Err()
			if !c.hasBegun() {
				cause = c.begin(nil) // the call is still queued, and begin returns why it cannot be sent
			}
			var reply call.Reply
			c.finalReply(&reply, cause)
			s.sendFinalReply(c, &reply)
		} else {
			s.cancel(c, timedOut, now)
		}
	}
}
