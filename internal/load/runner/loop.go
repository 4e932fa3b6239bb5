package runner

import (
	"context"
	"runtime"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// loop is the state that only the engine's goroutine touches.
type loop struct {
	*Runner
	engine *engine.Engine
	// processes are indexed by engine.Binding.Provider.
	processes []*host.Process
	halted    bool
	// idle, if set, is closed when no run is left.
	idle chan struct{}
	// preparing holds, by run, the Prepare that waits for its shared clients.
	preparing map[string]chan<- error

	gate membership.Gate
	// sentDeadline is the end of the permit as the providers last heard it.
	sentDeadline time.Time
}

func (l *loop) run(ctx context.Context) {
	defer close(l.done)
	l.gate.Grant = l.options.Deadline.current()
	alarm := newAlarm(l.epoch, func() { wake(l.wakeups) })
	defer alarm.timer.close()
	stop := context.AfterFunc(ctx, func() { wake(l.wakeups) })
	defer stop()
	var replies []call.Reply
	for last := false; !last; {
		<-l.wakeups
		last = ctx.Err() != nil // one more turn, for what closing the providers left
		var now, next time.Duration
		if replies, now, next = l.iterate(replies); next <= now {
			// There is more to do at once, but those who send and receive go first.
			runtime.Gosched()
			wake(l.wakeups)
		}
		alarm.set(now, next)
	}
}

// iterate feeds the engine all that has come. It trades an empty buffer of
// replies for the next, and returns the time and when the engine is next due.
func (l *loop) iterate(empty []call.Reply) (spent []call.Reply, now, next time.Duration) {
	l.mu.Lock()
	replies, commands := l.replies, l.commands
	l.replies, l.commands, l.queuedBytes = empty, nil, 0
	l.mu.Unlock()
	l.taken.Broadcast()

	wall := time.Now()
	now = wall.Sub(l.epoch)
	l.checkPermit(wall, now)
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
		next = min(next, now+suspendedPoll)
	}
	clear(replies)
	return replies[:0], now, next
}

// maxRepliesPerStep cuts a large batch up, so that a provider on another core can
// start on the first calls while the engine makes the rest.
const maxRepliesPerStep = 256

// suspendedPoll is how often a suspended loop looks for a renewed permit.
const suspendedPoll = 20 * time.Millisecond

func (l *loop) checkPermit(wall time.Time, now time.Duration) {
	suspend, resume := l.gate.Check(wall, l.options.Deadline.current())
	if suspend {
		l.engine.Suspend(now, engine.AllProviders, membership.Lapse)
	}
	if resume {
		l.engine.Resume(now, engine.AllProviders)
	}
}

func (l *loop) flush(out *engine.Output) time.Duration {
	renewed := !l.gate.Grant.Until.Equal(l.sentDeadline)
	l.sentDeadline = l.gate.Grant.Until
	for i := range out.Batches {
		// A renewal is worth an empty batch: calls may be waiting for a connection.
		if b := &out.Batches[i]; renewed || !b.Empty() {
			l.send(i, b)
		}
	}
	for _, s := range out.Samples {
		if l.options.OnSample(s); s.Stage == state.StageDone {
			l.providers.forget(s.Run)
		}
	}
	if out.HasPoolRequests {
		wake(l.poolRequests)
	}
	for _, p := range out.Prepared {
		l.preparing[p.Run] <- p.Err
		delete(l.preparing, p.Run)
	}
	return out.Next
}

func (l *loop) send(provider int, b *call.Batch) {
	if provider < len(l.processes) && l.processes[provider] != nil {
		l.processes[provider].Send(b, l.gate.Grant.Until)
	}
}

func (l *loop) setProcess(provider int, p *host.Process) {
	for provider >= len(l.processes) {
		l.processes = append(l.processes, nil)
	}
	l.processes[provider] = p
}
