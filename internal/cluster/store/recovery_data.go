package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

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

// checkFigures compares each run's figures with the count in its record.
func (r *recovery) checkFigures(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(r.records.Runs)) {
		run := r.records.Runs[id]
		if !run.Phase.Ended() && !r.store.OwnsServer() {
			continue
		}
		totals, err := r.recoverTotals(ctx, run)
		if err != nil {
			return err
		}
		sum := totals.Metrics.Total()
		// A record that is not the run's last may not count the samples that were lost.
		outdated := !run.Phase.Ended() || r.ended[id]
		if sum.Count() < run.Live.Count || outdated && r.lost.Affects(r.store.seconds.prefix+id+".") {
			run.Live.Count, run.Live.Failed = sum.Count(), sum.Failed
			if err := r.markIncomplete(ctx, run); err != nil {
				return err
			}
		} else if slices.ContainsFunc(r.lost.Subjects, r.store.isHistoryOf(id)) {
			r.damage.AddLoss("Part of the timeline of run %s is lost. That changes neither its totals nor its result.", id)
		}
	}
	return nil
}

func (s *Store) isHistoryOf(run string) func(subject string) bool {
	return func(subject string) bool {
		return slices.ContainsFunc([]tier{s.seconds, s.minutes, s.hours}, func(t tier) bool {
			return strings.HasPrefix(subject, t.prefix+run+".")
		})
	}
}

// recoverTotals adds a run's totals up again from its minutes and hours, if those hold more.
func (r *recovery) recoverTotals(ctx context.Context, run *state.Run) (*metrics.Totals, error) {
	totals, err := r.store.Totals(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	if attemptCount(&totals.Metrics) >= run.Live.Count {
		return totals, nil
	}
	again := new(metrics.Totals)
	err = r.store.eachSpan(ctx, run.ID, func(span *metrics.Span) {
		if again.First == 0 || span.First < again.First {
			again.First = span.First
		}
		again.Sequence, again.Elapsed = max(again.Sequence, span.Last), max(again.Elapsed, span.Elapsed)
		again.Metrics.Merge(span.Metrics)
	})
	if err != nil || attemptCount(&again.Metrics) <= attemptCount(&totals.Metrics) {
		return totals, err
	}
	return again, r.store.putTotals(ctx, run.ID, again, func() error { return nil })
}

func attemptCount(t *metrics.Set) int64 {
	sum := t.Total()
	return sum.Count()
}

func (r *recovery) markIncomplete(ctx context.Context, run *state.Run) error {
	const reason = "some of its figures were lost when " + damageReason
	run.Gaps = append(run.Gaps, state.Gap{For: run.Elapsed, Reason: reason})
	if run.Result == state.ResultPassed {
		run.Result, run.Reason = state.ResultStopped, "incomplete: "+reason
	}
	r.damage.AddProblem(fmt.Sprintf("the figures of run %s are incomplete", run.ID))
	r.damage.AddLoss("Some figures of run %s are lost. Its report shows a gap, and it does not count as passed.", run.ID)
	return r.putRun(ctx, run)
}
