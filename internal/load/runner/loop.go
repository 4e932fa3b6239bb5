package runner

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/plugin/wire"
)

const (
	// maxRepliesPerStep splits a large batch, so that providers can start on the first calls while a worker makes more.
	maxRepliesPerStep = 256
	// maxQueuedBytes bounds the replies that wait for a loop, and so the length of one iteration. A reply counts as the
	// size of its result plus replyOverhead.
	maxQueuedBytes = 1 << 20
	replyOverhead  = 128
)

// loop is the goroutine of one worker, with its replies and its streams to the providers.
type loop struct {
	runner  *Runner
	index   int
	wakeups chan struct{}
	quit    atomic.Bool
	done    chan struct{}
	// busy sums the time of the iterations, in nanoseconds. inFlight is the number of calls in flight.
	busy, inFlight atomic.Int64

	// mu guards what waits for the loop.
	mu      sync.Mutex
	replies []call.Reply
	// details backs the Details of replies.
	details  []byte
	commands []command
	// queuedBytes is roughly the size of replies. repliesTaken is signalled when the loop takes them.
	queuedBytes  int
	repliesTaken sync.Cond

	// Only the loop's goroutine touches the rest. worker is nil in the first loop, and until the engine has added it.
	worker *engine.Worker
	// streams are indexed by engine.Binding.Provider. The entry of a provider that is down is nil.
	streams []*host.Stream
	// sentDeadline is the send deadline that the providers were last given.
	sentDeadline time.Time
	spareReplies []call.Reply
	spareDetails []byte
}

// A command runs on a loop, between two steps.
type command func(now time.Duration)

// An iteration does all the work that waits for a loop, and returns when the next iteration is due.
type iteration func(wall time.Time, now time.Duration) (next time.Duration)

// A stepper steps a worker and passes on its output. It returns when the worker is next due.
type stepper func(now time.Duration, replies []call.Reply) (next time.Duration)

func newLoop(r *Runner, index int) *loop {
	l := cacheline.New[loop]()
	l.runner, l.index, l.wakeups, l.done = r, index, make(chan struct{}, 1), make(chan struct{})
	l.repliesTaken.L = &l.mu
	return l
}

func (l *loop) run(iterate iteration) {
	defer close(l.done)
	epoch := l.runner.epoch
	alarm := newAlarm(epoch, l.wake)
	defer alarm.timer.close()
	for last := false; !last; {
		<-l.wakeups
		last = l.quit.Load() // one more iteration handles the replies and commands from closing the providers
		wall := time.Now()
		now := wall.Sub(epoch)
		next := iterate(wall, now)
		l.busy.Add(int64(time.Since(epoch) - now))
		if next <= now {
			// There is more to do at once, but the goroutines that send and receive go first.
			runtime.Gosched()
			l.wake()
		}
		alarm.set(now, next)
	}
}

func (l *loop) wake() { Wake(l.wakeups) }

// stop ends the loop after one more iteration, and waits for that.
func (l *loop) stop() {
	l.quit.Store(true)
	l.wake()
	<-l.done
}

func (l *loop) post(c command) {
	l.mu.Lock()
	l.commands = append(l.commands, c)
	l.mu.Unlock()
	l.wake()
}

// await runs a command after the replies that have come, and blocks until it has run or the loop has ended.
func (l *loop) await(c command) {
	ran := make(chan struct{})
	l.post(func(now time.Duration) {
		c(now)
		close(ran)
	})
	select {
	case <-ran:
	case <-l.done:
	}
}

// deliver queues replies for the loop. It blocks while the loop is behind, which slows a provider's streams down.
func (l *loop) deliver(replies []call.Reply) {
	l.mu.Lock()
	for l.queuedBytes > maxQueuedBytes {
		l.repliesTaken.Wait()
	}
	for i := range replies {
		r, start := &replies[i], len(l.details)
		l.queuedBytes += replyOverhead + len(r.Result) + len(r.Details)
		l.details = append(l.details, r.Details...)
		r.Details = call.Details(wire.UnsafeString(l.details[start:]))
	}
	l.replies = append(l.replies, replies...)
	l.mu.Unlock()
	l.wake()
}

// handleQueued steps the worker with the replies that have come, and then runs the commands.
func (l *loop) handleQueued(now time.Duration, step stepper) (next time.Duration) {
	l.mu.Lock()
	replies, details, commands := l.replies, l.details, l.commands
	l.replies, l.details, l.commands, l.queuedBytes = l.spareReplies, l.spareDetails, nil, 0
	l.mu.Unlock()
	l.repliesTaken.Broadcast()

	rest := replies
	for ; len(rest) > maxRepliesPerStep; rest = rest[maxRepliesPerStep:] {
		step(now, rest[:maxRepliesPerStep])
	}
	next = step(now, rest)
	if len(commands) > 0 {
		for _, c := range commands {
			c(now)
		}
		next = step(now, nil)
	}
	clear(replies)
	l.spareReplies, l.spareDetails = replies[:0], details[:0]
	return next
}

// flush sends the calls of a step, which must begin by the deadline, and wakes the workers that it has work for.
func (l *loop) flush(out *engine.Output, deadline time.Time) {
	renewed := !deadline.Equal(l.sentDeadline)
	l.sentDeadline = deadline
	for provider, stream := range l.streams {
		switch {
		case stream == nil:
		case provider < len(out.Batches) && !out.Batches[provider].Empty():
			stream.Send(&out.Batches[provider], deadline)
		case renewed: // calls may be waiting for a connection
			stream.Send(&call.Batch{}, deadline)
		}
	}
	if onSpans := l.runner.options.OnSpans; len(out.Spans) > 0 && onSpans != nil {
		onSpans(out.Spans)
	}
	for _, worker := range out.Wake {
		l.runner.allLoops()[worker].wake()
	}
	l.inFlight.Store(int64(out.InFlight))
}

// send gives a provider a batch that holds no calls.
func (l *loop) send(provider int, b *call.Batch) {
	if provider < len(l.streams) && l.streams[provider] != nil {
		l.streams[provider].Send(b, l.sentDeadline)
	}
}

// setStream blocks until the loop uses a stream, or none if it is nil, for a provider's calls.
func (l *loop) setStream(provider int, s *host.Stream) {
	l.await(func(time.Duration) {
		for provider >= len(l.streams) {
			l.streams = append(l.streams, nil)
		}
		l.streams[provider] = s
	})
}

// iterateWorker is the iteration of each loop but the first.
func (l *loop) iterateWorker(_ time.Time, now time.Duration) time.Duration {
	return l.handleQueued(now, l.stepWorker)
}

func (l *loop) stepWorker(_ time.Duration, replies []call.Reply) time.Duration {
	r := l.runner
	for l.worker != nil {
		wall, deadline := time.Now(), r.options.Deadline.get()
		if !r.halting.Load() && r.gate.Load().Covers(wall, deadline) {
			out := l.worker.Step(wall.Sub(r.epoch), replies)
			l.flush(out, deadline.Until)
			return out.Next
		}
		// The engine has clients to drop first, and only the first loop can have it do that.
		r.control.wake()
		time.Sleep(minWakeInterval)
	}
	return traffic.Never
}
