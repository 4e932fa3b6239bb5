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
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// killAfter is how long a provider has to exit by itself.
const killAfter = time.Second

// Process is a running provider. Its methods are safe for concurrent use.
type Process struct {
	*child
	rpc    proto.ProviderClient
	health grpc_health_v1.HealthClient
	name   string
	client *plugin.Client
	schema *schema.Provider
	outbox *wire.Outbox

	// answered is set by each response. hung is set when the provider is killed for not responding.
	answered, hung atomic.Bool
	// lastSeen is the time of the last response, in nanoseconds since began.
	began    time.Time
	lastSeen atomic.Int64

	stopOnce    sync.Once
	stopping    chan struct{} // closed when asked to stop
	streamEnded chan struct{} // closed when the stream has ended
	done        chan struct{}

	streamErr error // set before received is closed
	err       error // set before done is closed

	mu      sync.Mutex
	running bool // Run has opened the stream
	ending  bool // the process is shutting down, so Run fails

	deliverMu sync.Mutex
	deliver   func([]call.Reply)
}

// Run opens the stream of calls and returns. Replies go to deliver, which is never called concurrently. deliver must
// copy the elements that it keeps (their strings stay valid), and must not call Close.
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
		close(p.streamEnded)
		return p.requestError(err)
	}
	p.setDeliver(deliver)
	go func() {
		// If sending fails, receiving fails too and reports the cause.
		err := p.outbox.Drain(stream)
		if err == nil {
			_ = stream.CloseSend()
		}
	}()
	go func() {
		p.streamErr = p.receive(stream)
		close(p.streamEnded)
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
		p.markAlive()
		p.deliverReplies(replies)
		clear(replies)
	}
}

func (p *Process) setDeliver(deliver func([]call.Reply)) {
	p.deliverMu.Lock()
	defer p.deliverMu.Unlock()
	p.deliver = deliver
}

func (p *Process) deliverReplies(replies []call.Reply) {
	p.deliverMu.Lock()
	defer p.deliverMu.Unlock()
	if p.deliver != nil {
		p.deliver(replies)
	}
}

// Send queues a batch, and keeps no reference to it. It never blocks.
//
// A call that has not begun by startBy is not sent; the zero time means no deadline. A later startBy that reaches the
// provider in time also extends the deadline of calls still waiting there, so send an empty batch when it changes.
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
			continue
		}
		queued := p.write(limit, func(m []byte) []byte { return wire.AppendCall(m, c) })
		if !queued {
			refused = append(refused, call.Reply{ID: c.ID, Status: call.StatusNotSent})
		}
	}
	p.write(limit, func(m []byte) []byte { return wire.AppendCleanup(m, b) })
	if refused != nil {
		go p.deliverReplies(refused)
	}
}

func (p *Process) write(startBy int64, add func([]byte) []byte) bool {
	return p.outbox.Write(startBy, func(message []byte) []byte {
		if len(message) == 0 {
			message = wire.AppendStartBy(message, startBy)
		}
		return add(message)
	})
}

// Halt cancels every call, bypassing any queued batches, and returns at once. The last replies are still delivered. A
// process that has not exited after a second is killed.
func (p *Process) Halt() {
	p.stopOnce.Do(func() { close(p.stopping) })
	go func() {
		// If this fails, the end of the stream or the kill stops the provider.
		_, _ = p.rpc.Halt(context.Background(), &proto.Empty{})
		p.outbox.Close()
	}()
}

// Close ends the stream, cancelling the calls in flight, and waits for Done. After a second it kills the process.
func (p *Process) Close() {
	p.stopOnce.Do(func() { close(p.stopping) })
	p.outbox.Close()
	<-p.done
}

// Kill ends the process as a crash would, and waits for Done.
func (p *Process) Kill() {
	p.abort()
	<-p.done
}

// Done is closed after the process has exited and the last replies are delivered. Other calls get no reply.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err returns why the process stopped unexpectedly, with its last output. It is nil until Done is closed, and for a
// process that was asked to stop.
func (p *Process) Err() error {
	if !isClosed(p.done) {
		return nil
	}
	return p.err
}

// supervise waits until the process is asked to stop, exits or loses its stream, and then completes the shutdown.
func (p *Process) supervise() {
	select {
	case <-p.stopping:
	case <-p.exited:
	case <-p.streamEnded:
	}
	asked := isClosed(p.stopping)
	kill := time.AfterFunc(killAfter, p.abort)
	defer kill.Stop()

	p.mu.Lock()
	p.ending = true
	running := p.running
	p.mu.Unlock()
	if running {
		<-p.streamEnded
	} else if p.noTLS {
		p.abort() // there is no stream to close, and without go-plugin it has no shutdown request
	}
	p.outbox.Close()
	p.client.Kill() // requests a shutdown first, and returns when the process is gone
	p.setDeliver(nil)
	if !asked {
		p.err = p.log.annotate(fmt.Errorf("provider %q stopped unexpectedly: %w", p.name, p.exitCause()))
	}
	close(p.done)
}

func (p *Process) exitCause() error {
	if p.hung.Load() {
		return errors.New("it no longer answered, and was killed")
	}
	if exit := p.cmd.ProcessState; p.streamErr == nil || (exit != nil && !exit.Success()) {
		return errors.New(exit.String())
	}
	return fmt.Errorf("its stream ended: %w", p.streamErr)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
