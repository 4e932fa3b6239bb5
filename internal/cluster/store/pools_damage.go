package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// OpenLedger reads the ledger of the pool that a record is for, and shuts out the book that was opened
// before. A record is written after the ledger, so a ledger that is behind it has lost changes.
func (s *Store) OpenLedger(ctx context.Context, record state.PoolStatus) (*LedgerStore, *pool.Ledger, error) {
	book, pages, err := s.openLedgerStore(ctx, keyHash(record.Name), func(b *LedgerStore, pages map[int]pool.Page) bool {
		return b.isBehind(record, pages)
	})
	if err != nil {
		return nil, nil, err
	}
	return book, pool.Load(book.terms, pages, record), nil
}

func (b *LedgerStore) isBehind(record state.PoolStatus, pages map[int]pool.Page) bool {
	if record.Saves > 0 {
		return b.nextEntry < record.Saves
	}
	// The record of an earlier release has only its counts. Slots are never removed, and what is spent stays so.
	slots, spent := 0, 0
	for _, page := range pages {
		for _, slot := range page.Slots {
			slots++
			if slot.State == pool.Spent || slot.State == pool.Retired {
				spent++
			}
		}
	}
	return slots < record.Counts.Total() || spent < record.Counts.Spent
}

// markDamaged stores that the ledger is not to be trusted, and then empties the values that cannot be decoded.
func (b *LedgerStore) markDamaged(ctx context.Context) error {
	terms := b.terms
	terms.Damaged = true
	if err := b.saveTerms(ctx, terms); err != nil {
		return err
	}
	for _, key := range b.unreadable {
		if key == b.prefix+termsKey {
			continue
		}
		if err := b.clearValue(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// checkLedgers marks the ledgers that lost a write, and makes the pools' records agree with the ledgers.
func (r *recovery) checkLedgers(ctx context.Context) error {
	names := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(r.records.Pools)), maps.Keys(r.records.Workspace.Pools)) {
		names[keyHash(name)] = name
	}
	tokens, err := r.suspectLedgers(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(r.lost.Prefixes, r.store.ledgers.prefix) && r.workspaceLost() {
		r.damage.AddLoss("A pool may be lost without a trace, and would start afresh. " +
			"Take used items out of it before you apply.")
	}
	for _, id := range datadir.AppendUnique(tokens, slices.Sorted(maps.Keys(names))...) {
		name, named := names[id]
		if r.lost.Affects(r.store.ledgers.prefix + id + ".") {
			if _, _, err := r.store.openLedgerStore(ctx, id, func(*LedgerStore, map[int]pool.Page) bool { return true }); err != nil {
				return err
			}
			r.damage.Blocking = true
			if !named {
				r.damage.AddLoss("The ledger of a pool whose name is lost is incomplete. "+
					"Once it is applied again, %s", unknownItems)
			}
		}
		if named {
			err = errors.Join(err, r.rewritePoolStatus(ctx, name))
		}
	}
	return err
}

const unknownItems = "its items are checked again, " +
	"or with reuse = false they count as spent until `simload pool unspend` frees them."

// suspectLedgers lists the ledgers that may have lost a write, whether or not a record still names their pools.
func (r *recovery) suspectLedgers(ctx context.Context) (tokens []string, err error) {
	ledgers := r.store.ledgers
	add := func(subject string) {
		if key, isLedger := strings.CutPrefix(subject, ledgers.prefix); isLedger {
			id, _, _ := strings.Cut(key, ".")
			tokens = datadir.AppendUnique(tokens, id)
		}
	}
	for _, subject := range r.lost.Subjects {
		add(subject)
	}
	if slices.Contains(r.lost.Prefixes, ledgers.prefix) {
		err = ledgers.each(ctx, ledgers.prefix+">", func(m *message) error {
			add(m.Subject)
			return nil
		})
	}
	return tokens, err
}

// rewritePoolStatus writes a pool's record afresh, if it or its ledger is in doubt. No agent is alive.
func (r *recovery) rewritePoolStatus(ctx context.Context, name string) error {
	before := *r.records.Pool(name)
	book, ledger, err := r.store.OpenLedger(ctx, before)
	if err != nil {
		return err
	}
	order, ordered := r.records.Workspace.Pools[name]
	recordLost := r.lost.Affects(r.store.control.prefix + poolKey + keyHash(name))
	if !book.terms.Damaged && !recordLost && !r.workspaceLost() && ordered {
		return nil
	}
	ledger.ForfeitAll()
	if !ordered {
		order.CloseBy = time.Now()
	}
	ledger.Advance(time.Now(), pool.Conditions{CloseBy: order.CloseBy})
	if err := book.Save(ctx, ledger); err != nil {
		return err
	}
	record := book.Status(ledger, time.Now())
	// The next agent then loads the pool as it was applied, even if it is closed.
	record.Revision = 0
	ledgerLost := r.lost.Affects(book.prefix)
	if book.terms.Damaged && (ledgerLost || !before.Damaged) {
		if !ledgerLost {
			fault := "the ledger of pool." + name + " is behind its record or cannot be decoded"
			r.damage.AddProblem(fault)
		}
		r.damage.Blocking = true
		r.damage.AddLoss("The ledger of pool.%s is incomplete, so %s", name, unknownItems)
		if before.Counts.Spent+record.Counts.Spent > 0 {
			r.damage.AddLoss("Spent items that had been taken out of pool.%s may be forgotten. "+
				"Do not add them again.", name)
		}
	}
	return overwriteRecord(ctx, r.store, poolKey+keyHash(name), &record)
}
