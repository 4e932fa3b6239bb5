package pool

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Ledger is the state of one pool's items. A grant is valid only once the slots from TakeChanges are stored.
type Ledger struct {
	// checksRevision is the revision that last changed the checks. An agent on an earlier one restores nothing.
	checksRevision int
	settings       Settings
	hasher         hasher
	slots          []Slot
	// rows are by slot. They are not stored; Apply supplies them, and sets applied.
	rows          []string
	applied       bool
	leaseDuration time.Duration

	queues    queues
	byKey     map[string]int
	byLease   map[string]int
	deadlines deadlines
	borrowers map[string]*borrower
	// possiblySpentCount counts the items that count as spent only because the ledger was damaged.
	possiblySpentCount int
	// changed lists the slots that have changes to store. isChanged is the same set, indexed by slot.
	changed   []int
	isChanged []bool

	conditions Conditions
	// progressAt is when a check last found an item healthy or unhealthy, or when nothing was dirty.
	progressAt time.Time
	// status holds the parts of the pool's status that cannot be computed from the slots.
	status state.PoolStatus
}

// borrower counts the items that a holder has leased, and how many of them no client has yet.
type borrower struct{ leased, cached int }

// Load returns a stored ledger, given the pool's last status. The slots of a missing page, as after a crash, are
// vacant. Nothing is granted before Apply.
func Load(settings Settings, pages []Page, status state.PoolStatus) *Ledger {
	l := &Ledger{
		settings: settings, status: status, byKey: map[string]int{}, byLease: map[string]int{},
		borrowers: map[string]*borrower{}, deadlines: deadlines{heapIndex: map[int]int{}},
	}
	l.status.Fixes = maps.Clone(status.Fixes)
	for _, page := range pages {
		first := page.Number * PageSize
		l.slots = append(l.slots, make([]Slot, max(0, first+len(page.Slots)-len(l.slots)))...)
		copy(l.slots[first:], page.Slots)
	}
	l.rows, l.queues.links = make([]string, len(l.slots)), make([]link, len(l.slots))
	l.isChanged = make([]bool, len(l.slots))
	// The order of the queues is not stored. The least used go first.
	order := make([]int, len(l.slots))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(l.slots[a].Epoch, l.slots[b].Epoch), a-b) })
	for _, i := range order {
		if l.slots[i].State != Vacant {
			l.byKey[l.slots[i].Key] = i
		}
		l.index(i)
	}
	if settings.Damaged {
		l.status.Damaged = true
		l.assumeAllUsed(settings.isSingleUse())
	}
	return l
}

// Settings returns what must be stored beside the pages.
func (l *Ledger) Settings() Settings { return l.settings }

// HasChanges reports whether TakeChanges would return any slot.
func (l *Ledger) HasChanges() bool { return len(l.changed) > 0 }

// TakeChanges returns the slots that have changed since the last call.
func (l *Ledger) TakeChanges() []int {
	changed := l.changed
	l.changed = nil
	for _, i := range changed {
		l.isChanged[i] = false
	}
	return changed
}

// PageCount returns the number of pages.
func (l *Ledger) PageCount() int { return (len(l.slots) + PageSize - 1) / PageSize }

// Page returns a page, which is valid until the ledger next changes.
func (l *Ledger) Page(n int) Page {
	return Page{Number: n, Slots: l.slots[n*PageSize : min((n+1)*PageSize, len(l.slots))]}
}

func (l *Ledger) markChanged(i int) {
	if !l.isChanged[i] {
		l.isChanged[i], l.changed = true, append(l.changed, i)
	}
}

// index adds a slot to the indexes that its state calls for. unindex removes it, and marks it as changed.
func (l *Ledger) index(i int) {
	s := &l.slots[i]
	l.queues.push(s.State, i)
	switch {
	case s.isPossiblySpent():
		l.possiblySpentCount++
	case s.Expires != 0:
		l.byLease[s.Holder] = i
		heap.Push(&l.deadlines, deadline{slot: i, at: s.Expires})
	case s.State == Leased:
		if l.borrowers[s.Holder] == nil {
			l.borrowers[s.Holder] = &borrower{}
		}
		l.borrowers[s.Holder].leased++
	}
}

func (l *Ledger) unindex(i int) {
	s := &l.slots[i]
	l.queues.remove(s.State, i)
	l.markChanged(i)
	switch {
	case s.isPossiblySpent():
		l.possiblySpentCount--
	case s.Expires != 0:
		delete(l.byLease, s.Holder)
		heap.Remove(&l.deadlines, l.deadlines.heapIndex[i])
	case s.State == Leased:
		b := l.borrowers[s.Holder]
		b.leased--
		if b.leased == 0 {
			delete(l.borrowers, s.Holder)
		}
	}
}

// grant gives a holder the oldest item of the state from, moves it to the state to, and returns its slot.
func (l *Ledger) grant(from, to State, holder string, expires int64) int {
	i := l.queues.first(from)
	l.unindex(i)
	s := &l.slots[i]
	s.State, s.Holder, s.Expires, s.Once = to, holder, expires, to == Leased && !l.settings.Reuse
	s.Epoch++
	l.index(i)
	return i
}

