package pool

import (
	"maps"
	"time"

	"github.com/simload/simload/internal/state"
)

// giveUpAfter is how long restoring goes on without a verdict, when no run depends on it.
const giveUpAfter = 10 * time.Second

// Conditions are what the rest of the workspace means for a pool.
type Conditions struct {
	Halted bool
	// CloseBy is the order's.
	CloseBy time.Time
	// Needed is set while a run that has not ended needs the pool, and Running if
	// such a run has started.
	Needed, Running bool
}

// ConditionsOf reads a pool's from the store's records. A run without one is starting.
func ConditionsOf(name string, w *state.Workspace, runs map[string]*state.Run) Conditions {
	c := Conditions{Halted: w.Halted(), CloseBy: w.Pools[name].CloseBy}
	for i := range w.Specs {
		spec := &w.Specs[i]
		if r := runs[spec.Run]; spec.Needs[name] > 0 && (r == nil || !r.Phase.Ended()) {
			c.Needed, c.Running = true, c.Running || r != nil && r.Phase != state.Starting
		}
	}
	return c
}

func (c Conditions) isClosed() bool { return !c.CloseBy.IsZero() }

// Advance brings the ledger to a moment: it takes back the outside leases that
// have expired, or all of them if the pool is closed.
func (l *Ledger) Advance(now time.Time, c Conditions) {
	l.noteProgress(now)
	l.conditions = c
	for l.deadlines.Len() > 0 && (c.isClosed() || l.deadlines.heap[0].at <= now.UnixNano()) {
		l.endLease(now, l.deadlines.heap[0].slot)
	}
}

// noteProgress keeps the time up to now from counting towards giving up, if it should not.
func (l *Ledger) noteProgress(now time.Time) {
	if l.conditions.Running || l.queues.count[Dirty]+l.queues.count[Restoring] == 0 {
		l.progressAt = now
	}
}

// isRestoring reports whether dirty items are handed out.
func (l *Ledger) isRestoring(now time.Time) bool {
	c := l.conditions
	if !l.applied || c.Halted || c.isClosed() && !now.Before(c.CloseBy) {
		return false
	}
	return c.Running || now.Sub(l.progressAt) < giveUpAfter
}

// Status returns how the pool stands. What agents have in stock counts as free.
func (l *Ledger) Status(now time.Time) state.PoolStatus {
	n, cached := &l.queues.count, 0
	for _, b := range l.borrowers {
		cached += min(b.cached, b.leased)
	}
	r := l.status
	r.Fixes, r.Outside = maps.Clone(r.Fixes), len(l.byLease)
	r.Counts = state.ItemCounts{
		Free: n[Free] + cached, Leased: n[Leased] - cached, Dirty: n[Dirty],
		Restoring: n[Restoring], Quarantined: n[Quarantined], Spent: n[Spent],
	}
	r.Unknown = l.unknown
	if l.settings.Damaged {
		l.countUnlisted(&r)
	}
	r.Busy = len(l.borrowers) > 0 || n[Restoring] > 0 || n[Dirty] > 0 && l.isRestoring(now)
	// Once restoring is given up, a run that waits to start must be able to tell.
	if c := l.conditions; l.applied && c.Needed && !c.Halted && n[Dirty] == 0 && n[Free]+n[Leased] > 0 {
		r.Busy = true
	}
	return r
}
