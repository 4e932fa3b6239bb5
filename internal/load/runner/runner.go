// Package runner drives an engine on real time, through real providers.
package runner

import (
	"context"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// haltFallback is how long a halt waits for the loop before going round it.
const haltFallback = 100 * time.Millisecond

// maxQueuedBytes bounds the bytes of replies that wait for the loop, and so the time of one turn.
const (
	maxQueuedBytes = 1 << 20
	replyOverhead  = 128
)

// Options are what a runner needs from its owner.
type Options struct {
	// SocketDir is a private folder for the providers' sockets.
	SocketDir string
	Log       io.Writer
	// Deadline must be kept renewed for anything to be sent.
	Deadline *Deadline
	// OnSample is called on the loop, and must not block.
	OnSample func(metrics.Sample)
	// Observe and SkipThinking are the engine's. Observe is called on the loop.
	Observe      func(engine.Event)
	SkipThinking bool
}

// Runner is one engine, its loop and its providers. Its methods are safe for
// concurrent use, and except where they say so they do not wait.
type Runner struct {
	options      Options
	epoch        time.Time
	providers    *providers
	loop         *loop
	wakeups      chan struct{}
	poolRequests chan struct{}
	quit         context.CancelFunc
	done         chan struct{}

	mu       sync.Mutex
	replies  []call.Reply
	commands []command
	// queuedBytes is roughly the bytes in replies; taken is signalled when the loop takes them.
	queuedBytes int
	taken       sync.Cond
}

// A command runs on the loop.
type command func(l *loop, now time.Duration)

// New starts a runner with nothing to run.
func New(o Options) *Runner {
	r := &Runner{options: o, epoch: time.Now(), wakeups: make(chan struct{}, 1), poolRequests: make(chan struct{}, 1), done: make(chan struct{})}
	r.providers, r.taken.L = newProviders(r), &r.mu
	ctx, quit := context.WithCancel(context.Background())
	r.quit = quit
	r.loop = &loop{Runner: r, preparing: map[string]chan<- error{}, engine: engine.New(engine.Options{
		Epoch: r.epoch, Getenv: os.LookupEnv, Observe: o.Observe, SkipThinking: o.SkipThinking,
	})}
	go r.loop.run(ctx)
	return r
}

// StartOptions is this agent's part in a run, which Start begins at a time.
type StartOptions struct {
	ID      string
	StartAt time.Time
	Share   traffic.Share
}

// Start begins a run that has no record, with a revision that Prepare returned.
func (r *Runner) Start(run StartOptions, rev engine.Revision) {
	r.post(func(l *loop, now time.Duration) {
		l.engine.Start(now, engine.StartOptions{ID: run.ID, Start: r.place(run.StartAt), Share: run.Share}, rev)
	})
}

// Follow does what a run's record asks of this agent. The part must not be changed afterwards.
func (r *Runner) Follow(part engine.RunView) {
	r.post(func(l *loop, now time.Duration) { l.engine.Sync(now, r.place(part.Record.StartedAt), part) })
}

// place puts a time that has no monotonic reading on the engine's clock, by the wall clock of now.
func (r *Runner) place(t time.Time) time.Duration {
	now := time.Now()
	return now.Sub(r.epoch) + t.Sub(now)
}

// Drain ends a run gently, or frees what was prepared for one that never started.
func (r *Runner) Drain(id string) {
	r.post(func(l *loop, now time.Duration) {
		if !l.engine.Drain(now, id) {
			r.providers.forget(id)
		}
	})
}

// Halt stops all traffic, for good: the runner starts nothing more. Each run
// still gives its last sample.
func (r *Runner) Halt() {
	// Through the loop, the counts stay exact. The timer stops the traffic even
	// if the loop is stuck.
	fallback := time.AfterFunc(haltFallback, r.providers.halt)
	r.post(func(l *loop, now time.Duration) {
		fallback.Stop()
		l.halted = true
		r.providers.halt()
		runtime.Gosched() // they are told before a great many clients are let go
		l.engine.Halt(now)
	})
}

// AwaitIdle returns when every run is over, or after a time.
func (r *Runner) AwaitIdle(limit time.Duration) {
	idle := make(chan struct{})
	r.post(func(l *loop, _ time.Duration) { l.idle = idle })
	select {
	case <-idle:
	case <-time.After(limit):
	}
}

// Close ends the providers and the loop, and waits for them.
func (r *Runner) Close() {
	r.providers.close()
	r.quit()
	<-r.done
}

func (r *Runner) post(c command) {
	r.mu.Lock()
	r.commands = append(r.commands, c)
	r.mu.Unlock()
	wake(r.wakeups)
}

// deliver waits while the loop is behind, which is what slows a provider's streams down.
func (r *Runner) deliver(replies []call.Reply) {
	r.mu.Lock()
	for r.queuedBytes > maxQueuedBytes {
		r.taken.Wait()
	}
	for i := range replies {
		r.queuedBytes += replyOverhead + len(replies[i].Result)
	}
	r.replies = append(r.replies, replies...)
	r.mu.Unlock()
	wake(r.wakeups)
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
