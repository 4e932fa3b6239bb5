package engine

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
)

const (
	// cacheTime sizes the cache: the engine leases ahead as many items as clients took in this time, so that they do not
	// wait for the store. Items that go unused for this long are given back.
	cacheTime = 200 * time.Millisecond

	// scarcityTime is how long an agent caches no spare items after a pool was seen empty.
	scarcityTime = 2 * time.Second

	maxRequestItems = 4096

	// maxSpareItems is the most items that are cached for clients that will replace others.
	maxSpareItems = 64

	// defaultTakeTimeout is how long an action waits for an item if its timeout is not a constant.
	defaultTakeTimeout = 30 * time.Second
)

// item is one row of a pool that this agent has leased.
type item struct {
	pool.Ticket
	row value.Value
}

// itemCache holds the items that this agent has leased from one pool ahead of need, and those it has yet to return.
type itemCache struct {
	timer
	name string
	// idle are the leased items that no client has yet, oldest first.
	idle    []*item
	returns []pool.Return
	// waiters are the invocations that wait for an item.
	waiters []*invocation
	// taken counts the items taken in the current cacheTime, and takenPreviously those in the previous one.
	taken, takenPreviously int
	// restorer is nil unless this agent runs the pool's checks and fixes.
	restorer *restorer
	// changed is set when a request to the allocator may be needed. reportedIdle is len(idle) as last reported.
	changed      bool
	reportedIdle int
	// requesting is set while a request for items, made at requestedAt, has no reply.
	requesting  bool
	requestedAt time.Duration
	// scarceUntil is when spare items may be cached again.
	scarceUntil time.Duration
}

func (e *Engine) cacheOf(name string) *itemCache {
	cache := e.caches[name]
	if cache == nil {
		cache = &itemCache{name: name}
		cache.owner, e.caches[name] = cache, cache
	}
	return cache
}

// takeItem returns a cached item, or nil if there is none.
func (e *Engine) takeItem(cache *itemCache) *item {
	e.markChanged(cache)
	if len(cache.idle) == 0 {
		return nil
	}
	it := cache.idle[0]
	cache.idle[0], cache.idle = nil, cache.idle[1:]
	cache.taken++
	return it
}

func (e *Engine) queueReturn(cache *itemCache, r pool.Return) {
	cache.returns = append(cache.returns, r)
	e.markChanged(cache)
}

func (e *Engine) markChanged(cache *itemCache) { cache.changed, e.hasPoolRequests = true, true }

// wake gives back the items that were not needed, and asks again for those that were denied. It has to poll, since a
// pool's record does not change when another agent gives back its spare items.
func (cache *itemCache) wake(e *Engine, _ time.Duration) {
	cache.taken, cache.takenPreviously = 0, cache.taken
	waiting, spare := e.cacheDemand(cache)
	e.trimCache(cache, waiting+spare)
	if waiting > len(cache.idle) && e.anyMultiAgent() {
		e.markChanged(cache)
	}
	if len(cache.idle)+cache.takenPreviously > 0 {
		e.timers.set(&cache.timer, e.now+cacheTime)
	}
}

func (e *Engine) trimCache(cache *itemCache, keep int) {
	for len(cache.idle) > keep {
		last := len(cache.idle) - 1
		e.queueReturn(cache, pool.Return{Ticket: cache.idle[last].Ticket, Outcome: pool.Unused})
		cache.idle[last], cache.idle = nil, cache.idle[:last]
	}
}

// cacheDemand returns how many items clients are waiting for, and how many more to cache.
func (e *Engine) cacheDemand(cache *itemCache) (waiting, spare int) {
	cache.waiters = slices.DeleteFunc(cache.waiters, e.dropIfDone)
	waiting, inUse := len(cache.waiters), false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.ended || p.paused {
				continue
			}
			if slices.Contains(p.script.TakesFrom, cache.name) {
				spare, inUse = spare+1, true
			}
			if p.cache == cache {
				now, upcoming := p.itemDemand(e.now)
				waiting, spare, inUse = waiting+now, spare+upcoming, true
			}
		}
	}
	if e.now < cache.scarceUntil {
		return waiting, 0
	}
	if inUse {
		spare = max(spare, cache.taken, cache.takenPreviously)
	}
	return waiting, spare
}

// NotePoolEmpty says that a pool has no free item. An agent that shares a run then gives back the items that none of
// its clients is waiting for, since another agent's clients may be.
func (e *Engine) NotePoolEmpty(now time.Duration, name string) {
	e.advanceClock(now)
	if cache := e.caches[name]; cache != nil && e.anyMultiAgent() {
		cache.scarceUntil = e.now + scarcityTime
		waiting, _ := e.cacheDemand(cache)
		e.trimCache(cache, waiting)
	}
}

