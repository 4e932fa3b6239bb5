// Package runner drives an engine on real time, through real provider processes.
package runner

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/balance"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/host"
)

// haltFallback is how long a halt waits for the first loop before it stops the providers without it.
const haltFallback = 100 * time.Millisecond

// Options are what a runner needs from its owner. The functions are called on the first loop, and must not block.
type Options struct {
	// SocketDir is a private folder for the providers' sockets.
	SocketDir string
	Log       io.Writer
	// Deadline must be in the future for anything to be sent.
	Deadline *Deadline
	OnSample func(metrics.Sample)
	// OnChecks, if set, must not wait.
	OnChecks func(engine.CheckExemplars)
	// OnSpans, if set, is called from any worker's goroutine. It must not wait, and must not keep the slice.
	OnSpans func([]span.Span)
	// OnPoolRequests is called when the engine has requests for the pools. If it is nil, PoolRequestsReady is signalled.
	OnPoolRequests func()
	// RemoteQueues is passed to the engine. OnQueueTraffic is then called when it has traffic for Engine.CollectQueues.
	RemoteQueues   bool
	OnQueueTraffic func()
	Workers        Workers
	// Observe and SkipThinking are passed to the engine. Observe needs one worker.
	Observe      func(trace.Event)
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

// Runner is one engine, with a goroutine (a loop) for each of its workers, and its providers. Its methods are safe for
// concurrent use, and do not block unless they say so.
type Runner struct {
	options Options
	// epoch is the zero of the engine's clock.
	epoch        time.Time
	providers    *providers
	poolRequests chan struct{}

	control *control
	// loops begins with that of control. It only grows, under providers.mu.
	loops atomic.Pointer[[]*loop]
	// gate is a copy of control's. halting is set while the providers have been halted and the engine has not.
	gate    atomic.Pointer[deadline.Gate]
	halting atomic.Bool
}

// New starts a runner with nothing to run.
func New(o Options) *Runner {
	r := &Runner{options: o, epoch: time.Now(), poolRequests: make(chan struct{}, 1)}
	if o.OnPoolRequests == nil {
		r.options.OnPoolRequests = func() { Wake(r.poolRequests) }
	}
	c := &control{
		loop: newLoop(r, 0), gate: deadline.Gate{Deadline: o.Deadline.get()}, preparing: map[string]chan<- error{},
		engine: engine.New(engine.Options{
			Epoch: r.epoch, Getenv: os.LookupEnv, Observe: o.Observe, SkipThinking: o.SkipThinking,
			RemoteQueues: o.RemoteQueues,
		}),
	}
	r.providers, r.control = newProviders(r), c
	r.loops.Store(&[]*loop{c.loop})
	r.gate.Store(new(c.gate))
	if most := o.Workers.Most; most > 1 && o.Workers.Fixed {
		r.startLoops(most)
		c.setWorkers(0, most)
	} else if most > 1 {
		c.scaler = &balance.Scaler{Workers: 1, Most: most}
	}
	go c.run(c.iterate)
	return r
}

func (r *Runner) allLoops() []*loop { return *r.loops.Load() }

// startLoops starts loops until there are n.
func (r *Runner) startLoops(n int) {
	loops := slices.Clone(r.allLoops())
	for len(loops) < n {
		l := newLoop(r, len(loops))
		loops = append(loops, l)
		go l.run(l.iterateWorker)
	}
	r.loops.Store(&loops)
}

// Do calls a function on the first loop, with the time on the engine's clock.
func (r *Runner) Do(f func(e *engine.Engine, now time.Duration)) {
	r.control.post(func(now time.Duration) { f(r.control.engine, now) })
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
	r.control.post(func(now time.Duration) {
		r.control.preparing[o.Run] = prepared
		r.control.engine.Prepare(now, o.Run, o.Seed, revision)
		if r.control.halted {
			r.control.engine.Halt(now)
		}
	})
	select {
	case err := <-prepared:
		return err
	case <-r.control.done:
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

// PoolRequests returns the engine's requests for every pool. It blocks until the engine has answered.
func (r *Runner) PoolRequests() []pool.Request {
	requests := make(chan []pool.Request, 1)
	r.Do(func(e *engine.Engine, now time.Duration) { requests <- e.PoolRequests(now, true) })
	select {
	case result := <-requests:
		return result
	case <-r.control.done:
		return nil
	}
}

// ApplyPoolReplies gives the engine the replies to its last requests.
func (r *Runner) ApplyPoolReplies(replies []pool.Reply) {
	r.Do(func(e *engine.Engine, now time.Duration) { e.ApplyPoolReplies(now, replies) })
}

// Halt stops all traffic for good. Each run still gives its last sample.
func (r *Runner) Halt() {
	// Halting on the first loop lets no worker begin a step in between. The timer stops the traffic even if it is stuck.
	fallback := time.AfterFunc(haltFallback, r.providers.halt)
	r.control.post(func(now time.Duration) {
		fallback.Stop()
		r.control.halted = true
		r.halting.Store(true)
		defer r.halting.Store(false)
		r.providers.halt()
		runtime.Gosched() // the providers are told first, since ending a great many clients takes a while
		r.control.engine.Halt(now)
	})
}

// AwaitIdle blocks until every run is over, or until limit has passed.
func (r *Runner) AwaitIdle(limit time.Duration) {
	idle := make(chan struct{})
	r.control.post(func(time.Duration) { r.control.idle = idle })
	select {
	case <-idle:
	case <-time.After(limit):
	}
}

// Close ends the providers and the loops, and waits for them. It hands over the engine, with the time on its clock.
func (r *Runner) Close() (*engine.Engine, time.Duration) {
	r.providers.close()
	for _, l := range slices.Backward(r.allLoops()) { // the first loop takes the last samples
		l.stop()
	}
	return r.control.engine, time.Since(r.epoch)
}

// Wake leaves a signal in a channel with room for one, unless there is one already.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
