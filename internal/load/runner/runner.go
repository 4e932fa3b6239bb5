// Package runner drives an engine on real time, through real provider processes.
package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
)

const (
	// haltFallback is how long a halt waits for the loop before it stops the providers without it.
	haltFallback = 100 * time.Millisecond
	// maxQueuedBytes bounds the replies that wait for the loop, and so the length of one iteration. A reply counts as the
	// size of its result plus replyOverhead.
	maxQueuedBytes = 1 << 20
	replyOverhead  = 128
)

// Options are what a runner needs from its owner. The functions are called on the loop, and must not block.
type Options struct {
	// SocketDir is a private folder for the providers' sockets.
	SocketDir string
	Log       io.Writer
	// Deadline must be in the future for anything to be sent.
	Deadline *Deadline
	OnSample func(metrics.Sample)
	// OnPoolRequests is called when the engine has requests for the pools. If it is nil, PoolRequestsReady is signalled.
	OnPoolRequests func()
	// Observe and SkipThinking are passed to the engine.
	Observe      func(engine.Event)
	SkipThinking bool
}

// Deadline is a send deadline that one goroutine sets while others read it. The zero value allows nothing.
type Deadline struct {
	latest atomic.Pointer[deadline.Deadline]
}

func (d *Deadline) get() deadline.Deadline {
	if latest := d.latest.Load(); latest != nil {
		return *latest
	}
	return deadline.Deadline{}
}

// Set moves the deadline.
func (d *Deadline) Set(until time.Time) { d.latest.Store(new(d.get().Renewed(time.Now(), until))) }

// Overdue returns how long ago the deadline passed. It is negative until then.
func (d *Deadline) Overdue() time.Duration { return deadline.Overdue(time.Now(), d.get().Until) }

// Runner is one engine, with the goroutine that steps it (the loop) and its providers. Its methods are safe for
// concurrent use, and do not block unless they say so.
type Runner struct {
	options Options
	// epoch is the zero of the engine's clock.
	epoch     time.Time
	providers *providers
	loop      *loop

	wakeups      chan struct{}
	poolRequests chan struct{}
	quit         context.CancelFunc
	done         chan struct{}

	// mu guards what waits for the loop.
	mu       sync.Mutex
	replies  []call.Reply
	commands []command
	// queuedBytes is roughly the size of replies. repliesTaken is signalled when the loop takes them.
	queuedBytes  int
	repliesTaken sync.Cond
}

// A command runs on the loop, between two steps of the engine.
type command func(l *loop, now time.Duration)

