package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/load/pool"
)

// This file has how the engine and its workers reach each other. Each order and notice is declared beside its sender.

// An order is carried out by a worker.
type order interface{ carryOut(w *Worker) }

// A notice tells the engine what has happened on a worker.
type notice interface{ apply(e *Engine) }

// order gives a worker an order.
func (e *Engine) order(w *Worker, o order) {
	if e.holds(w) {
		o.carryOut(w)
	} else {
		w.unposted = append(w.unposted, o)
	}
}

// holds reports whether a worker is attached, without reading what the worker's lock guards.
func (e *Engine) holds(w *Worker) bool { return w == e.first || e.paused }

// notify gives the engine a notice.
func (w *Worker) notify(n notice) {
	if w.attached {
		n.apply(w.engine)
	} else {
		w.notices = append(w.notices, n)
	}
}

func (e *Engine) postOrders() {
	for _, w := range e.workers[1:] {
		if len(w.unposted) > 0 {
			w.orders.Post(w.unposted...)
			clear(w.unposted)
			w.unposted = w.unposted[:0]
			e.first.requestStep(w.index)
		}
	}
}

func (w *Worker) postNotices() {
	if len(w.notices) > 0 {
		w.engine.notices.Post(w.notices...)
		clear(w.notices)
		w.notices = w.notices[:0]
		w.requestStep(0)
	}
}

func (e *Engine) readNotices() { e.notices.Read(func(n notice) { n.apply(e) }) }

func (w *Worker) readOrders() { w.orders.Read(func(o order) { o.carryOut(w) }) }

// lockWorkers waits for the Step of each other worker to end, and allows no more until releaseWorkers. Orders and
// notices that are on their way stay so.
func (e *Engine) lockWorkers() {
	if e.locked || len(e.workers) == 1 {
		return
	}
	e.locked = true
	for _, w := range e.workers[1:] {
		w.mu.Lock()
		w.advanceClock(e.now)
	}
}

// pauseWorkers locks the workers, delivers every order and notice, and attaches the workers. The engine can then treat
// all clients as its own. A worker's code must not call it, since a delivery may step any client.
func (e *Engine) pauseWorkers() {
	if !e.paused && len(e.workers) > 1 {
		e.lockWorkers()
		for e.hasMail() {
			e.deliverMail()
		}
		e.paused = true
		for _, w := range e.workers[1:] {
			w.attached = true
		}
	}
	for _, r := range e.runs {
		for _, w := range e.workers {
			r.collectCounts(w)
		}
	}
}

func (e *Engine) hasMail() bool {
	return e.notices.Len() > 0 || slices.ContainsFunc(e.workers, func(w *Worker) bool {
		return w.orders.Len()+len(w.unposted)+len(w.notices) > 0
	})
}

func (e *Engine) deliverMail() {
	e.postOrders()
	for _, w := range e.workers {
		w.readOrders()
		w.postNotices()
	}
	e.readNotices()
}

// pauseToDropClients is pauseWorkers before clients are dropped. The orders that it delivers send nothing yet.
func (e *Engine) pauseToDropClients() {
	e.lockWorkers()
	e.holdingCalls = true
	e.pauseWorkers()
	e.holdingCalls = false
}

// releaseWorkers undoes lockWorkers and pauseWorkers. It ends every exported method that may have called them.
func (e *Engine) releaseWorkers() {
	if !e.locked {
		return
	}
	e.locked, e.paused = false, false
	for _, w := range e.workers[1:] {
		w.attached = false
		w.mu.Unlock()
		e.first.requestStep(w.index) // it may have calls to send
	}
}

// withWorker calls visit while one worker is not in a Step. The others keep running.
func (e *Engine) withWorker(w *Worker, visit func()) {
	if w != e.first && !e.locked {
		w.mu.Lock()
		defer w.mu.Unlock()
	}
	if w != e.first {
		w.advanceClock(e.now)
	}
	visit()
}

// A waiter stands for an invocation in one of the engine's queues: for max_per_second, or for a pool's item.
type waiter struct {
	worker *Worker
	// invocation belongs to the worker.
	invocation *invocation
	withdrawn  atomic.Bool
	// since and until are when the wait in the queue began and ended. The time that an order or a notice takes is lag.
	since, until time.Duration
	// item is what a pool's queue has given it.
	pool string
	item *pool.HeldItem
	// denied is set once the pool's cache has had no item for it.
	denied atomic.Bool
	// A wait for max_per_second ends when this timer fires: at its timeout, or at the turn that its worker has reserved.
	reserved time.Duration
	workerTimer
}

func (w *Worker) newWaiter(v *invocation) *waiter {
	v.waiter = &waiter{worker: w, invocation: v, since: w.now}
	v.waiter.Owner, v.queued = v.waiter, true
	return v.waiter
}

// endWait takes an invocation out of the engine's queue, if it is in one.
func (w *Worker) endWait(v *invocation) {
	if v.waiter != nil {
		v.waiter.withdrawn.Store(true)
		w.timers.Stop(&v.waiter.workerTimer)
		v.waiter, v.queued = nil, false
	}
}

// IsWithdrawn reports whether the invocation no longer waits.
func (wait *waiter) IsWithdrawn() bool { return wait.withdrawn.Load() }

// countWait adds a wait that a limit or a pool caused to the next attempt's latency, and leaves it out of the lag. It
// returns the wait in seconds.
func (v *invocation) countWait(wait *waiter) float64 {
	waited := max(wait.until-wait.since, 0)
	v.queueTime, v.due = v.queueTime+waited, v.due+waited
	return waited.Seconds()
}
