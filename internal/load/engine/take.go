package engine

import (
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/trace"
)

// This file gives actions the pool items that they take.

// takeItems gives an invocation the items that its action takes, and reports whether it has them all. If not, the
// invocation is queued for up to its timeout.
func (w *Worker) takeItems(v *invocation) bool {
	for len(v.items) < len(v.action.Take) {
		name := v.action.Take[len(v.items)].Name
		var it *pool.HeldItem
		if w.attached {
			it = w.engine.takeItem(w.engine.cacheOf(name))
		}
		if it == nil {
			w.awaitItem(v, name)
			return false
		}
		v.items = append(v.items, it)
	}
	return true
}

func (w *Worker) awaitItem(v *invocation, name string) {
	wait := w.newWaiter(v)
	wait.pool, v.awaitingItem = name, true
	if !v.Armed() {
		v.deadline = w.now
		limit := v.action.TakeTimeout()
		if v.taker != nil {
			limit = min(limit, maxHold)
		}
		w.timers.Set(&v.workerTimer, traffic.Later(w.now, limit))
	}
	w.notify(itemWanted{wait})
}

// itemWanted is the notice that an invocation needs an item.
type itemWanted struct{ waiter *waiter }

func (n itemWanted) apply(e *Engine) {
	cache := e.cacheOf(n.waiter.pool)
	n.waiter.since = e.now
	it := e.takeItem(cache)
	if it == nil {
		n.waiter.denied.Store(true)
		cache.waiters = append(cache.waiters, n.waiter)
	} else {
		e.grantItem(n.waiter, it)
	}
}

func (e *Engine) grantItem(wait *waiter, it *pool.HeldItem) {
	wait.item, wait.until = it, e.now
	e.order(wait.worker, itemOrder{wait})
}

// itemOrder ends a wait for an item.
type itemOrder struct{ waiter *waiter }

func (o itemOrder) carryOut(w *Worker) {
	wait, v := o.waiter, o.waiter.invocation
	if wait.IsWithdrawn() {
		w.notify(itemReturned{wait.pool, pool.Return{Ticket: wait.item.Ticket, Outcome: pool.Unused}})
		return
	}
	w.endWait(v)
	v.items = append(v.items, wait.item)
	v.action.series.Waits.Item += v.countWait(wait)
	hasItems := w.takeItems(v)
	if hasItems {
		w.timers.Stop(&v.workerTimer)
		v.awaitingItem = false
		w.startInvocation(v, nil)
	}
}

// itemReturned is the notice that a client or an invocation is done with an item.
type itemReturned struct {
	pool   string
	result pool.Return
}

func (n itemReturned) apply(e *Engine) { e.queueReturn(e.cacheOf(n.pool), n.result) }

func (v *invocation) poolEmpty(within string) attempt.Failure {
	name := v.action.Take[len(v.items)].Name
	return attempt.Failure{Kind: "pool_empty", Message: "pool." + name + " had no free item within " + within}
}

func (w *Worker) failItemWait(v *invocation) {
	f := v.poolEmpty("the action's timeout")
	w.countUnsentFailure(v, f)
	v.task.hasSentOrWaited = true
	v.task.resumeAt(w.now)
	w.observe(v.task, trace.Event{Kind: trace.Acted, Name: v.action.Name, Error: w.describeFailure(v, f)})
	w.finishInvocation(v, f)
}

func (w *Worker) giveBackTakenItems(v *invocation) {
	outcome := pool.Used
	if v.attempts == 0 && v.action.Action.Provider != nil || len(v.let) == 0 {
		outcome = pool.Unused
	}
	for i, it := range v.items {
		w.notify(itemReturned{v.action.Take[i].Name, pool.Return{Ticket: it.Ticket, Outcome: outcome}})
	}
	v.items = nil
}
