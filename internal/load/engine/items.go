package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
)

// maxSpareItems is the most items that are cached for clients that will replace others.
const maxSpareItems = 64

// itemCache is this agent's cache of one pool's items, with those that wait for them.
type itemCache struct {
	timer
	pool.Cache
	// waiters are the invocations that wait for an item.
	waiters []*waiter
	// restorer is nil unless this agent runs the pool's checks and fixes.
	restorer *restorer
	// changed is set when a request to the allocator may be needed.
	changed bool
	// requesting is set while a request for items, made at requestedAt, has no reply.
	requesting  bool
	requestedAt time.Duration
}

func (e *Engine) cacheOf(name string) *itemCache {
	cache := e.caches[name]
	if cache == nil {
		cache = &itemCache{Cache: pool.Cache{Name: name}}
		cache.Owner, e.caches[name] = cache, cache
	}
	return cache
}

// takeItem returns a cached item, or nil if there is none.
func (e *Engine) takeItem(cache *itemCache) *pool.HeldItem {
	e.markChanged(cache)
	return cache.Take()
}

func (e *Engine) queueReturn(cache *itemCache, r pool.Return) {
	cache.QueueReturn(r)
	e.markChanged(cache)
}

func (e *Engine) markChanged(cache *itemCache) { cache.changed, e.hasPoolRequests = true, true }

// wake gives back the items that were not needed, and asks again for those that were denied. It has to poll, since a
// pool's record does not change when another agent gives back its spare items.
func (cache *itemCache) wake(e *Engine, _ time.Duration) {
	used := cache.NextPeriod()
	waiting, spare := e.cacheDemand(cache)
	e.trimCache(cache, waiting+spare)
	if waiting > cache.Idle() && e.anyMultiAgent() {
		e.markChanged(cache)
	}
	if used || cache.Idle() > 0 {
		e.timers.Set(&cache.timer, e.now+pool.CacheTime)
	}
}

func (e *Engine) trimCache(cache *itemCache, keep int) {
	if cache.Idle() > keep {
		cache.Trim(keep)
		e.markChanged(cache)
	}
}

// cacheDemand returns how many items clients are waiting for, and how many more to cache.
func (e *Engine) cacheDemand(cache *itemCache) (waiting, spare int) {
	cache.waiters = slices.DeleteFunc(cache.waiters, (*waiter).IsWithdrawn)
	waiting, inUse := len(cache.waiters), false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.ended || p.paused {
				continue
			}
			if slices.Contains(p.script.TakesFrom, cache.Name) {
				spare, inUse = spare+1, true
			}
			if p.cache == cache {
				now, upcoming := p.itemDemand(e.now)
				waiting, spare, inUse = waiting+now, spare+upcoming, true
			}
		}
	}
	if inUse {
		spare = cache.Spare(e.now, spare)
	}
	return waiting, spare
}

// NotePoolEmpty says that a pool has no free item. An agent that shares a run then gives back the items that none of
// its clients is waiting for, since another agent's clients may be.
func (e *Engine) NotePoolEmpty(now time.Duration, name string) {
	e.advanceClock(now)
	if cache := e.caches[name]; cache != nil && e.anyMultiAgent() {
		cache.NoteEmpty(e.now)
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
		r, isNew := cache.Request(e.cacheDemand(cache))
		cache.requesting, cache.requestedAt, cache.changed = r.Lease > 0, e.now, cache.HasReturns()
		if r.Waiting > r.Cached && !cache.Armed() && e.anyMultiAgent() {
			e.timers.Set(&cache.timer, e.now+pool.CacheTime)
		}
		cache.restorer.fillRequest(e.now, &r)
		if isNew || r.Restore > 0 || r.Sent > 0 {
			requests = append(requests, r)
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
	defer e.releaseWorkers() // an action that gets its item may set shared state
	for _, reply := range replies {
		cache := e.cacheOf(reply.Pool)
		if cache.requesting {
			e.notePoolReply(cache)
		}
		if len(reply.Leased) > 0 {
			cache.Add(reply.Leased)
			e.markChanged(cache)
			e.serveWaiters(cache)
		}
		for _, g := range reply.Restore {
			e.restore(cache, pool.NewHeldItem(g))
		}
	}
}

// notePoolReply makes any further wait for a pool's items count in the shortfall figure.
func (e *Engine) notePoolReply(cache *itemCache) {
	cache.requesting = false
	for _, r := range e.runs {
		for _, p := range r.populations {
			if p.cache == cache {
				p.shortfall.NoteReply(cache.requestedAt, min(e.now, p.end), p.sessions)
			}
		}
	}
}

func (e *Engine) serveWaiters(cache *itemCache) {
	if !cache.Armed() {
		e.timers.Set(&cache.timer, e.now+pool.CacheTime)
	}
	for len(cache.waiters) > 0 && cache.Idle() > 0 {
		wait := cache.waiters[0]
		cache.waiters[0], cache.waiters = nil, cache.waiters[1:]
		if !wait.IsWithdrawn() {
			e.grantItem(wait, e.takeItem(cache))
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
	if p.cache == nil || p.cache.Idle() > 0 {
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

// noteLoadChange makes a population request items for its new load.
func (e *Engine) noteLoadChange(p *population) {
	e.markCachesChanged(p)
	if p.cache != nil {
		p.shortfall.Excuse(e.now, max(e.now, p.run.start)+stallLag)
	}
}

// itemDemand returns how many items a population is waiting for, and how many more it is about to need.
func (p *population) itemDemand(now time.Duration) (waiting, upcoming int) {
	clock, room := now-p.run.start, p.freeCapacity()
	if p.script.TotalSessions > 0 {
		room = min(room, int(p.sessionsLeft()))
	}
	if p.script.Model == program.Open {
		if _, due := p.nextArrival(); p.arrivalBlocked {
			waiting = p.model.ArrivalsIn(now-due, clock)
		}
		upcoming = p.model.ArrivalsIn(pool.CacheTime, clock)
	} else {
		if clock >= 0 {
			waiting = max(p.model.PlannedClients(clock)-p.lineage.size, 0)
		}
		upcoming = p.model.PlannedClients(max(clock, 0)+pool.CacheTime) - p.lineage.size - waiting
	}
	waiting = max(min(waiting, room), 0)
	upcoming = max(min(upcoming, room-waiting), 0)
	if p.script.SessionsPerClient > 0 && !p.isOutOfSessions() {
		upcoming += min(p.lineage.size, maxSpareItems)
	}
	return waiting, upcoming
}
