package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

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