func (e *Engine) anyMultiAgent() bool {
	return slices.ContainsFunc(e.runs, func(r *run) bool { return r.multiAgent })
}

// PoolRequests returns the requests to the allocator: for all pools if everyPool is set, as after a ledger has changed,
// or else for the changed caches. ApplyPoolReplies must deliver the replies before the next call.
func (e *Engine) PoolRequests(now time.Duration, everyPool bool) (requests []pool.Request) {
	e.advanceClock(now)
	for _, name := range slices.Sorted(maps.Keys(e.caches)) {
		cache := e.caches[name]
		if !cache.changed && !everyPool {
			continue
		}
		waiting, spare := e.cacheDemand(cache)
		if waiting+spare == 0 {
			e.trimCache(cache, 0)
		}
		r := pool.Request{Pool: name, Cached: len(cache.idle), Waiting: waiting}
		// Asking only when half is gone makes the batches larger and fewer.
		if len(cache.idle) < waiting+(spare+1)/2 {
			r.Lease = min(waiting+spare-len(cache.idle), maxRequestItems)
		}
		cache.requesting, cache.requestedAt = r.Lease > 0, e.now
		if waiting > len(cache.idle) && !cache.armed() && e.anyMultiAgent() {
			e.timers.set(&cache.timer, e.now+cacheTime)
		}
		n := min(len(cache.returns), maxRequestItems)
		r.Returns, cache.returns = cache.returns[:n:n], cache.returns[n:]
		cache.restorer.fillRequest(e.now, &r)
		cache.changed = len(cache.returns) > 0
		if len(r.Returns)+r.Lease+r.Restore > 0 || r.Cached != cache.reportedIdle || r.Sent > 0 {
			requests = append(requests, r)
			cache.reportedIdle = r.Cached
		}
	}
	e.hasPoolRequests = false
	for _, cache := range e.caches {
		e.hasPoolRequests = e.hasPoolRequests || cache.changed
	}
	return requests
}

// ApplyPoolReplies processes the allocator's replies to PoolRequests.
func (e *Engine) ApplyPoolReplies(now time.Duration, replies []pool.Reply) {
	e.advanceClock(now)
	for _, reply := range replies {
		cache := e.cacheOf(reply.Pool)
		if cache.requesting {
			e.notePoolReply(cache)
		}
		for _, g := range reply.Leased {
			cache.idle = append(cache.idle, &item{g.Ticket, value.Parse(g.Item)})
		}
		if len(reply.Leased) > 0 {
			e.markChanged(cache)
			e.serveWaiters(cache)
		}
		for _, g := range reply.Restore {
			e.restore(cache, &item{g.Ticket, value.Parse(g.Item)})
		}
	}
}

// notePoolReply makes any further wait for a pool's items count in the shortfall figure.
func (e *Engine) notePoolReply(cache *itemCache) {
	cache.requesting = false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.cache == cache && p.lastLoadChange.excusedUntil > 0 && p.lastLoadChange.at <= cache.requestedAt {
				p.countDemand(e.now)
				p.lastLoadChange.excusedUntil = 0
			}
		}
	}
}

// dropIfDone recycles a waiting invocation whose task has moved on, and reports whether it did.
func (e *Engine) dropIfDone(v *invocation) bool {
	if !v.done {
		return false
	}
	v.queued = false
	e.recycle(v)
	return true
}

func (e *Engine) serveWaiters(cache *itemCache) {
	if !cache.armed() {
		e.timers.set(&cache.timer, e.now+cacheTime)
	}
	for len(cache.waiters) > 0 && len(cache.idle) > 0 {
		v := cache.waiters[0]
		cache.waiters[0], cache.waiters = nil, cache.waiters[1:]
		dropped := e.dropIfDone(v)
		if !dropped {
			e.resumeTaking(v)
		}
	}
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.cache == cache {
				e.scheduleResize(p)
			}
		}
	}
}

// ensureItem reports whether a new client could have its pool item now, and requests items if not.
func (e *Engine) ensureItem(p *population) bool {
	if p.cache == nil || len(p.cache.idle) > 0 {
		return true
	}
	e.markChanged(p.cache)
	return false
}

// markCachesChanged makes the next PoolRequests reconsider the pools that a population uses.
func (e *Engine) markCachesChanged(p *population) {
	if p.cache != nil {
		e.markChanged(p.cache)
	}
	for _, name := range p.script.TakesFrom {
		e.markChanged(e.cacheOf(name))
	}
}

