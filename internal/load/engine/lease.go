package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
)

// defaultTakeTimeout is how long an action waits for an item if its timeout is not a constant.
const defaultTakeTimeout = 30 * time.Second

// maxSpareItems is the most that is held ready for replacements that have not begun.
const maxSpareItems = 64

// supplied reports whether a new client could have its item now, and asks for one if not.
func (e *Engine) supplied(p *population) bool {
	if p.cache == nil || len(p.cache.idle) > 0 {
		return true
	}
	e.markChanged(p.cache)
	return false
}

// markCachesChanged has the pools that a population uses look at its needs again.
func (e *Engine) markCachesChanged(p *population) {
	if p.cache != nil {
		e.markChanged(p.cache)
	}
	for _, name := range p.script.TakesFrom {
		e.markChanged(e.cacheOf(name))
	}
}

// noteLoadChange has a population borrow items for its new load. If clients were
// waiting for items before the change, the wait goes on counting as shortfall.
func (e *Engine) noteLoadChange(p *population) {
	e.markCachesChanged(p)
	if p.cache != nil && p.demand.awaitingItems == 0 {
		p.change = loadChange{at: e.now, excusedUntil: max(e.now, p.run.start) + stallLag}
	}
}

// itemDemand is how many items a population is waiting for, and how many more it is about to need.
func (p *population) itemDemand(now time.Duration) (waiting, soon int) {
	clock, room := now-p.run.start, p.room()
	if p.script.TotalSessions > 0 {
		room = min(room, int(p.sessionsLeft()))
	}
	if p.script.Model == program.Open {
		over := func(d time.Duration) int {
			return max(p.localShare(int(math.Ceil(min(p.load.At(max(clock, 0))*d.Seconds(), maxRequestItems)))), 1)
		}
		if _, due := p.nextArrival(); p.blocked {
			waiting = over(now - due)
		}
		soon = over(cacheTime)
	} else {
		level := p.ramp.Level
		if p.script.Curve != "" {
			level = p.load.Level
		}
		if clock >= 0 {
			waiting = max(p.localShare(level(clock))-p.lineage.size, 0)
		}
		soon = p.localShare(level(max(clock, 0)+cacheTime)) - p.lineage.size - waiting
	}
	waiting = max(min(waiting, room), 0)
	soon = max(min(soon, room-waiting), 0)
	if p.script.SessionsPerClient > 0 && !p.isOutOfSessions() {
		soon += min(p.lineage.size, maxSpareItems)
	}
	return waiting, soon
}

// returnItem gives back the item of a client that is gone, once none of its
// calls is out, so that nothing of its is still on the way when the next holder begins.
func (e *Engine) returnItem(c *client) {
	if c.item == nil || c.phase != removed || c.inFlight > 0 {
		return
	}
	if p := c.population; p.restorer != nil {
		e.giveBack(p.restorer.cache, c.restoration.verdict)
	} else {
		e.giveBack(p.cache, pool.Return{Ticket: c.item.Ticket, Outcome: pool.Used})
	}
	c.item = nil
}

// takeItems borrows what an invocation takes, and reports whether it has it all.
// If not, it waits its turn, for as long as its timeout.
func (e *Engine) takeItems(v *invocation) bool {
	for len(v.items) < len(v.action.Take) {
		s := e.cacheOf(v.action.Take[len(v.items)].Name)
		it := e.take(s)
		if it == nil {
			if v.queued, v.awaitingItem, s.waiters = true, true, append(s.waiters, v); v.position == 0 {
				v.deadline = e.now
				e.timers.set(&v.timer, addClamped(e.now, v.takeTimeout()))
			}
			return false
		}
		v.items = append(v.items, it)
	}
	return true
}

func (v *invocation) takeTimeout() time.Duration {
	if v.action.Timeout == nil {
		return defaultTakeTimeout
	}
	if timeout, ok := v.action.Timeout.Constant(); ok {
		if d, err := timeout.AsDuration(); err == nil {
			return d
		}
	}
	return defaultTakeTimeout
}

func (e *Engine) resumeTaking(v *invocation) {
	if v.queued = false; !e.takeItems(v) {
		return
	}
	e.timers.stop(&v.timer)
	// The wait, which began at deadline, counts as latency and not as lag.
	waited := e.now - v.deadline
	v.action.series.Waits.Item += waited.Seconds()
	v.awaitingItem, v.queueTime, v.due = false, v.queueTime+waited, v.due+waited
	e.startInvocation(v, nil)
}

// failTake fails an invocation that waited in vain for an item.
func (e *Engine) failTake(v *invocation) {
	name := v.action.Take[len(v.items)].Name
	f := attemptFailure{kind: "pool_empty", message: fmt.Sprintf("pool.%s had no free item within the action's timeout", name)}
	e.countRefusal(v, f)
	v.task.busy = true
	v.task.moveTo(e.now)
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Error: e.describe(v, f)})
	e.finishInvocation(v, f)
}

// returnTaken gives back the items of an invocation that is over.
func (e *Engine) returnTaken(v *invocation) {
	outcome := pool.Used
	if v.sent == 0 && v.action.Action.Provider != nil || v.awaitingItem {
		outcome = pool.Unused
	}
	for i, it := range v.items {
		e.giveBack(e.cacheOf(v.action.Take[i].Name), pool.Return{Ticket: it.Ticket, Outcome: outcome})
	}
	v.items = nil
}
