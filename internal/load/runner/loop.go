package runner

import (
	"context"
	"runtime"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// maxRepliesPerStep splits a large batch, so that providers can start on the first calls while the engine makes more.
const maxRepliesPerStep = 256

// loop is the state that only the engine's goroutine touches.
type loop struct {
	*Runner
	engine *engine.Engine
	// streams are indexed by engine.Binding.Provider. The entry of a provider that is down is nil.
	streams []*host.Stream
	halted  bool
	// idle, if set, is closed when no run is left.
	idle chan struct{}
	// preparing holds, by run, the channel on which Prepare waits for the run's shared clients to start.
	preparing map[string]chan<- error

	gate deadline.Gate
	// providersDeadline is the send deadline that the providers were last given.
	providersDeadline time.Time
}

func (l *loop) run(ctx context.Context) {
	defer close(l.done)
	l.gate.Deadline = l.options.Deadline.get()
	alarm := newAlarm(l.epoch, func() { Wake(l.wakeups) })
	defer alarm.timer.close()
	stop := context.AfterFunc(ctx, func() { Wake(l.wakeups) })
	defer stop()

	var buffer []call.Reply
	for last := false; !last; {
		<-l.wakeups
		last = ctx.Err() != nil // one more iteration handles the replies and commands from closing the providers
		var now, next time.Duration
		buffer, now, next = l.iterate(buffer)
		if next <= now {
			// There is more to do at once, but the goroutines that send and receive go first.
			runtime.Gosched()
			Wake(l.wakeups)
		}
		alarm.set(now, next)
	}
}

// iterate gives the engine all the replies and commands that have come. It swaps the queue of replies for the buffer
// empty, and returns the old queue for reuse, the current time, and when the engine is next due.
func (l *loop) iterate(empty []call.Reply) (emptied []call.Reply, now, next time.Duration) {
	l.mu.Lock()
	replies, commands := l.replies, l.commands
	l.replies, l.commands, l.queuedBytes = empty, nil, 0
	l.mu.Unlock()
	l.repliesTaken.Broadcast()

	wall := time.Now()
	now = wall.Sub(l.epoch)
	l.gate.Enforce(l.engine, now, wall, l.options.Deadline.get())
	rest := replies
	for ; len(rest) > maxRepliesPerStep; rest = rest[maxRepliesPerStep:] {
		l.flush(l.engine.Step(now, rest[:maxRepliesPerStep]))
		runtime.Gosched()
	}
	next = l.flush(l.engine.Step(now, rest))
	if len(commands) > 0 {
		for _, c := range commands {
			c(l, now)
		}
		next = l.flush(l.engine.Step(now, nil))
	}
	if l.idle != nil && l.engine.Idle() {
		close(l.idle)
		l.idle = nil
	}
	if l.gate.Suspended {
		next = min(next, now+deadline.PollInterval)
	}
	clear(replies)
	return replies[:0], now, next
}

// flush passes on the output of a step, and returns when the engine is next due.
func (l *loop) flush(out *engine.Output) time.Duration {
	renewed := !l.gate.Deadline.Until.Equal(l.providersDeadline)
	l.providersDeadline = l.gate.Deadline.Until
	for i := range out.Batches {
		// A new deadline is sent even in an empty batch, since calls may be waiting for a connection.
		if b := &out.Batches[i]; renewed || !b.Empty() {
			l.send(i, b)
		}
	}
	for _, s := range out.Samples {
		l.options.OnSample(s)
		if s.Stage == state.StageDone {
			l.providers.forgetTemplates(s.Run)
		}
	}
	if out.HasPoolRequests {
		l.options.OnPoolRequests()
	}
	for _, p := range out.Prepared {
		l.preparing[p.Run] <- p.Err
		delete(l.preparing, p.Run)
	}
	return out.Next
}

func (l *loop) send(provider int, b *call.Batch) {
	if provider < len(l.streams) && l.streams[provider] != nil {
		l.streams[provider].Send(b, l.gate.Deadline.Until)
	}
}

func (l *loop) setStream(provider int, s *host.Stream) {
	for provider >= len(l.streams) {
		l.streams = append(l.streams, nil)
	}
	l.streams[provider] = s
}

// minWakeInterval is the least time between two timer wake-ups. Work that falls due more often is handled in batches,
// since a wake-up costs far more than an arrival.
const minWakeInterval = 500 * time.Microsecond

// A wakeTimer fires once, a given time after it was last set.
type wakeTimer interface {
	set(after time.Duration)
	close()
}

// alarm wakes the loop when the engine is next due.
type alarm struct {
	timer wakeTimer
	epoch time.Time
	// at is when the timer will fire.
	at, lastFired time.Duration
}

func newAlarm(epoch time.Time, fire func()) *alarm {
	return &alarm{timer: newWakeTimer(fire), epoch: epoch, at: traffic.Never}
}

// set ensures a wake-up by next. It keeps an earlier timer, since an idle iteration costs less than resetting it.
func (a *alarm) set(now, next time.Duration) {
	if a.at <= now {
		a.lastFired, a.at = a.at, traffic.Never
	}
	next = max(next, a.lastFired+minWakeInterval)
	if next < a.at {
		a.at = next
		a.timer.set(next - time.Since(a.epoch))
	}
}

// runtimeTimer is the runtime's timer, which an idle process rounds up to a millisecond.
type runtimeTimer struct{ timer *time.Timer }

func newRuntimeTimer(fire func()) wakeTimer { return runtimeTimer{time.AfterFunc(traffic.Never, fire)} }

func (t runtimeTimer) set(after time.Duration) { t.timer.Reset(after) }
func (t runtimeTimer) close()                  { t.timer.Stop() }
