package engine

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// maxBurst is how much unused time a rate limiter makes up at once, so that a late timer does not lower the rate.
const maxBurst = 5 * time.Millisecond

// rateLimiter limits a run's attempts to max_per_second. Attempts wait in the order they came.
type rateLimiter struct {
	timer
	// interval is the time between attempts, or 0 without a limit.
	interval time.Duration
	// next is when the next attempt may go.
	next  time.Duration
	queue []*invocation
}

func (l *rateLimiter) setRate(perSecond float64, share traffic.Share) {
	l.interval = 0
	if perSecond > 0 {
		local := perSecond * float64(max(share.Len(), 1)) / traffic.Shards
		l.interval = time.Duration(min(max(float64(time.Second)/local, 1), float64(traffic.Never/2)))
	}
}

// acquire reports whether an attempt may be sent now. If not, it queues the attempt and sends it later.
func (l *rateLimiter) acquire(e *Engine, v *invocation) bool {
	if len(l.queue) == 0 && l.isDue(e.now) {
		l.scheduleNext(e.now)
		return true
	}
	v.task.hasSentOrWaited, v.queued = true, true
	l.queue = append(l.queue, v)
	if !l.armed() {
		e.timers.set(&l.timer, min(l.next, v.deadline))
	}
	return false
}

func (l *rateLimiter) isDue(now time.Duration) bool { return l.interval <= 0 || now >= l.next }

func (l *rateLimiter) scheduleNext(now time.Duration) {
	l.next = max(l.next, now-maxBurst) + l.interval
}

func (l *rateLimiter) wake(e *Engine, _ time.Duration) {
	for len(l.queue) > 0 {
		v := l.queue[0]
		expired := v.deadline <= e.now
		if !v.done && !expired && !l.isDue(e.now) {
			e.timers.set(&l.timer, min(l.next, v.deadline))
			return
		}
		l.queue[0], l.queue = nil, l.queue[1:]
		v.queued = false
		if v.done {
			e.recycle(v)
			continue
		}
		// The limit caused the wait, so it counts as latency and not as lag.
		waited := e.now - v.readyAt
		v.queueTime, v.due = v.queueTime+waited, v.due+waited
		if expired {
			const message = "max_per_second had no room for it within its timeout"
			e.failQueued(v, attemptFailure{kind: "limit", unanswered: true, message: message})
		} else {
			l.scheduleNext(e.now)
			v.action.series.Waits.Limit += waited.Seconds()
			e.send(v)
		}
	}
}

// applyLimits gives this agent its share of a run's max_per_second and max_clients.
func (e *Engine) applyLimits(r *run) {
	sim := r.currentRevision.Simulation
	r.limiter.setRate(sim.Limits.MaxPerSecond, r.share)
	if len(r.limiter.queue) > 0 {
		r.limiter.next = min(r.limiter.next, e.now+r.limiter.interval)
		e.timers.set(&r.limiter.timer, e.now)
	}
	r.maxClients = math.MaxInt
	if sim.Limits.MaxClients == 0 {
		return
	}
	// Each closed population numbers its clients from 0, and so fills the low shards first. The limit is therefore divided
	// among the agents one population at a time.
	undivided := int64(sim.Limits.MaxClients)
	r.maxClients = 0
	for _, p := range sim.Populations {
		if p.Model == program.Closed && p.Target == nil {
			peak := min(int64(p.PeakClients(sim.End)), undivided)
			r.maxClients, undivided = r.maxClients+int(r.share.Count(peak)), undivided-peak
		}
	}
	r.maxClients += int(r.share.Count(undivided))
}

// freeCapacity returns how many more clients a population's max_clients, and its simulation's, allow on this agent.
func (p *population) freeCapacity() int {
	reserved := p.run.assignment.Reserved
	room := p.localShare(p.script.MaxClients) - p.lineage.size - reserved[p.script.Name]
	if p.script.simulation.Limits.MaxClients > 0 {
		remaining := p.run.maxClients
		for name, lin := range p.run.lineages {
			remaining -= lin.size + reserved[name]
		}
		room = min(room, remaining)
	}
	return room
}
