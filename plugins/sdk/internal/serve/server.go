package serve

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// Server is the gRPC service of one provider. It serves a single Run stream: it queues the calls of each batch, runs
// them on workers, and writes their replies to an outbox.
type Server struct {
	proto.UnimplementedProviderServer
	definition      *Definition
	outbox          *wire.Outbox
	ended           chan error    // receives the outcome of Run
	memorySlots     chan struct{} // a semaphore, with an element for each call that AwaitMemory has admitted
	hasClientValues atomic.Bool   // lets Held skip the lock until some client has a value

	mu           sync.Mutex
	progress     sync.Cond // signalled when len(calls) or closing may have reached zero
	running      bool
	halted       bool
	closing      int                  // the number of Close calls that are running
	instance     *instance            // the provider under its current settings
	templates    map[uint32]*template // actions with their constant arguments, by id
	calls        map[uint64]*Call
	byClient     map[uint64]*Call // the head of each client's list of calls
	clientValues map[uint64]map[reflect.Type]*clientValue
	sendDeadline *sendDeadline
	deadlines    deadlines
	idleWorkers  []*worker
	workers      workerPool
}

// NewServer returns a provider's server, or the errors in its declaration. The gRPC server needs wire.ServerOptions.
func NewServer(declared Declaration) (*Server, error) {
	d := declared.unwrap()
	if err := errors.Join(d.errs...); err != nil {
		return nil, fmt.Errorf("provider %q is declared wrongly, which is for its author to fix: %w", d.schema.Name, err)
	}
	s := &Server{
		definition:   d,
		outbox:       wire.NewOutbox(),
		ended:        make(chan error, 1),
		memorySlots:  make(chan struct{}, min(maxMemorySlots, runtime.GOMAXPROCS(0))),
		templates:    map[uint32]*template{},
		calls:        map[uint64]*Call{},
		byClient:     map[uint64]*Call{},
		clientValues: map[uint64]map[reflect.Type]*clientValue{},
	}
	s.progress.L = &s.mu
	s.deadlines.expire = s.expire
	return s, nil
}

// Run implements proto.ProviderServer.
func (s *Server) Run(stream grpc.BidiStreamingServer[proto.Batch, proto.Replies]) error {
	s.mu.Lock()
	alreadyRunning := s.running
	s.running = true
	s.mu.Unlock()
	if alreadyRunning {
		return errors.New("a provider serves one stream")
	}
	in, out, err := os.Pipe()
	if err != nil {
		s.ended <- err
		return err
	}
	defer in.Close()
	defer out.Close()
	s.workers.in, s.workers.out = in, out
	sent := make(chan error, 1)
	go func() { sent <- s.outbox.Drain(stream) }()

	err = s.receive(stream)
	s.halt()
	if errors.Is(err, io.EOF) {
		err = nil
		s.awaitShutdown()
	}
	s.outbox.Close()
	err = errors.Join(err, <-sent)
	s.ended <- err
	return err
}

func (s *Server) receive(stream grpc.ServerStream) error {
	var message wire.Message
	var batch call.Batch
	for {
		if err := stream.RecvMsg(&message); err != nil {
			return err
		}
		startBy, err := wire.ParseBatch(message, &batch)
		if err != nil {
			return err
		}
		s.apply(&batch, startBy)
	}
}

func (s *Server) apply(b *call.Batch, startBy int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sendDeadline = s.sendDeadline.renew(now, startBy)
	for i := range b.Calls {
		s.admit(&b.Calls[i], now)
	}
	for _, id := range b.Cancel {
		if c := s.calls[id]; c != nil {
			s.cancel(c, context.Canceled, now)
		}
	}
	for _, client := range b.EndedClients {
		for c := s.byClient[client]; c != nil; c = c.next {
			s.cancel(c, context.Canceled, now)
		}
		s.closeClientValues(client)
	}
	for _, id := range b.ForgetTemplates {
		delete(s.templates, id)
	}
}

// admit queues a call, or answers it at once. The caller must hold s.mu.
func (s *Server) admit(from *call.Call, now time.Time) {
	t := s.templates[from.Template]
	switch {
	case s.halted:
		s.send(&call.Reply{ID: from.ID, Status: call.StatusNotSent})
	case t == nil || s.instance == nil || s.calls[from.ID] != nil:
		s.send(&call.Reply{
			ID: from.ID, Status: call.StatusFailed, ErrorKind: "generator_bad_call",
			Error: "the call came before its template or the settings, or reused an id; this is a fault in simload",
		})
	default:
		c := &Call{
			id: from.ID, client: from.Client, args: from.Args, timeout: from.Timeout, received: now,
			server: s, template: t, instance: s.instance, sendDeadline: s.sendDeadline, heapIndex: unscheduled,
		}
		if from.Trace {
			c.trace = new(strings.Builder)
		}
		s.register(c)
		s.workers.queue = append(s.workers.queue, c)
		s.wakeWorker()
	}
}

// register adds a call to the server's indexes. The caller must hold s.mu.
func (s *Server) register(c *Call) {
	s.calls[c.id] = c
	c.instance.refs++
	c.next = s.byClient[c.client]
	if c.next != nil {
		c.next.previous = c
	}
	s.byClient[c.client] = c
	if c.timeout > 0 {
		s.deadlines.set(c, c.received.Add(c.timeout))
	}
}

