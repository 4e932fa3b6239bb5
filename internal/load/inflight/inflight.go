// Package inflight keeps each worker's calls that have no reply yet, within a limit that all the workers share.
package inflight

import (
	"sync/atomic"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/plugin/call"
)

const (
	// A call's id has its slot in the table in the low bits, and a count of that slot's uses above them, so that a
	// repeated or stray reply matches nothing. The worker's number is on top.
	slotBits = 17
	slotMask = 1<<slotBits - 1
	useMask  = 1<<call.WorkerShift - 1 - slotMask

	// claimSize is how much of the limit a table claims at once, so that workers seldom write to the same memory.
	claimSize = 256
)

// Limit bounds the calls of several tables together. It is safe for concurrent use.
type Limit struct {
	calls     int
	unclaimed atomic.Int64
	// tables counts those that have ever asked for room. wanting counts those that were refused below their even share.
	tables, wanting atomic.Int64
}

// NewLimit returns a limit of at most 131,072 calls.
func NewLimit(calls int) *Limit {
	l := &Limit{calls: min(calls, slotMask+1)}
	l.unclaimed.Store(int64(l.calls))
	return l
}

// Table holds one worker's calls. It reuses its slots, so a call allocates nothing.
type Table[Call any] struct {
	Worker int
	Limit  *Limit

	claimed int
	// counted and wanting say which counts of the Limit include the table. refused is as wanting, since ReleaseRoom.
	counted, wanting, refused bool
	slots                     []slot[Call]
	free                      []int32
}

type slot[Call any] struct {
	id    uint64
	inUse bool
	call  Call
}

// Len counts the calls.
func (t *Table[Call]) Len() int { return len(t.slots) - len(t.free) }

// HasRoom reports whether one more call stays within the limit, after claiming more of the limit if need be. A table
// with its even share of the limit has no room while another wants some.
func (t *Table[Call]) HasRoom() bool {
	if t.Len() >= t.claimed {
		t.claim()
	}
	if t.Len() >= t.claimed {
		t.refused = t.refused || !t.hasItsShare()
		return false
	}
	return t.Limit.wanting.Load() == 0 || !t.hasItsShare()
}

func (t *Table[Call]) hasItsShare() bool { return t.Len() >= t.Limit.calls/int(t.Limit.tables.Load()) }

func (t *Table[Call]) claim() {
	if !t.counted {
		t.counted = true
		t.Limit.tables.Add(1)
	}
	for unclaimed := t.Limit.unclaimed.Load(); unclaimed > 0; unclaimed = t.Limit.unclaimed.Load() {
		size := min(unclaimed, claimSize)
		won := t.Limit.unclaimed.CompareAndSwap(unclaimed, unclaimed-size)
		if won {
			t.claimed += int(size)
			return
		}
	}
}

// ReleaseRoom leaves the room that the table has claimed, and does not use, to the other tables. It also tells them
// whether this one has wanted room since the last ReleaseRoom.
func (t *Table[Call]) ReleaseRoom() {
	if t.refused && !t.wanting {
		t.Limit.wanting.Add(1)
	} else if t.wanting && !t.refused {
		t.Limit.wanting.Add(-1)
	}
	t.wanting, t.refused = t.refused, false
	if spare := t.claimed - t.Len(); spare > 0 {
		t.claimed -= spare
		t.Limit.unclaimed.Add(int64(spare))
	}
}

// Add returns a new, zero call and its id. The table must have room. The pointer is valid until the next Add.
func (t *Table[Call]) Add() (*Call, uint64) {
	if len(t.free) == 0 {
		t.free = append(t.free, int32(len(t.slots)))
		t.slots = append(t.slots, slot[Call]{id: uint64(t.Worker)<<call.WorkerShift | uint64(len(t.slots))})
	}
	last := len(t.free) - 1
	s := &t.slots[t.free[last]]
	t.free = t.free[:last]
	s.id, s.inUse = s.id&^useMask|(s.id+1<<slotBits)&useMask, true
	return &s.call, s.id
}

// Find returns the call with an id, or nil.
func (t *Table[Call]) Find(id uint64) *Call {
	if i := id & slotMask; i < uint64(len(t.slots)) && t.slots[i].id == id && t.slots[i].inUse {
		return &t.slots[i].call
	}
	return nil
}

// Prefetch fetches the memory of a call that is about to be found and removed.
func (t *Table[Call]) Prefetch(id uint64) {
	if i := id & slotMask; i < uint64(len(t.slots)) {
		cacheline.Prefetch(&t.slots[i])
	}
}

// All yields each call. The loop's body may remove and add calls.
func (t *Table[Call]) All(yield func(*Call) bool) {
	for i := range t.slots {
		if t.slots[i].inUse && !yield(&t.slots[i].call) {
			return
		}
	}
}

// Remove removes a call that Find finds.
func (t *Table[Call]) Remove(id uint64) {
	t.slots[id&slotMask] = slot[Call]{id: id}
	t.free = append(t.free, int32(id&slotMask))
}
