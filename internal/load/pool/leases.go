package pool

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// maxLeaseDuration keeps an expiry within the range of Unix nanoseconds.
const maxLeaseDuration = 100 * 365 * 24 * time.Hour

// Acquire leases count items to another tool, for d: all of them or none. newID must never return the same id twice.
func (l *Ledger) Acquire(now time.Time, count int, d time.Duration, newID func() string) ([]Lease, error) {
	expires, err := l.expiry(now, d)
	if err = cmp.Or(l.checkOpen(), err); err != nil {
		return nil, err
	}
	if count < 1 {
		return nil, fmt.Errorf("the number of items to lease must be at least 1, not %d", count)
	}
	if n := &l.queues.count; n[Free] < count {
		return nil, fmt.Errorf("%w: %d wanted; %d free, %d leased, %d dirty, %d restoring, %d quarantined, %d spent",
			ErrExhausted, count, n[Free], n[Leased], n[Dirty], n[Restoring], n[Quarantined], n[Spent])
	}
	leases := make([]Lease, count)
	for n := range leases {
		leases[n] = l.leaseOf(l.grant(Free, Leased, newID(), expires))
	}
	return leases, nil
}

// HasLease reports whether the ledger has given another tool a lease with this id.
func (l *Ledger) HasLease(id string) bool {
	_, ok := l.byLease[id]
	return ok
}

// Renew makes a lease last for d from now.
func (l *Ledger) Renew(now time.Time, id string, d time.Duration) (Lease, error) {
	i, err := l.findLease(now, id)
	if err != nil {
		return Lease{}, err
	}
	expires, err := l.expiry(now, d)
	if err = cmp.Or(l.checkLoaded(), err); err != nil {
		return Lease{}, err
	}
	l.unindex(i)
	l.slots[i].Expires = expires
	l.index(i)
	return l.leaseOf(i), nil
}

// Release ends a lease.
func (l *Ledger) Release(now time.Time, id string) error {
	i, err := l.findLease(now, id)
	if err == nil {
		l.endLease(now, i)
	}
	return err
}

// endLease takes an item back. It also resumes restoring if that was given up, or else one outage of the target would
// leave a pool without runs with only dirty items.
func (l *Ledger) endLease(now time.Time, i int) {
	l.takeBack(i)
	l.progressAt = now
}

// Restore makes items dirty, and returns how many. It takes the named items, or the quarantined ones if none is named.
// With all, it takes the quarantined and the free ones. Held and spent items are left as they are.
func (l *Ledger) Restore(now time.Time, keys []string, all bool) (int, error) {
	if err := l.checkOpen(); err != nil {
		return 0, err
	}
	var chosen []int
	for _, key := range keys {
		i, ok := l.find(key)
		if !ok || l.slots[i].State == Retired {
			return 0, fmt.Errorf("%w: no key is %q", ErrNoItem, key)
		}
		chosen = append(chosen, i)
	}
	if all {
		chosen = l.queues.list(Quarantined, Free)
	} else if len(keys) == 0 {
		chosen = l.queues.list(Quarantined)
	}
	restorable := func(s *Slot) bool { return s.State == Quarantined || s.State == Free && l.settings.Checked }
	return l.markDirty(now, chosen, restorable), nil
}

// markDirty makes each eligible slot dirty at a user's request, and returns how many.
func (l *Ledger) markDirty(now time.Time, slots []int, eligible func(*Slot) bool) (count int) {
	for _, i := range slots {
		if eligible(&l.slots[i]) {
			l.setState(i, Dirty)
			count++
		}
	}
	l.progressAt, l.status.Damaged = now, false
	return count
}

func (l *Ledger) checkOpen() error {
	switch {
	case l.conditions.isClosed():
		return ErrClosed
	case l.conditions.Halted:
		return ErrHalted
	}
	return l.checkLoaded()
}

func (l *Ledger) checkLoaded() error {
	if !l.applied {
		return errors.New("the pool cannot be served: " + l.status.Error)
	}
	return nil
}

func (l *Ledger) expiry(now time.Time, d time.Duration) (int64, error) {
	if d < 0 {
		return 0, fmt.Errorf("a lease cannot last %v", d)
	}
	return now.Add(min(cmp.Or(d, l.leaseDuration), maxLeaseDuration)).UnixNano(), nil
}

func (l *Ledger) findLease(now time.Time, id string) (int, error) {
	if i, ok := l.byLease[id]; ok && now.UnixNano() < l.slots[i].Expires {
		return i, nil
	}
	return 0, ErrNoLease
}

func (l *Ledger) leaseOf(i int) Lease {
	// The row is unknown if the item was removed before this ledger was loaded.
	row := cmp.Or(l.rows[i], "null")
	return Lease{ID: l.slots[i].Holder, Item: json.RawMessage(row), Expires: time.Unix(0, l.slots[i].Expires).UTC()}
}

// Lease is an outside lease: an item that another tool holds until it releases it or the lease expires.
type Lease struct {
	// ID is all that it takes to renew or release the lease.
	ID      string          `json:"id"`
	Item    json.RawMessage `json:"item"`
	Expires time.Time       `json:"expires"`
}
