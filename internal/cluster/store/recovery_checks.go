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

// checkLedgers marks the ledgers that lost a write as damaged, and makes the pools' statuses agree with them.
func (r *recovery) checkLedgers(ctx context.Context) error {
	names := map[string]string{}
	for _, name := range poolNames(r.records) {
		names[keyHash(name)] = name
	}
	ids, err := r.suspectLedgers(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(r.lostWrites.Prefixes, r.store.ledgers.prefix) && r.workspaceLost() {
		r.damage.AddLoss("A pool may be lost without a trace, and would start afresh. " +
			"Take used items out of it before you apply.")
	}
	for _, id := range datadir.AppendUnique(ids, slices.Sorted(maps.Keys(names))...) {
		name, hasName := names[id]
		if r.lostWrites.Affects(r.store.ledgers.prefix + id + ".") {
			if _, _, err := r.store.openLedgerStore(ctx, id, state.PoolStatus{}, true); err != nil {
				return err
			}
			r.damage.Blocking = true
			if !hasName {
				r.damage.AddLoss("The ledger of a pool whose name is lost is incomplete. "+
					"Once it is applied again, %s", unknownItemsAdvice)
			}
		}
		if hasName {
			err = errors.Join(err, r.rewritePoolStatus(ctx, name))
		}
	}
	return err
}

const unknownItemsAdvice = "its items are checked again, " +
	"or with reuse = false they count as spent until `simload pool unspend` frees them."

// suspectLedgers returns the ids of the ledgers that may have lost a write, even if no record names their pools.
func (r *recovery) suspectLedgers(ctx context.Context) (ids []string, err error) {
	ledgers := r.store.ledgers
	add := func(subject string) {
		if key, isLedger := strings.CutPrefix(subject, ledgers.prefix); isLedger {
			id, _, _ := strings.Cut(key, ".")
			ids = datadir.AppendUnique(ids, id)
		}
	}
	for _, subject := range r.lostWrites.Subjects {
		add(subject)
	}
	if slices.Contains(r.lostWrites.Prefixes, ledgers.prefix) {
		err = ledgers.each(ctx, ledgers.prefix+">", func(m *message) error {
			add(m.Subject)
			return nil
		})
	}
	return ids, err
}

// rewritePoolStatus recomputes a pool's status, if the status or the ledger may be outdated. No agent may be running.
func (r *recovery) rewritePoolStatus(ctx context.Context, name string) error {
	before := *r.records.Pool(name)
	ledgerStore, ledger, err := r.store.OpenLedger(ctx, before)
	if err != nil {
		return err
	}
	spec, hasSpec := r.records.Workspace.Pools[name]
	recordLost := r.lostWrites.Affects(r.store.control.prefix + poolKeyPrefix + keyHash(name))
	if !ledgerStore.settings.Damaged && !recordLost && !r.workspaceLost() && hasSpec {
		return nil
	}
	ledger.ForfeitAll()
	if !hasSpec {
		spec.CloseBy = time.Now()
	}
	ledger.Advance(time.Now(), pool.Conditions{CloseBy: spec.CloseBy})
	if err := ledgerStore.Save(ctx, ledger); err != nil {
		return err
	}
	status := ledgerStore.Status(ledger, time.Now())
	// A revision of 0 makes the next agent load the pool's spec again, even if the pool is closed.
	status.Revision = 0
	ledgerLost := r.lostWrites.Affects(ledgerStore.prefix)
	if ledgerStore.settings.Damaged && (ledgerLost || !before.Damaged) {
		if !ledgerLost {
			r.damage.AddProblem("the ledger of pool." + name + " is behind its record or cannot be decoded")
		}
		r.damage.Blocking = true
		r.damage.AddLoss("The ledger of pool.%s is incomplete, so %s", name, unknownItemsAdvice)
		if before.Counts.Spent+status.Counts.Spent > 0 {
			r.damage.AddLoss("Spent items that had been taken out of pool.%s may be forgotten. "+
				"Do not add them again.", name)
		}
	}
	return overwriteRecord(ctx, r.store, poolKeyPrefix+keyHash(name), &status)
}

// checkMetrics compares each run's stored metrics with the count of attempts in its record.
func (r *recovery) checkMetrics(ctx context.Context) error {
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
		// Only a run's final record is sure to have counted the samples that were lost.
		outdated := !run.Phase.Ended() || r.endedRuns[id]
		if sum.Count() < run.Live.Count || outdated && r.lostWrites.Affects(r.store.seconds.prefix+id+".") {
			run.Live.Count, run.Live.Failed = sum.Count(), sum.Failed
			if err := r.markIncomplete(ctx, run); err != nil {
				return err
			}
		} else if r.lostHistoryOf(id) {
			r.damage.AddLoss("Part of the timeline of run %s is lost. That changes neither its totals nor its result.", id)
		}
	}
	return nil
}

// lostHistoryOf reports whether a run is known to have lost samples, or their sums by minute or hour.
func (r *recovery) lostHistoryOf(run string) bool {
	known := datadir.LostWrites{Subjects: r.lostWrites.Subjects}
	tiers := []tier{r.store.seconds, r.store.minutes, r.store.hours}
	return slices.ContainsFunc(tiers, func(t tier) bool { return known.Affects(t.prefix + run + ".") })
}

// recoverTotals rebuilds a run's totals from its history, if that holds more attempts than the saved totals do.
func (r *recovery) recoverTotals(ctx context.Context, run *state.Run) (*metrics.Totals, error) {
	totals, err := r.store.Totals(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	if attemptCount(&totals.Metrics) >= run.Live.Count {
		return totals, nil
	}
	rebuilt := new(metrics.Totals)
	err = r.store.eachSpan(ctx, run.ID, func(span *metrics.Span) {
		if rebuilt.First == 0 || span.First < rebuilt.First {
			rebuilt.First = span.First
		}
		rebuilt.Sequence, rebuilt.Elapsed = max(rebuilt.Sequence, span.Last), max(rebuilt.Elapsed, span.Elapsed)
		rebuilt.Metrics.Merge(span.Metrics)
	})
	if err != nil || attemptCount(&rebuilt.Metrics) <= attemptCount(&totals.Metrics) {
		return totals, err
	}
	return rebuilt, r.store.putTotals(ctx, run.ID, rebuilt, nil)
}

func attemptCount(set *metrics.Set) int64 {
	sum := set.Total()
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