// noteLoadChange makes a population request items for its new load. If clients were already waiting for items before
// the change, the wait continues to count as shortfall.
func (e *Engine) noteLoadChange(p *population) {
	e.markCachesChanged(p)
	if p.cache != nil && p.demand.awaitingItems == 0 {
		p.lastLoadChange = loadChange{at: e.now, excusedUntil: max(e.now, p.run.start) + stallLag}
	}
}

// itemDemand returns how many items a population is waiting for, and how many more it is about to need.
func (p *population) itemDemand(now time.Duration) (waiting, upcoming int) {
	clock, room := now-p.run.start, p.freeCapacity()
	if p.script.TotalSessions > 0 {
		room = min(room, int(p.sessionsLeft()))
	}
	if p.script.Model == program.Open {
		arrivalsIn := func(d time.Duration) int {
			return max(p.localShare(int(math.Ceil(min(p.load.At(max(clock, 0))*d.Seconds(), maxRequestItems)))), 1)
		}
		if _, due := p.nextArrival(); p.arrivalBlocked {
			waiting = arrivalsIn(now - due)
		}
		upcoming = arrivalsIn(cacheTime)
	} else {
		level := p.ramp.Level
		if p.script.Curve != "" {
			level = p.load.Level
		}
		if clock >= 0 {
			waiting = max(p.localShare(level(clock))-p.lineage.size, 0)
		}
		upcoming = p.localShare(level(max(clock, 0)+cacheTime)) - p.lineage.size - waiting
	}
	waiting = max(min(waiting, room), 0)
	upcoming = max(min(upcoming, room-waiting), 0)
	if p.script.SessionsPerClient > 0 && !p.isOutOfSessions() {
		upcoming += min(p.lineage.size, maxSpareItems)
	}
	return waiting, upcoming
}

// giveBackItem gives back the item of a removed client once it has no call in flight, so that none of its requests can
// reach the target after the next holder's.
func (e *Engine) giveBackItem(c *client) {
	if c.item == nil || c.phase != removed || c.inFlight > 0 {
		return
	}
	if p := c.population; p.restorer != nil {
		e.queueReturn(p.restorer.cache, c.restoration.result)
	} else {
		e.queueReturn(p.cache, pool.Return{Ticket: c.item.Ticket, Outcome: pool.Used})
	}
	c.item = nil
}

// takeItems gives an invocation the items that its action takes, and reports whether it has them all. If not, the
// invocation is queued for up to its timeout.
func (e *Engine) takeItems(v *invocation) bool {
	for len(v.items) < len(v.action.Take) {
		cache := e.cacheOf(v.action.Take[len(v.items)].Name)
		it := e.takeItem(cache)
		if it == nil {
			v.queued, v.awaitingItem = true, true
			cache.waiters = append(cache.waiters, v)
			if !v.armed() {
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
	if v.action.Timeout != nil {
		timeout, constant := v.action.Timeout.Constant()
		if d, err := timeout.AsDuration(); constant && err == nil {
			return d
		}
	}
	return defaultTakeTimeout
}

func (e *Engine) resumeTaking(v *invocation) {
	v.queued = false
	hasItems := e.takeItems(v)
	if !hasItems {
		return
	}
	e.timers.stop(&v.timer)
	// The wait, which began at deadline, counts as latency and not as lag.
	waited := e.now - v.deadline
	v.action.series.Waits.Item += waited.Seconds()
	v.awaitingItem, v.queueTime, v.due = false, v.queueTime+waited, v.due+waited
	e.startInvocation(v, nil)
}

func (v *invocation) poolEmpty(within string) attemptFailure {
	name := v.action.Take[len(v.items)].Name
	return attemptFailure{kind: "pool_empty", message: "pool." + name + " had no free item within " + within}
}

func (e *Engine) failItemWait(v *invocation) {
	f := v.poolEmpty("the action's timeout")
	e.countUnsentFailure(v, f)
	v.task.hasSentOrWaited = true
	v.task.resumeAt(e.now)
	e.observe(v.task, Event{Kind: Acted, Name: v.action.Name, Error: e.describeFailure(v, f)})
	e.finishInvocation(v, f)
}

func (e *Engine) giveBackTakenItems(v *invocation) {
	outcome := pool.Used
	if v.attempts == 0 && v.action.Action.Provider != nil || v.awaitingItem {
		outcome = pool.Unused
	}
	for i, it := range v.items {
		e.queueReturn(e.cacheOf(v.action.Take[i].Name), pool.Return{Ticket: it.Ticket, Outcome: outcome})
	}
	v.items = nil
}
