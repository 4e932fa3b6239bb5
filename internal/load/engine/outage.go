package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/shortfall"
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
	e.pauseToDropClients()
	defer e.releaseWorkers()
	e.outages[provider] = true
	for _, r := range e.runs {
		if provider != AllProviders && !slices.Contains(r.providers, provider) {
			continue
		}
		if r.start != traffic.Never {
			r.gaps.Open(since-r.start, reason)
		}
		r.eachPopulation(e.applyOutages)
		e.updateGap(r)
	}
}

// Resume closes a gap. Load that fell in it is never sent late, and clients come back no faster than the spawn rate.
func (e *Engine) Resume(now time.Duration, provider int) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	delete(e.outages, provider)
	for _, r := range e.runs {
		r.eachPopulation(e.applyOutages)
		e.updateGap(r)
	}
}

// callUnsent is the notice of a call that the provider never sent. It makes a gap, since no metric would show the
// missing load.
type callUnsent struct {
	run    *run
	sentAt time.Duration
}

func (n callUnsent) apply(e *Engine) {
	if r := n.run; r.start != traffic.Never {
		r.gaps.NoteUnsent(n.sentAt-r.start, max(e.now, n.sentAt)-r.start)
	}
}

// updateGap extends a run's open gap, and closes it once no provider that the run needs is down.
func (e *Engine) updateGap(r *run) {
	r.gaps.Extend(e.now - r.start)
	if !e.isDown(r.neededProviders) {
		r.gaps.Close()
	}
}

func (e *Engine) isDown(providers []int) bool {
	return e.outages[AllProviders] || slices.ContainsFunc(providers, func(i int) bool { return e.outages[i] })
}

// applyOutages pauses a population if one of its providers is down, and otherwise resumes it.
func (e *Engine) applyOutages(p *population) {
	down := e.isDown(p.script.Providers)
	if down == p.paused {
		return
	}
	p.paused = down
	if down {
		p.shortfall.Set(shortfall.Demand{Since: e.now}, p.sessions)
		e.dropClients(p)
		return
	}
	if p.ended {
		return
	}
	e.noteLoadChange(p)
	if p.script.Auxiliary != "" {
		e.scheduleResize(p)
		return
	}
	e.dropOverdueArrivals(p)
	at := max(e.now, p.run.start)
	p.model.Recover(at - p.run.start)
	e.timers.Set(&p.timer, at)
}

// abortPopulation ends a population at once, without grace or on_stop.
func (e *Engine) abortPopulation(p *population) {
	e.stopAdding(p)
	e.dropClients(p)
}

// dropClients removes a population's clients at once, without on_stop. For load, the workers must be paused.
func (e *Engine) dropClients(p *population) {
	p.eachClient(func(c *client) {
		w := e.workerOf(c)
		w.interrupt(c)
		w.removeClient(c)
	})
}