// setState moves an item to a state in which nobody holds it. Changes that were applied while it was held take effect
// now, and may lead to another state.
func (l *Ledger) setState(i int, to State) {
	s := &l.slots[i]
	if s.Stale && to != Spent {
		to = Dirty
	}
	switch {
	case s.Removed && to == Spent:
		to = Retired
	case s.Removed:
		to = Vacant
	case to == Dirty && !l.settings.Checked:
		to = Free
	}
	l.unindex(i)
	*s = Slot{Key: s.Key, Digest: s.Digest, Epoch: s.Epoch, State: to}
	if to == Vacant {
		delete(l.byKey, s.Key)
		s.Key, s.Digest, l.rows[i] = "", 0, ""
	}
	l.index(i)
}

// takeBack ends a lease or a restoration, and assumes that the item was used.
func (l *Ledger) takeBack(i int) {
	if s := &l.slots[i]; s.State == Leased && (s.Once || l.settings.isSingleUse()) {
		l.setState(i, Spent)
	} else {
		l.setState(i, Dirty)
	}
}

func (s *Slot) isHeld() bool { return s.State == Leased || s.State == Restoring }

// giveUpAfter is how long checks may stay inconclusive before restoring stops, when no running run needs the pool.
const giveUpAfter = 10 * time.Second

// Conditions are the facts about the rest of the workspace that affect a pool.
type Conditions struct {
	Halted bool
	// CloseBy is from the pool's spec. It is set once the pool is closed, and is when restoring stops.
	CloseBy time.Time
	// Needed is set while a run that has not ended needs the pool, and Running if such a run has started.
	Needed, Running bool
}

// ConditionsOf returns a pool's conditions from the store's records. A run without a record counts as starting.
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

// Advance sets the time and the conditions. It ends the expired outside leases, or all of them if the pool is closed.
func (l *Ledger) Advance(now time.Time, c Conditions) {
	l.noteProgress(now)
	l.conditions = c
	for l.deadlines.Len() > 0 && (c.isClosed() || l.deadlines.heap[0].at <= now.UnixNano()) {
		l.endLease(now, l.deadlines.heap[0].slot)
	}
}

// noteProgress restarts the giveUpAfter period, if a running run needs the pool or no item awaits restoring.
func (l *Ledger) noteProgress(now time.Time) {
	if l.conditions.Running || l.queues.count[Dirty]+l.queues.count[Restoring] == 0 {
		l.progressAt = now
	}
}

// grantsDirtyItems reports whether agents may borrow dirty items to restore.
func (l *Ledger) grantsDirtyItems(now time.Time) bool {
	c := l.conditions
	if !l.applied || c.Halted || c.isClosed() && !now.Before(c.CloseBy) {
		return false
	}
	return c.Running || now.Sub(l.progressAt) < giveUpAfter
}

// Status returns the pool's status record. Items that agents have only cached count as free.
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
	r.Unknown = l.possiblySpentCount
	if l.settings.Damaged {
		l.countMissingItems(&r)
	}
	r.Busy = len(l.borrowers) > 0 || n[Restoring] > 0 || n[Dirty] > 0 && l.grantsDirtyItems(now)
	// Stay busy for a run that is about to start. With dirty items left, Busy must instead show whether restoring goes on.
	if c := l.conditions; l.applied && c.Needed && !c.Halted && n[Dirty] == 0 && n[Free]+n[Leased] > 0 {
		r.Busy = true
	}
	return r
}

// queues keeps the slots of each state in first-in, first-out order, as linked lists within one slice.
type queues struct {
	links []link
	ends  [numStates]struct{ first, last int32 }
	count [numStates]int
}

// link names a slot's neighbours. It means nothing beyond the ends of its queue.
type link struct{ prev, next int32 }

// first returns the oldest slot in a queue, which must not be empty.
func (q *queues) first(s State) int { return int(q.ends[s].first) }

func (q *queues) push(s State, slot int) {
	ends, i := &q.ends[s], int32(slot)
	if q.count[s] == 0 {
		ends.first = i
	} else {
		q.links[ends.last].next, q.links[i].prev = i, ends.last
	}
	ends.last = i
	q.count[s]++
}

func (q *queues) remove(s State, slot int) {
	ends, at := &q.ends[s], q.links[slot]
	switch int32(slot) {
	case ends.first:
		ends.first = at.next
	case ends.last:
		ends.last = at.prev
	default:
		q.links[at.prev].next, q.links[at.next].prev = at.next, at.prev
	}
	q.count[s]--
}

// list returns the slots in some states. It is a copy, so the caller may change their states as it goes.
func (q *queues) list(of ...State) []int {
	var slots []int
	for _, s := range of {
		i := q.ends[s].first
		for range q.count[s] {
			slots, i = append(slots, int(i)), q.links[i].next
		}
	}
	return slots
}

// deadline is when a slot's outside lease expires, in Unix nanoseconds.
type deadline struct {
	slot int
	at   int64
}

// deadlines is a heap.Interface with the soonest deadline first. heapIndex is each slot's position in heap.
type deadlines struct {
	heap      []deadline
	heapIndex map[int]int
}

func (d *deadlines) Len() int           { return len(d.heap) }
func (d *deadlines) Less(i, j int) bool { return d.heap[i].at < d.heap[j].at }

func (d *deadlines) Swap(i, j int) {
	d.heap[i], d.heap[j] = d.heap[j], d.heap[i]
	d.heapIndex[d.heap[i].slot], d.heapIndex[d.heap[j].slot] = i, j
}

func (d *deadlines) Push(x any) {
	added := x.(deadline)
	d.heapIndex[added.slot] = len(d.heap)
	d.heap = append(d.heap, added)
}

func (d *deadlines) Pop() any {
	last := d.heap[len(d.heap)-1]
	d.heap = d.heap[:len(d.heap)-1]
	delete(d.heapIndex, last.slot)
	return last
}
