package pool

import (
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/state"
)

// possiblySpent is the Reason of an item that counts as spent only because its state is not known.
const possiblySpent = "the ledger was damaged"

func (s *Slot) isPossiblySpent() bool { return s.State == Spent && s.Reason == possiblySpent }

// isSingleUse reports whether the terms are known to have reuse = false. Damage may have taken the terms too.
func (t Settings) isSingleUse() bool {
	lost := t == Settings{Damaged: true}
	return !t.Reuse && !lost
}

// assumeWorst assumes the worst of every item, since any may have been used in a change that was lost.
func (l *Ledger) assumeWorst(singleUse bool) {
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
		s.Reason = possiblySpent
		l.unknown++
	}
}

// countUnlisted adds to a record the items that the last one had and a damaged ledger lacks. An Edit brings them back.
func (l *Ledger) countUnlisted(r *state.PoolStatus) {
	unlisted := max(l.status.Counts.Total()-r.Counts.Total(), 0)
	if l.settings.isSingleUse() || !l.settings.Reuse && l.status.Counts.Spent > 0 {
		r.Counts.Spent += unlisted
		r.Unknown += unlisted
	} else {
		r.Counts.Dirty += unlisted
	}
}

// Unspend makes items dirty that count as spent only because their state is not known: those
// named, or all of them. It returns how many, and changes nothing if one that is named is no such item.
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
	count := 0
	for _, i := range chosen {
		if l.slots[i].isPossiblySpent() {
			l.setState(i, Dirty)
			count++
		}
	}
	l.progressAt, l.status.Damaged = now, false
	return count, nil
}
