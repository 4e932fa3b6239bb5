package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// killAfter is how long a provider has to exit by itself.
const killAfter = time.Second

// Process is a running provider. Its methods are safe for concurrent use.
type Process struct {
	connection
	*child
	name   string
	client *plugin.Client
	schema *schema.Provider
	out    *wire.Outbox

	// answered is set by each sign of life, and hung once their lack has had it killed.
	answered, hung atomic.Bool
	// heardAfter is the time of the last sign of life, in nanoseconds since began.
	began      time.Time
	heardAfter atomic.Int64

	stopOnce sync.Once
	stopping chan struct{} // closed when asked to stop
	received chan struct{} // closed when the stream has ended
	done     chan struct{}

	streamErr error // set before received is closed
	err       error // set before done is closed

	mu      sync.Mutex
	running bool // Run has opened the stream
	ending  bool // it is too late for Run

	deliverMu sync.Mutex
	deliver   func([]call.Reply)
}

// Run opens the stream of calls and returns. Calls of deliver never overlap.
// It must copy the elements that it keeps, whose strings stay valid, and must
// not call Close.
func (p *Process) Run(deliver func([]call.Reply)) error {
	p.mu.Lock()
	refused := p.running || p.ending
	p.running = p.running || !refused
	p.mu.Unlock()
	if refused {
		return fmt.Errorf("provider %q is running already, or has stopped", p.name)
	}
	stream, err := p.rpc.Run(context.Background())
	if err != nil {
		p.streamErr = err
		close(p.received)
		return p.failed(err)
	}
	p.setDeliver(deliver)
	go func() {
		// A failure to send also ends the receiving side, which learns the cause.
		if p.out.Drain(stream) == nil {
			_ = stream.CloseSend()
		}
	}()
	go func() {
		p.streamErr = p.receive(stream)
		close(p.received)
	}()
	return nil
}

func (p *Process) receive(stream grpc.ClientStream) error {
	var message wire.Message
	var replies []call.Reply
	for {
		err := stream.RecvMsg(&message)
		if err == nil {
			replies, err = wire.ParseReplies(message, replies[:0])
		}
		if err != nil {
			return err
		}
		p.noteAnswer()
		p.handOver(replies)
		clear(replies)
	}
}

func (p *Process) setDeliver(deliver func([]call.Reply)) {
	p.deliverMu.Lock()
	defer p.deliverMu.Unlock()
	p.deliver = deliver
}

func (p *Process) handOver(replies []call.Reply) {
	p.deliverMu.Lock()
	defer p.deliverMu.Unlock()
	if p.deliver != nil {
		p.deliver(replies)
	}
}

// Send queues a batch, and keeps no reference to it. It never blocks.
//
// A call that has not begun by startBy is not sent; the zero time is no limit.
// A later startBy that reaches the provider in time also extends the calls
// that still wait there, so an empty batch is worth sending when it moves.
func (p *Process) Send(b *call.Batch, startBy time.Time) {
	var limit int64
	if !startBy.IsZero() {
		limit = startBy.UnixMilli()
	}
	var refused []call.Reply
	for i := range b.Calls {
		c := &b.Calls[i]
		if len(c.Args) > wire.MaxValueBytes {
			refused = append(refused, call.Reply{
				ID: c.ID, Status: call.StatusFailed, ErrorKind: "invalid_argument",
				Error: fmt.Sprintf("the arguments are over the limit of %d MiB", wire.MaxValueBytes>>20),
			})
		} else if !p.write(limit, func(m []byte) []byte { return wire.AppendCall(m, c) }) {
			refused = append(refused, call.Reply{ID: c.ID, Status: call.StatusNotSent})
		}
	}
	p.write(limit, func(m []byte) []byte { return wire.AppendCleanup(m, b) })
	if refused != nil {
		go p.handOver(refused)
	}
}

func (p *Process) write(startBy int64, add func([]byte) []byte) bool {
	return p.out.Write(startBy, func(message []byte) []byte {
		if len(message) == 0 {
			message = wire.AppendStartBy(message, startBy)
		}
		return add(message)
	})
}

// Halt cancels every call, whatever is queued, and returns at once. The last
// replies arrive and the process exits; after a second it is killed.
func (p *Process) Halt() {
	p.stopOnce.Do(func() { close(p.stopping) })
	go func() {
		// If this fails, the end of the stream or the kill stops the provider.
		_, _ = p.rpc.Halt(context.Background(), &proto.Empty{})
		p.out.Close()
	}()
}

// Close ends the stream, which cancels the calls that are out, and waits for
// Done. A process that has not exited after a second is killed.
func (p *Process) Close() {
	p.stopOnce.Do(func() { close(p.stopping) })
	p.out.Close()
	<-p.done
}

// Kill ends the process as a crash would, and waits for Done.
func (p *Process) Kill() {
	p.abort()
	<-p.done
}

// Done is closed when the process is gone and the last deliver has returned.
// A call that has no reply by then will get none.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err is nil until Done, and for a process that was asked to stop. Otherwise
// it gives the cause, with the last lines that the provider printed.
func (p *Process) Err() error {
	if !closed(p.done) {
		return nil
	}
	return p.err
}

// supervise waits for the first sign of the end, and sees the rest through.
func (p *Process) supervise() {
	select {
	case <-p.stopping:
	case <-p.exited:
	case <-p.received:
	}
	asked := closed(p.stopping)
	kill := time.AfterFunc(killAfter, p.abort)
	defer kill.Stop()

	p.mu.Lock()
	p.ending = true
	running := p.running
	p.mu.Unlock()
	if running {
		<-p.received
	} else if p.plain {
		p.abort() // it has no stream to end, and outside go-plugin there is no other way to ask
	}
	p.out.Close()
	p.client.Kill() // asks first, and returns when the process is gone
	p.setDeliver(nil)
	if !asked {
		p.err = p.log.explain(fmt.Errorf("provider %q stopped unexpectedly: %w", p.name, p.cause()))
	}
	close(p.done)
}

func (p *Process) cause() error {
	if p.hung.Load() {
		return errors.New("it no longer answered, and was killed")
	}
	if state := p.cmd.ProcessState; p.streamErr == nil || (state != nil && !state.Success()) {
		return errors.New(state.String())
	}
	return fmt.Errorf("its stream ended: %w", p.streamErr)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
