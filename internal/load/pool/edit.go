package pool

import "time"

// Definition is a pool as it was applied.
type Definition struct {
	Settings
	// Revision is the order's.
	Revision int
	// Keys, which are distinct, and Rows are by item.
	Keys, Rows []string
	// LeaseDuration is how long an outside lease lasts unless it says otherwise.
	LeaseDuration time.Duration
	// Salt is nil unless the pool has, or has had, sensitive columns.
	Salt Salt
}

// Apply brings the ledger in line with a definition. What is held stays with its
// holder, and the edit takes effect on it when it comes back.
func (l *Ledger) Apply(now time.Time, d Definition) {
	l.ApplySalt(d.Salt, d.KeyIsSensitive)
	d.SaltID = l.settings.SaltID
	reopened := d.Opened != l.settings.Opened
	recheck := reopened || d.Checks != l.settings.Checks
	if recheck && l.applied {
		l.checksSince = d.Revision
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
				l.rename(i, key)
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
		l.add(l.storedKey(d.Keys[n]), d.Rows[n], used)
	}
	if damaged {
		l.assumeWorst(possiblyUsed)
	}
}

// SetLoadError records that a revision of the pool could not be loaded. Nothing is
// granted until the next Edit, and what is held can still be given back.
func (l *Ledger) SetLoadError(revision int, err error) {
	l.applied, l.status.Revision, l.status.Error = false, revision, err.Error()
}

func (l *Ledger) update(i int, row string, recheck bool) {
	s, digest := &l.slots[i], l.hasher.row(row)
	changed := s.Digest != digest
	if s.Digest, l.rows[i] = digest, row; changed {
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
	if s.Removed = true; s.isHeld() {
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
		l.marked, l.queues.links = append(l.marked, false), append(l.queues.links, link{})
		l.index(len(l.slots) - 1)
	}
	i := l.queues.first(Vacant)
	l.slots[i].Key, l.slots[i].Digest, l.rows[i], l.byKey[key] = key, l.hasher.row(row), row, i
	if used[l.slots[i].Digest] {
		l.setState(i, Spent)
	} else {
		l.setState(i, Dirty)
	}
}
