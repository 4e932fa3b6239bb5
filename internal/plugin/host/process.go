package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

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
	shared *multiplexer

	// responded is set by each response, and cleared by watchHealth. hung is set when it kills the provider.
	responded, hung atomic.Bool
	// lastSeen is the time of the last response, in nanoseconds since began.
	began    time.Time
	lastSeen atomic.Int64

	stopOnce    sync.Once
	stopping    chan struct{} // closed when asked to stop
	streamEnded chan struct{} // closed when the stream has ended
	done        chan struct{}

	streamErr error // set before streamEnded is closed
	err       error // set before done is closed

	mu      sync.Mutex
	streams map[int]*Stream // by worker
	ending  bool            // the process is shutting down, so Open fails
}

// run opens the gRPC stream of calls.
func (p *Process) run() error {
	stream, err := p.rpc.Run(context.Background())
	if err != nil {
		p.streamErr, p.ending = err, true
		close(p.streamEnded)
		return err
	}
	go func() {
		// If sending fails, receiving fails too and reports the cause.
		if err := p.shared.outbox.Drain(stream); err == nil {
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
		p.shared.route(replies)
		clear(replies)
	}
}

// Halt cancels every call, bypassing any queued batches, and returns at once. The last replies are still delivered. A
// process that has not exited after a second is killed.
func (p *Process) Halt() {
	p.stopOnce.Do(func() { close(p.stopping) })
	go func() {
		// If the request fails, the provider is still stopped: by the end of the stream, or by being killed.
		_, _ = p.rpc.Halt(context.Background(), &proto.Empty{})
		p.shared.outbox.Close()
	}()
}

// Close ends the stream, cancelling the calls in flight, and waits for Done. After a second it kills the process.
func (p *Process) Close() {
	p.stopOnce.Do(func() { close(p.stopping) })
	p.shared.outbox.Close()
	<-p.done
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

// supervise waits until the process is asked to stop, exits or loses its stream, and then completes the shutdown.
func (p *Process) supervise() {
	select {
	case <-p.stopping:
	case <-p.exited:
	case <-p.streamEnded:
	}
	stopRequested := isClosed(p.stopping)
	kill := time.AfterFunc(killAfter, p.abort)
	defer kill.Stop()

	p.mu.Lock()
	p.ending = true
	running := len(p.streams) > 0
	p.mu.Unlock()
	if running {
		<-p.streamEnded
	} else if p.noTLS {
		p.abort() // there is no stream to close, and without go-plugin it has no shutdown request
	}
	p.shared.outbox.Close()
	p.client.Kill() // requests a shutdown first, and returns when the process is gone
	for _, s := range p.streams {
		s.stopDelivering()
	}
	if !stopRequested {
		p.err = p.log.annotate(fmt.Errorf("provider %q stopped unexpectedly: %w", p.name, p.exitCause()))
	}
	close(p.done)
}

func (p *Process) exitCause() error {
	if p.hung.Load() {
		return errors.New("it stopped responding, and was killed")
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

const pingInterval = 500 * time.Millisecond

// MaxSilence is the longest time between two responses of a healthy provider.
const MaxSilence = pingInterval + 100*time.Millisecond

func (p *Process) markAlive() {
	p.responded.Store(true)
	p.lastSeen.Store(int64(time.Since(p.began)))
}

// LastSeen returns when the provider last responded. A provider that has died did so within MaxSilence of that time.
func (p *Process) LastSeen() time.Time { return p.began.Add(time.Duration(p.lastSeen.Load())) }

// After this many health checks without a response, a provider counts as hung. The limits count ticks rather than time,
// so that a pause of simload itself does not make a provider look hung.
const (
	frozenTicks = 6   // for a provider that does not use the processor either
	busyTicks   = 120 // for a provider that uses the processor, and so may be too busy to respond
)

// hangDetector decides from a provider's responses and processor time whether it hangs.
type hangDetector struct {
	silentTicks int // ticks since the last response
	idleTicks   int // ticks since the last response or use of the processor
	cpu         int64
}

// tick records one health check, and reports whether the provider hangs. responded covers the time since the previous
// tick. cpu is the provider's total processor time, or negative if that cannot be read.
func (d *hangDetector) tick(responded bool, cpu int64) (hangs bool) {
	d.silentTicks++
	d.idleTicks++
	if responded {
		d.silentTicks = 0
	}
	if responded || cpu != d.cpu || cpu < 0 {
		d.idleTicks, d.cpu = 0, cpu
	}
	return d.idleTicks >= frozenTicks || d.silentTicks >= busyTicks
}

// watchHealth kills a provider that hangs. A reply to any call counts as a response.
func (p *Process) watchHealth() {
	go p.ping()
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	var detector hangDetector
	var countedCPU int64
	for {
		select {
		case <-p.exited:
			return
		case <-ticker.C:
		}
		cpu := cpuUsed(p.cmd.Process.Pid)
		if cpu > countedCPU {
			providersCPU.Add(cpu - countedCPU)
			countedCPU = cpu
		}
		responded := p.responded.Swap(false)
		hangs := detector.tick(responded, cpu)
		if hangs {
			p.hung.Store(true)
			p.abort()
			return
		}
	}
}

// ping sends health checks, one at a time, until the process exits.
func (p *Process) ping() {
	for {
		select {
		case <-p.exited:
			return
		case <-time.After(pingInterval):
		}
		_, err := p.health.Check(context.Background(), &grpc_health_v1.HealthCheckRequest{Service: plugin.GRPCServiceName})
		if !IsUnreachable(err) {
			p.markAlive()
		}
	}
}

// IsUnreachable reports whether err means that the provider timed out or died, rather than that it returned an error.
func IsUnreachable(err error) bool {
	code := status.Code(err)
	return code == codes.DeadlineExceeded || code == codes.Unavailable || code == codes.Canceled
}

const cpuUnit = 10 * time.Millisecond

// providersCPU is the processor time of all providers, in cpuUnit, as of their last health checks.
var providersCPU atomic.Int64

// CPUUsed is the processor time of this process and of every provider that it has started. It stays 0 except on Linux.
func CPUUsed() time.Duration {
	return time.Duration(max(cpuUsed(os.Getpid()), 0)+providersCPU.Load()) * cpuUnit
}