// New starts a runner with nothing to run.
func New(o Options) *Runner {
	ctx, quit := context.WithCancel(context.Background())
	r := &Runner{
		options: o, epoch: time.Now(), quit: quit,
		wakeups: make(chan struct{}, 1), poolRequests: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if o.OnPoolRequests == nil {
		r.options.OnPoolRequests = func() { Wake(r.poolRequests) }
	}
	r.providers, r.repliesTaken.L = newProviders(r), &r.mu
	r.loop = &loop{Runner: r, preparing: map[string]chan<- error{}, engine: engine.New(engine.Options{
		Epoch: r.epoch, Getenv: os.LookupEnv, Observe: o.Observe, SkipThinking: o.SkipThinking,
	})}
	go r.loop.run(ctx)
	return r
}

// Do calls a function on the loop, with the time on the engine's clock.
func (r *Runner) Do(f func(e *engine.Engine, now time.Duration)) {
	r.post(func(l *loop, now time.Duration) { f(l.engine, now) })
}

// WallTime converts a time on the engine's clock. It reads the wall clock anew, since that may have been adjusted.
func (r *Runner) WallTime(t time.Duration) time.Time {
	now := time.Now()
	return now.Add(t - now.Sub(r.epoch))
}

// PrepareOptions say what a revision is being prepared for.
type PrepareOptions struct {
	Run  string
	Seed int64
	// Serial orders applies, so that an earlier one's settings never replace a later one's.
	Serial int64
	// Binaries are those of the providers that are not built in, by name.
	Binaries map[string]host.Binary
}

// Prepare readies the providers and shared clients for a revision of a run, and fills in its bindings. It blocks until
// they are ready. Provider settings take effect at once, for every run. A run has one Prepare at a time.
func (r *Runner) Prepare(o PrepareOptions, rev *engine.Revision) error {
	if err := r.providers.bind(o, rev); err != nil {
		// A provider may quote a secret value that it rejects.
		return redact.Error(err, rev.Simulation.SecretsWithEnv(os.LookupEnv))
	}
	prepared, revision := make(chan error, 1), *rev
	r.post(func(l *loop, now time.Duration) {
		l.preparing[o.Run] = prepared
		l.engine.Prepare(now, o.Run, o.Seed, revision)
		if l.halted {
			l.engine.Halt(now)
		}
	})
	select {
	case err := <-prepared:
		return err
	case <-r.done:
		return errors.New("the agent has stopped")
	}
}

// Start begins a prepared run that has no record in a store, with all of its shards.
func (r *Runner) Start(id string, rev engine.Revision) {
	r.Do(func(e *engine.Engine, now time.Duration) {
		e.Start(now, engine.StartOptions{ID: id, Start: now, Share: traffic.AllShards()}, rev)
	})
}

// Drain ends a run gently, or frees what was prepared for one that never started.
func (r *Runner) Drain(id string) {
	r.Do(func(e *engine.Engine, now time.Duration) {
		started := e.Drain(now, id)
		if !started {
			r.providers.forgetTemplates(id)
		}
	})
}

// PoolRequestsReady is signalled when PoolRequests has something to return.
func (r *Runner) PoolRequestsReady() <-chan struct{} { return r.poolRequests }

// PoolRequests returns the engine's requests for every pool. It blocks until the loop has answered.
func (r *Runner) PoolRequests() []pool.Request {
	requests := make(chan []pool.Request, 1)
	r.Do(func(e *engine.Engine, now time.Duration) { requests <- e.PoolRequests(now, true) })
	select {
	case result := <-requests:
		return result
	case <-r.done:
		return nil
	}
}

// ApplyPoolReplies gives the engine the replies to its last requests.
func (r *Runner) ApplyPoolReplies(replies []pool.Reply) {
	r.Do(func(e *engine.Engine, now time.Duration) { e.ApplyPoolReplies(now, replies) })
}

// Halt stops all traffic for good. Each run still gives its last sample.
func (r *Runner) Halt() {
	// Halting on the loop keeps the counts exact. The timer stops the traffic even if the loop is stuck.
	fallback := time.AfterFunc(haltFallback, r.providers.halt)
	r.post(func(l *loop, now time.Duration) {
		fallback.Stop()
		l.halted = true
		r.providers.halt()
		runtime.Gosched() // the providers are told first, since ending a great many clients takes a while
		l.engine.Halt(now)
	})
}

// AwaitIdle blocks until every run is over, or until limit has passed.
func (r *Runner) AwaitIdle(limit time.Duration) {
	idle := make(chan struct{})
	r.post(func(l *loop, _ time.Duration) { l.idle = idle })
	select {
	case <-idle:
	case <-time.After(limit):
	}
}

// Close ends the providers and the loop, and waits for them. It hands over the engine, with the time on its clock.
func (r *Runner) Close() (*engine.Engine, time.Duration) {
	r.providers.close()
	r.quit()
	<-r.done
	return r.loop.engine, time.Since(r.epoch)
}

func (r *Runner) post(c command) {
	r.mu.Lock()
	r.commands = append(r.commands, c)
	r.mu.Unlock()
	Wake(r.wakeups)
}

// deliver queues replies for the loop. It blocks while the loop is behind, which slows a provider's streams down.
func (r *Runner) deliver(replies []call.Reply) {
	r.mu.Lock()
	for r.queuedBytes > maxQueuedBytes {
		r.repliesTaken.Wait()
	}
	for i := range replies {
		r.queuedBytes += replyOverhead + len(replies[i].Result)
	}
	r.replies = append(r.replies, replies...)
	r.mu.Unlock()
	Wake(r.wakeups)
}

// Wake leaves a signal in a channel with room for one, unless there is one already.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
