package memstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// term is a leader's access to the store. Its writes fail once the lease is no longer its own.
type term struct {
	store *Store
	lease state.LeaderLease
}

// Campaign takes the leader lease if the stored lease is still previous.
func (s *Store) Campaign(
	_ context.Context, agent string, timeout time.Duration, previous *state.LeaderLease,
) (node.Term, error) {
	if s.Lease != previous {
		return nil, state.ErrNotLeader
	}
	t := &term{store: s, lease: state.LeaderLease{Agent: agent, Epoch: 1, Timeout: timeout}}
	if previous != nil {
		t.lease.Epoch, t.lease.PreviousLeader = previous.Epoch+1, previous.LastLeader()
	}
	return t, s.putLease(t.lease)
}

// ResignFor ends the term of an agent, if it still has the lease.
func (s *Store) ResignFor(ctx context.Context, agent string) error {
	if !s.IsLeader(agent) {
		return nil
	}
	return (&term{store: s, lease: *s.Lease}).Resign(ctx)
}

func (s *Store) putLease(l state.LeaderLease) error {
	l.Seen = s.nextWriteTime()
	return s.write(state.Update{Lease: &l})
}

// ifLeader makes a write unless the term is over.
func (t *term) ifLeader(write func() error) error {
	if !t.store.IsLeader(t.lease.Agent) || t.store.Lease.Epoch != t.lease.Epoch {
		return state.ErrNotLeader
	}
	return write()
}

func (t *term) MarkTakeoverDone() { t.lease.PreviousLeader = "" }

func (t *term) Renew(_ context.Context, timeout time.Duration) error {
	t.lease.Timeout = timeout
	return t.ifLeader(func() error { return t.store.putLease(t.lease) })
}

func (t *term) Resign(context.Context) error {
	t.lease.Timeout, t.lease.Resigned = 0, true
	return t.ifLeader(func() error { return t.store.putLease(t.lease) })
}

func (t *term) PutRun(_ context.Context, r *state.Run) error {
	return t.ifLeader(func() error {
		record := t.store.CopyRun(r)
		record.Epoch, record.Seen = t.lease.Epoch, t.store.nextWriteTime()
		return t.store.write(state.Update{Run: record})
	})
}

func (t *term) PutTotals(_ context.Context, run string, totals *metrics.Totals) error {
	return t.ifLeader(func() error {
		t.store.totals[run] = copyTotals(totals)
		return nil
	})
}

func (t *term) PutPool(_ context.Context, p *state.PoolStatus) error {
	return t.ifLeader(func() error { return t.store.write(state.Update{Pool: p}) })
}

func (*term) Compact(context.Context, time.Time, bool) error { return nil }

// savedLedger is a pool's ledger as it was last saved.
type savedLedger struct {
	settings pool.Settings
	slots    []pool.Slot
	// writer is the only ledgerStore that may save the ledger.
	writer *ledgerStore
}

type ledgerStore struct {
	store    *Store
	name     string
	settings pool.Settings
	// ledger is the live ledger, which the allocator changes.
	ledger *pool.Ledger
}

// OpenLedger reads a pool's ledger, and makes the saves of its earlier writer fail.
func (s *Store) OpenLedger(_ context.Context, status state.PoolStatus) (node.LedgerStore, *pool.Ledger, error) {
	saved := cmp.Or(s.ledgers[status.Name], new(savedLedger))
	s.ledgers[status.Name] = saved
	var pages []pool.Page
	for slots := range slices.Chunk(slices.Clone(saved.slots), pool.PageSize) {
		pages = append(pages, pool.Page{Number: len(pages), Slots: slots})
	}
	ledger := pool.Load(saved.settings, pages, status)
	saved.writer = &ledgerStore{store: s, name: status.Name, settings: saved.settings, ledger: ledger}
	return saved.writer, ledger, nil
}

// MarkLedgerDamaged marks a ledger as one that has lost changes.
func (s *Store) MarkLedgerDamaged(_ context.Context, name string) error {
	if saved := s.ledgers[name]; saved != nil {
		saved.settings.Damaged, saved.writer = true, nil
	}
	return nil
}

// Ledger returns the ledger of a pool that the allocator has open, or nil.
func (c Contents) Ledger(name string) *pool.Ledger {
	if saved := c.ledgers[name]; saved != nil && saved.writer != nil {
		return saved.writer.ledger
	}
	return nil
}

// Slots returns the slots of a pool's ledger as they were last saved.
func (c Contents) Slots(name string) []pool.Slot {
	return cmp.Or(c.ledgers[name], new(savedLedger)).slots
}

func (l *ledgerStore) Settings() pool.Settings { return l.settings }

func (*ledgerStore) Status(ledger *pool.Ledger, now time.Time) state.PoolStatus {
	return ledger.Status(now)
}

func (l *ledgerStore) Save(_ context.Context, ledger *pool.Ledger) error {
	saved := l.store.ledgers[l.name]
	if saved == nil || saved.writer != l {
		return errors.New("another writer has opened the ledger")
	}
	for _, i := range ledger.TakeChanges() {
		saved.slots = append(saved.slots, make([]pool.Slot, max(i+1-len(saved.slots), 0))...)
		saved.slots[i] = ledger.Page(i / pool.PageSize).Slots[i%pool.PageSize]
	}
	saved.settings, l.settings = ledger.Settings(), ledger.Settings()
	return nil
}
