package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/simload/simload/internal/base/schema"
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
	schema *schema.Provider
	// shutDown asks the process to exit, and returns when it is gone.
	shutDown func()

	lastPing lastResponse
	hung     atomic.Bool // watchHealth has killed the provider

	stopOnce, endOnce sync.Once
	stopping          chan struct{} // closed when asked to stop
	linkEnded         chan struct{} // closed when any link has ended
	done              chan struct{}
	receivers         sync.WaitGroup // counts the links that have not ended

	linkErr error // set before linkEnded is closed
	err     error // set before done is closed

	// openMu is held throughout Open, which waits for the provider. It is taken before mu.
	openMu     sync.Mutex
	streams    map[int]*Stream // by worker
	takesPipes bool            // the provider accepts pipes for each stream
	shared     *multiplexer    // nil until a stream needs it

	mu     sync.Mutex
	links  []*link
	ending bool // the process is shutting down, so Open fails
}

// Halt cancels every call, bypassing any queued batches, and returns at once. The last replies are still delivered. A
// process that has not exited after a second is killed.
func (p *Process) Halt() {
	p.requestStop()
	go func() {
		// If the request fails, the provider is still stopped: by the end of its streams, or by being killed.
		_, _ = p.rpc.Halt(context.Background(), &proto.Empty{})
		p.closeLinks()
	}()
}

// Close ends the streams, cancelling the calls in flight, and waits for Done. After a second it kills the process.
func (p *Process) Close() {
	p.requestStop()
	p.closeLinks()
	<-p.done
}

// requestStop marks the exit as expected, and halts a provider that has a control socket.
func (p *Process) requestStop() {
	p.stopOnce.Do(func() {
		close(p.stopping)
		if p.control != nil {
			_ = p.control.CloseWrite() // it fails if the provider is gone
		}
	})
}

// closeLinks refuses further streams and calls. Each link ends once it has sent what is queued.
func (p *Process) closeLinks() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ending = true
	for _, l := range p.links {
		l.outbox.Close()
	}
}

// Kill ends the process as a crash would, and waits for Done.
func (p *Process) Kill() {
	p.abort()
	<-p.done
}

// Done is closed after the process has exited and its last replies are delivered. Calls still open get no reply.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err returns why the process crashed, with its last output. It is nil before Done, and after Halt or Close.
func (p *Process) Err() error {
	if !isClosed(p.done) {
		return nil
	}
	return p.err
}

// supervise waits until the process is asked to stop, exits or loses a link, and then completes the shutdown.
func (p *Process) supervise() {
	select {
	case <-p.stopping:
	case <-p.exited:
	case <-p.linkEnded:
	}
	stopRequested := isClosed(p.stopping)
	kill := time.AfterFunc(killAfter, p.abort)
	defer kill.Stop()

	p.mu.Lock()
	p.ending = true
	running := len(p.links) > 0
	p.mu.Unlock()
	if !stopRequested {
		p.closeLinks()
	}
	if !running && p.noTLS {
		p.abort() // there is no stream to close, and without go-plugin it has no shutdown request
	}
	p.receivers.Wait()
	p.closeLinks()
	p.shutDown()
	p.closeSockets()
	p.stopDelivering()
	if !stopRequested {
		p.err = p.log.annotate(fmt.Errorf("provider %q stopped unexpectedly: %w", p.name, p.exitCause()))
	}
	close(p.done)
}

func (p *Process) stopDelivering() {
	p.openMu.Lock()
	defer p.openMu.Unlock()
	for _, s := range p.streams {
		s.stopDelivering()
	}
}

func (p *Process) exitCause() error {
	if p.hung.Load() {
		return errors.New("it stopped responding, and was killed")
	}
	if exit := p.cmd.ProcessState; !isClosed(p.linkEnded) || (exit != nil && !exit.Success()) {
		return errors.New(exit.String())
	}
	return fmt.Errorf("its stream ended: %w", p.linkErr)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