// sendFinalReply sends a call's final reply and unregisters it, at most once. The caller must hold s.mu.
func (s *Server) sendFinalReply(c *Call, r *call.Reply) {
	if c.answered {
		return
	}
	c.answered = true
	s.send(r)
	delete(s.calls, c.id)
	s.deadlines.remove(c)
	s.release(c.instance)
	if c.next != nil {
		c.next.previous = c.previous
	}
	switch {
	case c.previous != nil:
		c.previous.next = c.next
	case c.next != nil:
		s.byClient[c.client] = c.next
	default:
		delete(s.byClient, c.client)
	}
	c.next, c.previous = nil, nil
	if s.halted {
		s.progress.Broadcast()
	}
}

func (s *Server) send(r *call.Reply) {
	s.outbox.Write(0, func(message []byte) []byte { return wire.AppendReply(message, r) })
}

// Halt implements proto.ProviderServer.
func (s *Server) Halt(context.Context, *proto.Empty) (*proto.Empty, error) {
	s.halt()
	return &proto.Empty{}, nil
}

func (s *Server) halt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.halted = true
	if s.sendDeadline != nil {
		// Otherwise a waiting call could take the connection of a cancelled call, and still be sent.
		s.sendDeadline.untilUnixMilli.Store(0)
	}
	now := time.Now()
	for _, c := range s.calls {
		s.cancel(c, context.Canceled, now)
	}
	for client := range s.clientValues {
		s.closeClientValues(client)
	}
	s.release(s.instance)
	for _, w := range s.idleWorkers {
		close(w.wake)
	}
	s.instance, s.idleWorkers = nil, nil
}

// awaitShutdown waits, after halt, until every call is answered and every Close has returned.
func (s *Server) awaitShutdown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.calls) > 0 || s.closing > 0 {
		s.progress.Wait()
	}
}

const (
	// cancelGrace is how long a handler has to return after its call is cancelled, before the reply is sent without it.
	cancelGrace = 500 * time.Millisecond
	unscheduled = -1 // the heapIndex of a call that has no deadline
)

// cancel cancels a call's context and starts its grace period. The caller must hold s.mu.
func (s *Server) cancel(c *Call, cause error, now time.Time) {
	first := c.cancelContext(cause)
	if first {
		s.deadlines.set(c, now.Add(cancelGrace))
	}
}

// expire cancels the calls that have timed out, and answers those whose grace period is over.
func (s *Server) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for c := s.deadlines.pop(now); c != nil; c = s.deadlines.pop(now) {
		if cause := c.Err(); cause != nil {
			if !c.hasBegun() {
				cause = c.begin() // the call is still queued, and begin returns why it cannot be sent
			}
			reply := c.finalReply(cause)
			s.sendFinalReply(c, &reply)
		} else {
			s.cancel(c, context.DeadlineExceeded, now)
		}
	}
}

// deadlines tracks all calls with one heap and one timer. A call that is answered in time rarely resets the timer.
type deadlines struct {
	calls    callHeap
	expire   func()
	timer    *time.Timer
	armedFor time.Time // zero when the timer is not set
}

func (d *deadlines) set(c *Call, due time.Time) {
	d.remove(c)
	c.due = due
	heap.Push(&d.calls, c)
	if d.armedFor.IsZero() || due.Before(d.armedFor) {
		d.arm(due)
	}
}

func (d *deadlines) remove(c *Call) {
	if c.heapIndex != unscheduled {
		heap.Remove(&d.calls, c.heapIndex)
	}
}

// pop returns a call that is due. If there is none, it returns nil and sets the timer for the next deadline.
func (d *deadlines) pop(now time.Time) *Call {
	switch {
	case len(d.calls) == 0:
		d.armedFor = time.Time{}
	case d.calls[0].due.After(now):
		d.arm(d.calls[0].due)
	default:
		return heap.Pop(&d.calls).(*Call)
	}
	return nil
}

func (d *deadlines) arm(due time.Time) {
	d.armedFor = due
	if d.timer == nil {
		d.timer = time.AfterFunc(time.Until(due), d.expire)
	} else {
		d.timer.Reset(time.Until(due))
	}
}

type callHeap []*Call

func (h callHeap) Len() int           { return len(h) }
func (h callHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h callHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *callHeap) Push(x any) {
	c := x.(*Call)
	c.heapIndex = len(*h)
	*h = append(*h, c)
}

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	c.heapIndex = unscheduled
	(*h)[last], *h = nil, (*h)[:last]
	return c
}

// sendDeadline is the time until which calls may begin. Calls share one sendDeadline for as long as each new batch
// extends it before it passes, that is, while the agent's heartbeat is unbroken.
type sendDeadline struct{ untilUnixMilli atomic.Int64 }

// renew returns the deadline for a new batch. A deadline that has passed is replaced rather than extended, so that
// calls which were due during an outage are not sent late.
func (d *sendDeadline) renew(now time.Time, startBy int64) *sendDeadline {
	startBy = cmp.Or(startBy, math.MaxInt64)
	if d == nil || !d.allows(now) || startBy < d.untilUnixMilli.Load() {
		d = &sendDeadline{}
	}
	d.untilUnixMilli.Store(startBy)
	return d
}

func (d *sendDeadline) allows(now time.Time) bool { return now.UnixMilli() < d.untilUnixMilli.Load() }
