package pool

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
)

const (
	// CacheTime sizes a cache: an agent leases ahead as many items as its clients took in this time, so that they do not
	// wait for the store. Items that go unused for this long are given back.
	CacheTime = 200 * time.Millisecond

	// scarcityTime is how long an agent caches no spare items after a pool was seen empty.
	scarcityTime = 2 * time.Second

	// MaxRequestItems is the most items that one Request leases, and the most that it returns.
	MaxRequestItems = 4096
)

// HeldItem is one row of a pool that an agent has leased.
type HeldItem struct {
	Ticket
	Row value.Value
}

// NewHeldItem returns the item of a grant.
func NewHeldItem(g Grant) *HeldItem { return &HeldItem{g.Ticket, value.Parse(g.Item)} }

// Cache holds the items that an agent has leased from one pool ahead of need, and those that it has yet to return.
type Cache struct {
	Name string
	// idle are the leased items that no client has yet, oldest first.
	idle    []*HeldItem
	returns []Return
	// taken counts the items taken in the current CacheTime, and takenPreviously those in the previous one.
	taken, takenPreviously int
	// reportedIdle is len(idle) as last reported.
	reportedIdle int
	// scarceUntil is when spare items may be cached again.
	scarceUntil time.Duration
}

// Idle counts the items that Take can give.
func (c *Cache) Idle() int { return len(c.idle) }

// Add adds items, which are taken after those that the cache has.
func (c *Cache) Add(grants []Grant) {
	for _, g := range grants {
		c.idle = append(c.idle, NewHeldItem(g))
	}
}

// AddFirst adds the item that is taken next.
func (c *Cache) AddFirst(g Grant) { c.idle = slices.Insert(c.idle, 0, NewHeldItem(g)) }

// Take removes an item, or returns nil if there is none.
func (c *Cache) Take() *HeldItem {
	if len(c.idle) == 0 {
		return nil
	}
	it := c.idle[0]
	c.idle[0], c.idle = nil, c.idle[1:]
	c.taken++
	return it
}

// QueueReturn adds to what the next requests return.
func (c *Cache) QueueReturn(r Return) { c.returns = append(c.returns, r) }

// HasReturns reports whether any items are yet to be returned.
func (c *Cache) HasReturns() bool { return len(c.returns) > 0 }

// Trim queues the return of the newest idle items, until at most keep are left.
func (c *Cache) Trim(keep int) {
	for len(c.idle) > keep {
		last := len(c.idle) - 1
		c.QueueReturn(Return{Ticket: c.idle[last].Ticket, Outcome: Unused})
		c.idle[last], c.idle = nil, c.idle[:last]
	}
}

// NextPeriod must be called after each CacheTime. It reports whether an item was taken in the one that has ended.
func (c *Cache) NextPeriod() (used bool) {
	c.taken, c.takenPreviously = 0, c.taken
	return c.takenPreviously > 0
}

// NoteEmpty says that the pool has no free item, so that for a while the cache keeps none spare.
func (c *Cache) NoteEmpty(now time.Duration) { c.scarceUntil = now + scarcityTime }

// Spare returns how many items to cache for a pool that is in use, given how many the clients are about to need.
func (c *Cache) Spare(now time.Duration, upcoming int) int {
	if now < c.scarceUntil {
		return 0
	}
	return max(upcoming, c.taken, c.takenPreviously)
}

// Request returns what to ask of the allocator, given how many items clients are waiting for and how many more to
// cache. isNew reports whether it says anything that the last request did not.
func (c *Cache) Request(waiting, spare int) (r Request, isNew bool) {
	if waiting+spare == 0 {
		c.Trim(0)
	}
	r = Request{Pool: c.Name, Cached: len(c.idle), Waiting: waiting}
	// Asking only when half is gone makes the batches larger and fewer.
	if len(c.idle) < waiting+(spare+1)/2 {
		r.Lease = min(waiting+spare-len(c.idle), MaxRequestItems)
	}
	n := min(len(c.returns), MaxRequestItems)
	r.Returns, c.returns = c.returns[:n:n], c.returns[n:]
	isNew, c.reportedIdle = n+r.Lease > 0 || r.Cached != c.reportedIdle, r.Cached
	return r, isNew
}
