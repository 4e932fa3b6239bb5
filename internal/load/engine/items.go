package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
)

const (
	// cacheTime is how much of a pool's recent use the engine keeps in hand, so
	// that clients do not wait for the store. What goes unused for that long is
	// given back.
	cacheTime = 200 * time.Millisecond

	// scarcityTime is how long an agent keeps no spare items after a pool was seen empty.
	scarcityTime = 2 * time.Second

	// maxRequestItems bounds the items of one request.
	maxRequestItems = 4096
)

// item is one row of a pool, in this agent's hands.
type item struct {
	pool.Ticket
	row value.Value
}

// itemCache is this agent's dealings with one pool.
type itemCache struct {
	timer
	name string
	// idle are leased from the ledger and not yet given to a client, oldest first.
	idle    []*item
	returns []pool.Return
	// waiters wait for an item for one invocation.
	waiters []*invocation
	// taken counts the items given out in this cacheTime, and takenBefore in the last.
	taken, takenBefore int
	// restorer is nil while the pool is not being restored here.
	restorer *restorer
	// changed is set when the ledger has something to hear; told is the last idle count that it heard.
	changed      bool
	reportedIdle int
	// requesting is set while a request for items, made at requestedAt, has no answer.
	requesting  bool
	requestedAt time.Duration
	// scarceUntil is when it may hold items ready again.
	scarceUntil time.Duration
}

func (e *Engine) cacheOf(name string) *itemCache {
	s := e.caches[name]
	if s == nil {
		s = &itemCache{name: name}
		s.owner, e.caches[name] = s, s
	}
	return s
}

// take returns an item, or nil if there is none in hand.
func (e *Engine) take(s *itemCache) *item {
	e.markChanged(s)
	if len(s.idle) == 0 {
		return nil
	}
	it := s.idle[0]
	s.idle[0], s.idle = nil, s.idle[1:]
	s.taken++
	return it
}

func (e *Engine) giveBack(s *itemCache, r pool.Return) {
	s.returns = append(s.returns, r)
	e.markChanged(s)
}

func (e *Engine) markChanged(s *itemCache) { s.changed, e.hasPoolRequests = true, true }

// wake gives back what has not been needed, and asks again for what was denied:
// a pool's record does not tell when another agent gives back its spare items.
func (s *itemCache) wake(e *Engine, _ time.Duration) {
	s.taken, s.takenBefore = 0, s.taken
	waiting, ahead := e.cacheDemand(s)
	e.trimCache(s, waiting+ahead)
	if waiting > len(s.idle) && e.anyMultiAgent() {
		e.markChanged(s)
	}
	if len(s.idle)+s.takenBefore > 0 {
		e.timers.set(&s.timer, e.now+cacheTime)
	}
}

func (e *Engine) trimCache(s *itemCache, keep int) {
	for len(s.idle) > keep {
		last := len(s.idle) - 1
		e.giveBack(s, pool.Return{Ticket: s.idle[last].Ticket, Outcome: pool.Unused})
		s.idle[last], s.idle = nil, s.idle[:last]
	}
}

// cacheDemand is how many items clients are waiting for, and how many more to hold ready.
func (e *Engine) cacheDemand(s *itemCache) (waiting, ahead int) {
	s.waiters = slices.DeleteFunc(s.waiters, e.dropIfDone)
	waiting, users := len(s.waiters), false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.ended || p.paused {
				continue
			}
			if slices.Contains(p.script.TakesFrom, s.name) {
				ahead, users = ahead+1, true
			}
			if p.cache == s {
				now, soon := p.itemDemand(e.now)
				waiting, ahead, users = waiting+now, ahead+soon, true
			}
		}
	}
	if e.now < s.scarceUntil {
		return waiting, 0
	}
	if users {
		ahead = max(ahead, s.taken, s.takenBefore)
	}
	return waiting, ahead
}

// NotePoolEmpty tells that a pool has no free item. An agent that shares a run then
// gives back those that no client of its own is waiting for, as another's may be.
func (e *Engine) NotePoolEmpty(now time.Duration, name string) {
	e.advanceClock(now)
	if s := e.caches[name]; s != nil && e.anyMultiAgent() {
		s.scarceUntil = e.now + scarcityTime
		waiting, _ := e.cacheDemand(s)
		e.trimCache(s, waiting)
	}
}

