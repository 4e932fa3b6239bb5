package engine

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// maxBurst is how much unused time a gate lets through at once, so that a timer
// which is a little late does not lower the rate.
const maxBurst = 5 * time.Millisecond

// rateLimiter holds a run's attempts to its max_per_second, first come, first served.
type rateLimiter struct {
	timer
	// interval is 0 without a limit.
	interval time.Duration
	// next is when the next attempt may go.
	next  time.Duration
	queue []*invocation
}

func (g *rateLimiter) setRate(perSecond float64, share traffic.Share) {
	g.interval = 0
	if perSecond > 0 {
		own := perSecond * float64(max(share.Len(), 1)) / traffic.Shards
		g.interval = time.Duration(min(max(float64(time.Second)/own, 1), float64(traffic.Never/2)))
	}
}

// acquire reports whether an attempt may go now. If not, it goes in its turn.
func (g *rateLimiter) acquire(e *Engine, v *invocation) bool {
	if len(g.queue) == 0 && g.takeSlot(e.now) {
		return true
	}
	v.task.busy, v.queued, g.queue = true, true, append(g.queue, v)
	if g.position == 0 {
		e.timers.set(&g.timer, min(g.next, v.deadline))
	}
	return false
}

func (g *rateLimiter) takeSlot(now time.Duration) bool {
	if g.interval > 0 && now < g.next {
		return false
	}
	g.next = max(g.next, now-maxBurst) + g.interval
	return true
}

func (g *rateLimiter) wake(e *Engine, _ time.Duration) {
	for len(g.queue) > 0 {
		v := g.queue[0]
		expired := v.deadline <= e.now
		if !v.done && !expired && !g.takeSlot(e.now) {
			e.timers.set(&g.timer, min(g.next, v.deadline))
			return
		}
		g.queue[0], g.queue, v.queued = nil, g.queue[1:], false
		if v.done {
			e.recycle(v)
			continue
		}
		// The wait is the limit's doing, so it counts as latency and not as lag.
		waited := e.now - v.began
		v.queueTime, v.due = v.queueTime+waited, v.due+waited
		if expired {
			e.failQueued(v, attemptFailure{kind: "limit", unanswered: true, message: "max_per_second had no room for it within its timeout"})
		} else {
			v.action.series.Waits.Limit += waited.Seconds()
			e.send(v)
		}
	}
}

// applyLimits gives this agent its part of a run's limits.
func (e *Engine) applyLimits(r *run) {
	sim := r.latest.Simulation
	r.limiter.setRate(sim.Limits.MaxPerSecond, r.share)
	if len(r.limiter.queue) > 0 {
		r.limiter.next = min(r.limiter.next, e.now+r.limiter.interval)
		e.timers.set(&r.limiter.timer, e.now)
	}
	r.maxClients = math.MaxInt
	if sim.Limits.MaxClients == 0 {
		return
	}
	// Every closed population fills the low shards first, so each brings its own part of the limit.
	rest := int64(sim.Limits.MaxClients)
	r.maxClients = 0
	for _, p := range sim.Populations {
		if p.Model == program.Closed && p.Target == nil {
			peak := min(int64(p.PeakClients(sim.End)), rest)
			r.maxClients, rest = r.maxClients+int(r.share.Count(peak)), rest-peak
		}
	}
	r.maxClients += int(r.share.Count(rest))
}

// room is how many more clients a population may have, by its own max_clients
// and its simulation's.
func (p *population) room() int {
	reserved := p.run.assignment.Reserved
	room := p.localShare(p.script.MaxClients) - p.lineage.size - reserved[p.script.Name]
	if p.script.simulation.Limits.MaxClients > 0 {
		left := p.run.maxClients
		for name, r := range p.run.lineages {
			left -= r.size + reserved[name]
		}
		room = min(room, left)
	}
	return room
}
