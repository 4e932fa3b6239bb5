package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/plugin/call"
)

const (
	// maxInFlight is the most calls that one agent has in flight.
	maxInFlight = 100_000
	// backlogInterval is when a worker with a backlog tries again, since the room may come from another worker's replies.
	backlogInterval = 10 * time.Millisecond
	// replyMargin is how long a provider has to reply after a call's timeout or cancellation.
	replyMargin = 5 * time.Second
)

// pendingCall is an attempt that is in flight.
type pendingCall struct {
	id         uint64
	invocation *invocation
	abandonAt  time.Duration
	// stamp is a logical time, which keeps a slow background tick from overwriting newer state.
	stamp uint64
	// resends counts the invocation's earlier attempts.
	resends int32
	attempt.Progress
}

// nextCallCheck returns when a worker must look at its backlog, or for overdue calls, if no reply comes.
func (w *Worker) nextCallCheck() time.Duration {
	switch {
	case len(w.backlog) > 0:
		return w.now + backlogInterval
	case w.calls.Len() > 0:
		return w.overdueCheckedAt + time.Second
	}
	return traffic.Never
}

func (w *Worker) cancelCall(c *pendingCall) {
	b := w.batch(c.invocation.action.Binding.Provider)
	b.Cancel = append(b.Cancel, c.id)
	c.Cancelled, c.abandonAt = true, min(c.abandonAt, w.now+replyMargin)
}

// cancelSuperseded cancels a draining run's attempts that are still in flight after grace, although another attempt has
// finished their invocation. Their clients may be gone, so nothing else would cancel them.
func (e *Engine) cancelSuperseded(r *run) {
	if r.cancelSupersededAt == 0 {
		r.cancelSupersededAt = traffic.Later(e.now, r.grace)
	}
	if e.now < r.cancelSupersededAt {
		return
	}
	r.cancelSupersededAt = e.now + time.Second // on_stop may leave more
	e.lockWorkers()
	for _, w := range e.workers {
		for c := range w.calls.All {
			if v := c.invocation; v.done && v.action.script.Run == r && !c.Cancelled {
				if !r.halted {
					c.Cutoff = attempt.Cutoff{At: w.now}
				}
				w.cancelCall(c)
			}
		}
	}
}

// AbandonCalls counts the calls of a provider that has died as interrupted. They are not sent again.
func (e *Engine) AbandonCalls(now time.Duration, provider int) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	for _, w := range e.workers {
		w.abandon(func(c *pendingCall) bool { return c.invocation.action.Binding.Provider == provider }, false)
		w.batch(provider).Reset()
	}
}

// DiscardCalls counts as unsent the calls given to a provider after it had stopped. Call it before AbandonCalls.
func (e *Engine) DiscardCalls(now, after time.Duration, provider int) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	for _, w := range e.workers {
		for c := range w.calls.All {
			if c.invocation.action.Binding.Provider == provider && c.SentAt > after && c.Messages == 0 {
				c.Cutoff = attempt.Cutoff{}
				w.receive(&call.Reply{ID: c.id, Status: call.StatusNotSent})
			}
		}
	}
}

func (w *Worker) abandonOverdue() {
	if w.now-w.overdueCheckedAt >= time.Second {
		// After a freeze, replies may be on their way: give them until the next check.
		before := w.overdueCheckedAt
		w.overdueCheckedAt = w.now
		w.abandon(func(c *pendingCall) bool { return c.abandonAt <= before }, true)
	}
}

// abandon makes up a final reply for each lost call. With timedOut, one that was not cancelled fails as a timeout.
func (w *Worker) abandon(isLost func(*pendingCall) bool, timedOut bool) {
	var replies []call.Reply
	for c := range w.calls.All {
		if isLost(c) {
			replies = append(replies, c.Abandon(c.id, w.now, timedOut))
		}
	}
	for i := range replies {
		w.receive(&replies[i])
	}
}
