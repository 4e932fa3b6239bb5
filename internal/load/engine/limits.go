package engine

import (
	"cmp"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/quota"
)

// rateLimiter limits a run's attempts to max_per_second. Attempts wait in the order they came, on whichever worker.
type rateLimiter struct {
	timer
	quota.Rate[*waiter]
}

// sendWithinLimit sends an attempt now, or queues it until the limit has room or its timeout is over.
func (w *Worker) sendWithinLimit(v *invocation, l *rateLimiter) {
	ahead, queued := l.AdmitOrQueue(w.now, func() *waiter { return w.newWaiter(v) })
	if !queued {
		w.send(v)
		return
	}
	v.task.hasSentOrWaited = true
	v.waiter.refresh(w)
	if ahead == 0 {
		w.notify(limitReached{l})
	}
}

// refresh makes a wait for max_per_second that of the invocation's latest attempt.
func (wait *waiter) refresh(w *Worker) {
	wait.since = wait.invocation.readyAt
	w.timers.Set(&wait.workerTimer, min(wait.invocation.deadline, cmp.Or(wait.reserved, traffic.Never)))
}

// wake ends a wait for max_per_second, which has had its turn unless it has timed out. A turn that the worker was too
// late for is replaced by the next one, or a stall would end in a burst.
func (wait *waiter) wake(w *Worker, turn time.Duration) {
	const message = "max_per_second had no room for it within its timeout"
	switch v := wait.invocation; {
	case v.deadline <= w.now:
		w.endWait(v)
		w.failQueued(v, attempt.Failure{Kind: "limit", Unanswered: true, Message: message})
	case w.now-turn > quota.MaxBurst:
		wait.reserved = v.action.script.Run.limiter.Reserve(w.now)
		wait.refresh(w)
	default:
		w.endWait(v)
		wait.until = turn
		v.action.series.Waits.Limit += v.countWait(wait)
		w.send(v)
	}
}

// limitReached is the notice that a limiter's queue is no longer empty.
type limitReached struct{ limiter *rateLimiter }

func (n limitReached) apply(e *Engine) {
	if l := n.limiter; !l.Armed() {
		e.timers.Set(&l.timer, e.now)
	}
}

func (l *rateLimiter) wake(e *Engine, _ time.Duration) {
	for {
		wait, next := l.AdmitWaiter(e.now)
		if wait == nil {
			e.timers.Set(&l.timer, next)
			return
		}
		wait.until = e.now
		e.order(wait.worker, sendOrder{wait})
	}
}

// sendOrder ends a wait for max_per_second.
type sendOrder struct{ waiter *waiter }

func (o sendOrder) carryOut(w *Worker) {
	if !o.waiter.IsWithdrawn() {
		o.waiter.wake(w, o.waiter.until)
	}
}

// applyLimits gives this agent its share of a run's max_per_second and max_clients. The workers must be paused.
func (e *Engine) applyLimits(r *run) {
	sim := r.currentRevision.Simulation
	r.limiter.Set(e.now, sim.Limits.MaxPerSecond*float64(max(r.share.Len(), 1))/traffic.Shards)
	if r.limiter.Armed() {
		e.timers.Set(&r.limiter.timer, e.now)
	}
	r.maxClients = sim.MaxClientsOf(&r.share)
}

// freeCapacity returns how many more clients a population's max_clients, and its simulation's, allow on this agent.
func (p *population) freeCapacity() int {
	reserved := p.run.assignment.Reserved
	room := p.localShare(p.script.MaxClients) - p.lineage.size - reserved[p.script.Name]
	if p.script.Simulation.Limits.MaxClients > 0 {
		remaining := p.run.maxClients
		for name, lin := range p.run.lineages {
			remaining -= lin.size + reserved[name]
		}
		room = min(room, remaining)
	}
	return room
}