func (e *Engine) anyMultiAgent() bool {
	return slices.ContainsFunc(e.runs, func(r *run) bool { return r.multiAgent })
}

// PoolRequests returns what the engine has to say to the pools' ledgers: of every
// pool if all is set, as after a ledger has changed, or else of those with news.
// Lend must bring the replies before the next PoolRequests.
func (e *Engine) PoolRequests(now time.Duration, all bool) (requests []pool.Request) {
	e.advanceClock(now)
	for _, name := range slices.Sorted(maps.Keys(e.caches)) {
		s := e.caches[name]
		if !s.changed && !all {
			continue
		}
		waiting, ahead := e.cacheDemand(s)
		if waiting+ahead == 0 {
			e.trimCache(s, 0)
		}
		r := pool.Request{Pool: name, Cached: len(s.idle), Waiting: waiting}
		// Asking only when half is gone makes the blocks larger and fewer.
		if len(s.idle) < waiting+(ahead+1)/2 {
			r.Lease = min(waiting+ahead-len(s.idle), maxRequestItems)
		}
		s.requesting, s.requestedAt = r.Lease > 0, e.now
		if waiting > len(s.idle) && s.position == 0 && e.anyMultiAgent() {
			e.timers.set(&s.timer, e.now+cacheTime)
		}
		n := min(len(s.returns), maxRequestItems)
		r.Returns, s.returns = s.returns[:n:n], s.returns[n:]
		s.restorer.fillRequest(e.now, &r)
		s.changed = len(s.returns) > 0
		if len(r.Returns)+r.Lease+r.Restore > 0 || r.Cached != s.reportedIdle || r.Sent > 0 {
			requests, s.reportedIdle = append(requests, r), r.Cached
		}
	}
	e.hasPoolRequests = false
	for _, s := range e.caches {
		e.hasPoolRequests = e.hasPoolRequests || s.changed
	}
	return requests
}

// ApplyPoolReplies takes in the ledgers' replies.
func (e *Engine) ApplyPoolReplies(now time.Duration, replies []pool.Reply) {
	e.advanceClock(now)
	for _, reply := range replies {
		s := e.cacheOf(reply.Pool)
		if s.requesting {
			e.notePoolReply(s)
		}
		for _, g := range reply.Leased {
			s.idle = append(s.idle, &item{g.Ticket, value.Parse(g.Item)})
		}
		if len(reply.Leased) > 0 {
			e.markChanged(s)
			e.serveWaiters(s)
		}
		for _, g := range reply.Restore {
			e.restore(s, &item{g.Ticket, value.Parse(g.Item)})
		}
	}
}

// notePoolReply makes any further wait for a pool's items count as shortfall.
func (e *Engine) notePoolReply(s *itemCache) {
	s.requesting = false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.cache == s && p.change.excusedUntil > 0 && p.change.at <= s.requestedAt {
				p.countDemand(e.now)
				p.change.excusedUntil = 0
			}
		}
	}
}

// dropIfDone lets go of an invocation that no longer waits for its item.
func (e *Engine) dropIfDone(v *invocation) bool {
	over := v.done
	if over {
		v.queued = false
		e.recycle(v)
	}
	return over
}

// serveWaiters lets those who wait for a pool's items go on.
func (e *Engine) serveWaiters(s *itemCache) {
	if s.position == 0 {
		e.timers.set(&s.timer, e.now+cacheTime)
	}
	for len(s.waiters) > 0 && len(s.idle) > 0 {
		v := s.waiters[0]
		s.waiters[0], s.waiters = nil, s.waiters[1:]
		if !e.dropIfDone(v) {
			e.resumeTaking(v)
		}
	}
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.cache == s {
				e.scheduleResize(p)
			}
		}
	}
}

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
			v.queued, v.awaitingItem, s.waiters = true, true, append(s.waiters, v)
			if v.position == 0 {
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
	v.queued = false
	if !e.takeItems(v) {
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
