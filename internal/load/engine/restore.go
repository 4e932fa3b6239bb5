package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/revision"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// restorer checks and fixes the dirty items of one pool. Each restoration is a client of its population.
type restorer struct {
	population *population
	cache      *itemCache
	revision   int
	// backoffs counts the restorations in a row that were inconclusive. While there are any, the restorer tries one item
	// at a time, and not before resumeAt.
	backoffs           int
	resumeAt           time.Duration
	unreportedAttempts int64
	// stretchBegan is when the choice of exemplars last began afresh.
	stretchBegan time.Duration
}

// StartRestoring makes a prepared run restore a pool's dirty items. The revision must hold the pool's CheckSimulation,
// which is compiled from its checks and fixes. The run needs no Start, and gives no samples.
func (e *Engine) StartRestoring(now time.Duration, id string, rev Revision, spec *program.Pool) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	r := e.findRun(id)
	if r == nil || r.begun {
		return
	}
	clear(r.parts[0].scripts)
	cache := e.cacheOf(spec.Name)
	shared := e.attachShared(r, rev)
	s := revision.NewScript(r, rev, &program.Population{Name: spec.Name, Client: spec.Client, Pool: spec}, nil, shared)
	s.Auxiliary, s.LocalName, s.Providers, r.grace = "pool."+spec.Name, spec.LocalName, r.neededProviders, 0
	if cache.restorer == nil || cache.restorer.population.run != r {
		p := newManualPopulation(s, new(metrics.Sessions))
		cache.restorer = &restorer{population: p, cache: cache}
		p.Owner, p.restorer = cache.restorer, cache.restorer
		r.populations = append(r.populations, p)
	}
	cache.restorer.revision, cache.restorer.population.script = rev.Number, s
	e.applyOutages(cache.restorer.population)
	e.markChanged(cache)
}

// fillRequest asks for as many dirty items as may be restored at once, and reports the attempts made so far.
func (r *restorer) fillRequest(now time.Duration, request *pool.Request) {
	if r == nil {
		return
	}
	request.Revision, request.Sent, r.unreportedAttempts = r.revision, r.unreportedAttempts, 0
	p, concurrency := r.population, r.population.script.Pool.RestoreConcurrency
	if r.backoffs > 0 {
		concurrency = 1
	}
	if p.ended || p.paused || now < r.resumeAt {
		concurrency = 0
	}
	request.Restore = max(concurrency-p.size(), 0)
}

// wake asks for more items, once any back-off is over.
func (r *restorer) wake(e *Engine, _ time.Duration) {
	e.markChanged(r.cache)
	if e.now < r.resumeAt {
		e.timers.Set(&r.population.timer, r.resumeAt)
	}
}

func (e *Engine) restore(cache *itemCache, it *pool.HeldItem) {
	r := cache.restorer
	if r == nil || r.population.ended || r.population.paused {
		e.queueReturn(cache, pool.Return{Ticket: it.Ticket, Outcome: pool.Inconclusive})
		return
	}
	c, w := e.newClient(r.population, int64(it.Slot), e.now), e.first
	c.phase, c.item = restoring, it
	w.addClient(c)
	c.restoration = pool.NewRestoration(it.Ticket, r.population.script.Pool.Checks)
	if err := w.initState(c); err != nil {
		w.continueRestoration(c, c.restoration.Finish(pool.Unhealthy, err.Error()))
		return
	}
	w.continueRestoration(c, c.restoration.BeginCheck())
}

func (w *Worker) continueRestoration(c *client, step pool.RestorationStep) {
	switch {
	case step.Done:
		w.finishRestoration(c)
	case step.Pauses:
		w.timers.Set(&c.main.workerTimer, w.now+step.Pause)
	default:
		w.runBehavior(&c.main, step.Behavior, "")
	}
}

// afterCheck continues a restoration once a check's actions, or its fix, have finished.
func (w *Worker) afterCheck(c *client, failure string) {
	isHealthy := func(check *program.PoolCheck) (bool, error) { return choice.Holds(check.Healthy, w.taskEnv(&c.main)) }
	w.continueRestoration(c, c.restoration.AfterBehavior(failure, isHealthy))
}

func (w *Worker) finishRestoration(c *client) {
	switch r := c.population.restorer; {
	case c.restoration.Result.Outcome != pool.Inconclusive:
		r.backoffs, r.resumeAt = 0, 0
	case w.now >= r.resumeAt: // concurrent restorations share one back-off
		r.resumeAt = w.now + choice.Backoff(firstBackoff, state.MaxBackoff, r.backoffs, w.taskEnv(&c.main))
		r.backoffs++
	}
	w.engine.takeCheckExemplars(c.population.restorer)
	w.removeClient(c)
}
