package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// fixPauses has an entry for each time that a check's fix may run on an item: how long to wait before checking again.
var fixPauses = [...]time.Duration{0, 250 * time.Millisecond, time.Second}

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
}

// restoration is the progress of one item through its pool's checks and fixes.
type restoration struct {
	checks []*program.PoolCheck
	// The checks repeat until all of them pass in a row, since a fix may break what an earlier check found healthy.
	checkIndex, passedInARow int
	// fixes counts the runs of each check's fix; fixFailure is why the last one failed.
	fixes      []int
	fixFailure string
	fixing     bool
	// failureCause is why the last action failed. inconclusive is set if that says nothing of the item.
	failureCause string
	inconclusive bool
	// providerReason is why a provider's check has just found the item unhealthy.
	providerReason string
	result         pool.Return
}

// StartRestoring makes a prepared run restore a pool's dirty items. The revision must hold the pool's CheckSimulation,
// which is compiled from its checks and fixes. The run needs no Start, and gives no samples.
func (e *Engine) StartRestoring(now time.Duration, id string, rev Revision, spec *program.Pool) {
	e.advanceClock(now)
	r := e.findRun(id)
	if r == nil || r.begun {
		return
	}
	cache := e.cacheOf(spec.Name)
	shared := e.attachShared(r, rev)
	s := newScript(r, rev, &program.Population{Name: spec.Name, Client: spec.Client, Pool: spec}, nil, shared)
	s.auxiliary, s.providers, r.grace = "pool."+spec.Name, r.neededProviders, 0
	if cache.restorer == nil || cache.restorer.population.run != r {
		p := newManualPopulation(s, new(metrics.Sessions))
		cache.restorer = &restorer{population: p, cache: cache}
		p.owner, p.restorer = cache.restorer, cache.restorer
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
		e.timers.set(&r.population.timer, r.resumeAt)
	}
}

func (e *Engine) restore(cache *itemCache, it *item) {
	inconclusive := pool.Return{Ticket: it.Ticket, Outcome: pool.Inconclusive}
	r := cache.restorer
	if r == nil || r.population.ended || r.population.paused {
		e.queueReturn(cache, inconclusive)
		return
	}
	c := e.newClient(r.population, int64(it.Slot), e.now)
	c.phase, c.item = restoring, it
	checks := r.population.script.Pool.Checks
	c.restoration = &restoration{checks: checks, fixes: make([]int, len(checks)), result: inconclusive}
	if err := e.initState(c); err != nil {
		e.finishRestoration(c, pool.Unhealthy, err.Error())
		return
	}
	e.beginCheck(c)
}

func (e *Engine) beginCheck(c *client) {
	r := c.restoration
	r.fixing, r.failureCause, r.inconclusive, r.providerReason = false, "", false, ""
	if r.passedInARow == len(r.checks) {
		e.finishRestoration(c, pool.Healthy, "")
		return
	}
	e.runBehavior(&c.main, r.checks[r.checkIndex].Do)
}

// afterCheck continues a restoration once a check's actions, or its fix, have finished.
func (e *Engine) afterCheck(c *client, failure string) {
	r := c.restoration
	check := r.checks[r.checkIndex]
	if r.inconclusive && failure != "" {
		e.finishRestoration(c, pool.Inconclusive, r.failureCause)
		return
	}
	if failure != "" {
		failure = cmp.Or(r.failureCause, failure)
	}
	if r.fixing {
		e.afterFix(c, check, failure)
		return
	}
	switch why := e.unhealthyReason(c, check, failure); {
	case why == "":
		r.checkIndex, r.passedInARow, r.fixFailure = (r.checkIndex+1)%len(r.checks), r.passedInARow+1, ""
		e.beginCheck(c)
	case r.fixes[r.checkIndex] == len(fixPauses):
		e.finishRestoration(c, pool.Unhealthy, why+r.fixFailure)
	default:
		r.passedInARow, r.fixing, r.failureCause, r.fixFailure = 0, true, "", ""
		e.runBehavior(&c.main, check.Fix)
	}
}

func (e *Engine) afterFix(c *client, check *program.PoolCheck, failure string) {
	r := c.restoration
	if failure != "" {
		r.fixFailure = "; its fix: " + failure
	} else if check.Fix != nil && !slices.Contains(r.result.Fixed, check.Name) {
		r.result.Fixed = append(r.result.Fixed, check.Name)
	}
	e.timers.set(&c.main.timer, e.now+fixPauses[r.fixes[r.checkIndex]])
	r.fixes[r.checkIndex]++
}

// handleReply processes the reply to a provider's check or fix. An error in a check is inconclusive. An error in a fix
// uses up one of the fix's tries, since the target has just answered the check.
func (r *restoration) handleReply(role schema.Role, reply *call.Reply) attemptFailure {
	if reply.Status != call.StatusOK {
		f := providerFailure(reply)
		f.unanswered = role == schema.RoleCheck || f.kind == "timeout" || isConnectFailure(f.kind)
		return f
	}
	if role == schema.RoleCheck {
		result := value.Parse(reply.Result)
		healthy, _ := result.Field("healthy")
		if isHealthy, err := healthy.AsBool(); err != nil {
			return attemptFailure{kind: "bad_verdict", message: "the provider's check gave no verdict", unanswered: true}
		} else if !isHealthy {
			reason, _ := result.Field("reason")
			text, _ := reason.AsString()
			r.providerReason = cmp.Or(text, "unhealthy")
		}
	}
	return attemptFailure{}
}

// unhealthyReason returns why a check finds its item unhealthy, or "".
func (e *Engine) unhealthyReason(c *client, check *program.PoolCheck, failure string) string {
	failure = cmp.Or(failure, c.restoration.providerReason)
	if failure == "" {
		switch healthy, err := evalCondition(check.Healthy, e.taskEnv(&c.main)); {
		case err != nil:
			failure = err.Error()
		case healthy:
			return ""
		default:
			failure = "healthy is false"
		}
	}
	return "check " + check.Name + ": " + failure
}

func (e *Engine) finishRestoration(c *client, outcome pool.Outcome, reason string) {
	c.restoration.result.Outcome, c.restoration.result.Reason = outcome, reason
	switch r := c.population.restorer; {
	case outcome != pool.Inconclusive:
		r.backoffs, r.resumeAt = 0, 0
	case e.now >= r.resumeAt: // concurrent restorations share one back-off
		r.resumeAt = e.now + backoff(firstBackoff, state.MaxBackoff, r.backoffs, e.taskEnv(&c.main))
		r.backoffs++
	}
	e.removeClient(c)
}

// isInconclusive reports whether a failure is about the whole target or about simload, and so not about an item.
func isInconclusive(f attemptFailure) bool {
	overloaded := []string{"status_408", "status_429", "status_502", "status_503", "status_504"}
	return f.unanswered || slices.Contains(overloaded, f.kind)
}
