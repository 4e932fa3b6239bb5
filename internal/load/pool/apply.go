package pool

import (
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/state"
)

// Definition is a pool as it was applied.
type Definition struct {
	Settings
	// Revision is the revision of the pool's spec.
	Revision int
	// Keys, which are distinct, and Rows have one entry for each item.
	Keys, Rows []string
	// LeaseDuration is the default length of an outside lease.
	LeaseDuration time.Duration
	// Salt is nil unless the pool has, or has had, sensitive columns.
	Salt Salt
}

// Apply updates the ledger to match a definition. An item that is held stays with its holder, and the change takes
// effect on it when it is returned.
func (l *Ledger) Apply(now time.Time, d Definition) {
	l.ApplySalt(d.Salt, d.KeyIsSensitive)
	d.SaltID = l.settings.SaltID
	reopened := d.Opened != l.settings.Opened
	recheck := reopened || d.Checks != l.settings.Checks
	if recheck && l.applied {
		l.checksRevision = d.Revision
	}
	if reopened {
		l.status.Restored, l.status.Requests, l.status.Fixes, l.status.Problem = 0, 0, nil, ""
	}
	// In a damaged ledger, a key that seems new may be one whose slot was lost.
	damaged := l.settings.Damaged
	possiblyUsed := damaged && (l.settings.isSingleUse() || !d.Reuse)
	l.status.Damaged = damaged || l.status.Damaged && !reopened
	l.settings, l.leaseDuration, l.applied, l.progressAt = d.Settings, d.LeaseDuration, true, now
	l.status.Revision, l.status.Error = d.Revision, ""

	kept := make([]bool, len(l.slots))
	var added []int
	for n, key := range d.Keys {
		if i, ok := l.find(key); ok {
			kept[i] = true
			if !d.KeyIsSensitive {
				l.setKey(i, key)
			}
			l.update(i, d.Rows[n], recheck)
		} else {
			added = append(added, n)
		}
	}
	for i := range kept {
		if !kept[i] {
			l.remove(i)
		}
	}
	var used map[uint64]bool
	if !d.Reuse && len(added) > 0 {
		used = l.usedRows()
	}
	for _, n := range added {
		l.add(d.Keys[n], d.Rows[n], used)
	}
	if damaged {
		l.assumeAllUsed(possiblyUsed)
	}
}

// SetLoadError records that a revision of the pool could not be loaded. Nothing is granted until the next Apply, but
// items can still be returned.
func (l *Ledger) SetLoadError(revision int, err error) {
	l.applied, l.status.Revision, l.status.Error = false, revision, err.Error()
}

func (l *Ledger) update(i int, row string, recheck bool) {
	s, digest := &l.slots[i], l.hasher.row(row)
	changed := s.Digest != digest
	s.Digest, l.rows[i] = digest, row
	if changed {
		l.markChanged(i)
	}
	switch {
	case s.isHeld() && (changed || recheck || s.Removed):
		s.Stale, s.Removed = true, false
		l.markChanged(i)
	case s.State == Retired:
		l.setState(i, Spent)
	case s.State == Free && (changed || recheck && l.settings.Checked),
		s.State == Quarantined && changed,
		s.State == Dirty && !l.settings.Checked:
		l.setState(i, Dirty)
	}
}

func (l *Ledger) remove(i int) {
	s := &l.slots[i]
	if s.State == Vacant || s.State == Retired || s.Removed {
		return
	}
	s.Removed = true
	if s.isHeld() {
		l.markChanged(i)
	} else {
		l.setState(i, s.State)
	}
}

// usedRows returns the digests of the single-use items that were used and have left the pool.
// Such a row comes back under a new key when the pool is given another key column.
func (l *Ledger) usedRows() map[uint64]bool {
	used := map[uint64]bool{}
	for _, i := range l.queues.list(Retired, Leased) {
		if s := &l.slots[i]; s.State == Retired || s.Removed {
			used[s.Digest] = true
		}
	}
	return used
}

func (l *Ledger) add(key, row string, used map[uint64]bool) {
	if l.queues.count[Vacant] == 0 {
		l.slots, l.rows = append(l.slots, Slot{}), append(l.rows, "")
		l.isChanged, l.queues.links = append(l.isChanged, false), append(l.queues.links, link{})
		l.index(len(l.slots) - 1)
	}
	if l.settings.KeyIsSensitive {
		key = l.hasher.key(key)
	}
	i := l.queues.first(Vacant)
	l.slots[i].Key, l.slots[i].Digest = key, l.hasher.row(row)
	l.rows[i], l.byKey[key] = row, i
	if used[l.slots[i].Digest] {
		l.setState(i, Spent)
	} else {
		l.setState(i, Dirty)
	}
}

// possiblySpentReason is the Reason of an item that counts as spent only because its state is not known.
const possiblySpentReason = "the ledger was damaged"

func (s *Slot) isPossiblySpent() bool { return s.State == Spent && s.Reason == possiblySpentReason }

// isSingleUse reports whether the pool is known to have reuse = false. Damage may have lost the settings too.
func (s Settings) isSingleUse() bool {
	settingsLost := s == Settings{Damaged: true}
	return !s.Reuse && !settingsLost
}

// assumeAllUsed treats every item as used, since a change that was lost may have granted any of them.
func (l *Ledger) assumeAllUsed(singleUse bool) {
	for _, i := range l.queues.list(Dirty, Restoring, Free, Leased, Quarantined) {
		switch s := &l.slots[i]; {
		case s.Expires != 0, s.isHeld() && !singleUse:
			s.Stale, s.Once = true, s.Once || singleUse
			l.markChanged(i)
		case singleUse:
			l.markPossiblySpent(i)
		case s.State == Free && l.settings.Checked:
			l.setState(i, Dirty)
		}
	}
}

func (l *Ledger) markPossiblySpent(i int) {
	l.setState(i, Spent)
	if s := &l.slots[i]; s.State == Spent {
		s.Reason = possiblySpentReason
		l.possiblySpentCount++
	}
}

// countMissingItems adds to r the items that a damaged ledger has lost, going by the last status. Apply re-adds them.
func (l *Ledger) countMissingItems(r *state.PoolStatus) {
	missing := max(l.status.Counts.Total()-r.Counts.Total(), 0)
	if l.settings.isSingleUse() || !l.settings.Reuse && l.status.Counts.Spent > 0 {
		r.Counts.Spent += missing
		r.Unknown += missing
	} else {
		r.Counts.Dirty += missing
	}
}

// Unspend makes possibly spent items dirty again: those with the given keys, or all of them. It returns how many. It
// changes nothing if a named item does not exist or is known to be spent.
func (l *Ledger) Unspend(now time.Time, keys []string, all bool) (int, error) {
	if err := l.checkLoaded(); err != nil {
		return 0, err
	}
	if all == (len(keys) > 0) {
		return 0, errors.New("name the keys of the items that were not used, or ask for all, but not both")
	}
	var chosen []int
	for _, key := range keys {
		i, ok := l.find(key)
		switch {
		case !ok || l.slots[i].State == Retired:
			return 0, fmt.Errorf("%w: no key is %q", ErrNoItem, key)
		case l.slots[i].State == Spent && !l.slots[i].isPossiblySpent():
			return 0, fmt.Errorf("the item %q is known to be spent", key)
		}
		chosen = append(chosen, i)
	}
	if all {
		chosen = l.queues.list(Spent)
	}
	return l.markDirty(now, chosen, (*Slot).isPossiblySpent), nil
}
