package engine

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// AllProviders is the provider argument for an outage of the agent itself.
const AllProviders = -1

// Suspend opens a gap: the clients that use the provider are dropped, and no more are added until Resume. The gap
// counts from the last Step, since nothing has been sent since.
func (e *Engine) Suspend(now time.Duration, provider int, reason string) {
	e.SuspendSince(now, e.now, provider, reason)
}

// SuspendSince is Suspend for an outage that may have begun well before it was noticed.
func (e *Engine) SuspendSince(now, since time.Duration, provider int, reason string) {
	since = min(since, e.now)
	e.advanceClock(now)
	e.outages[provider] = true
	for _, r := range e.runs {
		if provider != AllProviders && !slices.Contains(r.providers, provider) {
			continue
		}
		if !r.inGap && r.start != traffic.Never {
			r.openGap(since, reason)
			r.inGap = true
		}
		r.eachPopulation(e.applyOutages)
		e.updateGap(r)
	}
}

// Resume closes a gap. Load that fell in it is never sent late, and clients come back no faster than the spawn rate.
func (e *Engine) Resume(now time.Duration, provider int) {
	e.advanceClock(now)
	delete(e.outages, provider)
	for _, r := range e.runs {
		r.eachPopulation(e.applyOutages)
		e.updateGap(r)
	}
}

// unsentGapReason is the reason for a gap that no outage explains, as when a Step outlasts the send deadline.
const unsentGapReason = "actions were left unsent, as simload or a provider had stalled"

// noteUnsent records a gap for a call that the provider never sent, since no metric would show the missing load.
func (e *Engine) noteUnsent(c *pendingCall) {
	v := c.invocation
	if r := v.action.script.run; !v.done && !c.closed && !r.inGap && r.start != traffic.Never {
		r.openGap(c.sentAt, unsentGapReason)
		r.extendGap(e.now)
	}
}

// openGap adds a gap. It merges with a gap from noteUnsent that ended within the last second, since unsent calls are
// the first sign of most outages.
func (r *run) openGap(since time.Duration, reason string) {
	at := max(since-r.start, 0)
	if n := len(r.gaps); n > 0 {
		if last := &r.gaps[n-1]; last.Reason == unsentGapReason && at < last.At+last.For+time.Second {
			last.At, last.Reason = min(last.At, at), reason
			return
		}
		at = max(at, r.gaps[n-1].At+r.gaps[n-1].For)
	}
	r.gaps = state.WithGap(r.gaps, state.Gap{At: at, Reason: reason})
}

// updateGap extends a run's open gap, and closes it once no provider that the run needs is down.
func (e *Engine) updateGap(r *run) {
	if r.inGap {
		r.extendGap(e.now)
		r.inGap = e.isDown(r.neededProviders)
	}
}

func (r *run) extendGap(now time.Duration) {
	gap := &r.gaps[len(r.gaps)-1]
	gap.For = max(now-r.start-gap.At, 0)
}

func (e *Engine) isDown(providers []int) bool {
	return e.outages[AllProviders] || slices.ContainsFunc(providers, func(i int) bool { return e.outages[i] })
}

// applyOutages pauses a population if one of its providers is down, and otherwise resumes it.
func (e *Engine) applyOutages(p *population) {
	down := e.isDown(p.script.providers)
	if down == p.paused {
		return
	}
	p.paused = down
	if down {
		p.setDemand(demand{since: e.now})
		e.dropClients(p)
		return
	}
	if p.ended {
		return
	}
	e.noteLoadChange(p)
	if p.script.auxiliary != "" {
		e.scheduleResize(p)
		return
	}
	e.dropOverdueArrivals(p)
	at := max(e.now, p.run.start)
	p.ramp = traffic.Ramp{To: p.ramp.To, Start: at - p.run.start, PerSecond: p.script.SpawnRate}
	if p.script.Curve != "" {
		p.ramp.To, p.recovering = math.MaxInt32, true
	}
	e.timers.set(&p.timer, at)
}

// abortPopulation ends a population at once, without grace or on_stop.
func (e *Engine) abortPopulation(p *population) {
	e.stopAdding(p)
	e.dropClients(p)
}

// dropClients removes a population's clients at once, without on_stop.
func (e *Engine) dropClients(p *population) {
	p.eachClient(func(c *client) {
		e.interrupt(c)
		e.removeClient(c)
	})
}
