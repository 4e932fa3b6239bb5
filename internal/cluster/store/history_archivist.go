package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// Compactor rolls seconds up into minutes and hours, and drops those that are
// no longer needed. A workspace has one at a time. It may be cut off at any
// point: the next takes up from the last spans that were stored.
type Compactor struct {
	store *Store
	runs  map[string]*rolling
}

// rolling is how far one run's seconds have been rolled up.
type rolling struct {
	minutes, hours metrics.Rollup
	// archived is the last sample that is in a stored hour.
	archived uint64
	// marks are the ends of the minutes whose seconds are still kept.
	marks []mark
}

type mark struct {
	elapsed  time.Duration
	sequence uint64
}

// NewCompactor returns an archivist of the store's history.
func (s *Store) NewCompactor() *Compactor { return &Compactor{s, map[string]*rolling{}} }

// Compact brings the minutes and hours up to date, and drops the seconds that are
// over an hour old at now.
func (a *Compactor) Compact(ctx context.Context, now time.Time) error {
	runs, err := a.store.history.runs(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(a.runs, func(id string, _ *rolling) bool { return !runs[id] })
	var failures []error
	for id := range runs {
		if err := a.roll(ctx, now, id); err != nil {
			delete(a.runs, id) // it may be ahead of what was stored
			failures = append(failures, fmt.Errorf("rolling up run %s: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

func (a *Compactor) roll(ctx context.Context, now time.Time, id string) error {
	// The record is read first: if it says that the run has ended, every sample is in.
	run, _, err := get[state.Run](ctx, a.store, runKey+id)
	if run == nil {
		return cmp.Or(err, errors.New("it has no record"))
	}
	r, err := a.resume(ctx, id)
	if err != nil {
		return err
	}
	err = a.store.eachSample(ctx, id, r.hours.After, func(n SequencedSample) error {
		return a.keep(ctx, id, r, r.minutes.Add(n.Sequence, n.Sample), r.hours.Add(n.Sequence, n.Sample))
	})
	if err == nil && run.Phase.Ended() {
		err = a.keep(ctx, id, r, r.minutes.Flush(), r.hours.Flush())
	}
	if err != nil {
		return err
	}
	return a.thin(ctx, now, run, r)
}

func (a *Compactor) resume(ctx context.Context, id string) (*rolling, error) {
	if r := a.runs[id]; r != nil {
		return r, nil
	}
	minute, noMinute := a.store.minutes.lastSpan(ctx, id)
	hour, noHour := a.store.hours.lastSpan(ctx, id)
	if err := errors.Join(noMinute, noHour); err != nil {
		return nil, err
	}
	r := &rolling{minutes: metrics.Rollup{Width: time.Minute}, hours: metrics.Rollup{Width: time.Hour}}
	if hour != nil {
		r.archived, r.hours.After, r.minutes.After = hour.Last, hour.Last, hour.Last
	}
	if minute != nil {
		r.minutes.After = max(r.minutes.After, minute.Last)
	}
	a.runs[id] = r
	return r, nil
}

// keep stores the spans that have closed. The finer goes first, so that a
// stored hour vouches for its minutes, and a minute for its outlines.
func (a *Compactor) keep(ctx context.Context, id string, r *rolling, minute, hour *metrics.Span) error {
	if err := a.store.putOutlines(ctx, id, minute); err != nil {
		return err
	}
	if err := a.store.putSpan(ctx, a.store.minutes, id, minute); err != nil {
		return err
	}
	if err := a.store.putSpan(ctx, a.store.hours, id, hour); err != nil {
		return err
	}
	if minute != nil {
		r.marks = append(r.marks, mark{minute.Elapsed, minute.Last})
	}
	if hour != nil {
		r.archived = hour.Last
	}
	return nil
}

// thin drops a run's old seconds, as far as both its hours and its saved totals hold them.
func (a *Compactor) thin(ctx context.Context, now time.Time, run *state.Run, r *rolling) error {
	old, through := now.Add(-secondsAge), uint64(0)
	for len(r.marks) > 0 && run.StartedAt.Add(r.marks[0].elapsed).Before(old) {
		through, r.marks = r.marks[0].sequence, r.marks[1:]
	}
	if run.EndedBefore(old) {
		through = r.archived
	}
	if through == 0 {
		return nil
	}
	saved, err := a.store.SavedTotals(ctx, run.ID)
	if err != nil {
		return err
	}
	if through = min(through, r.archived, saved.CompleteThrough()); through == 0 {
		return nil
	}
	return a.store.history.drop(ctx, run.ID, through)
}
