package view

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	keptRuns = 3
	// A run that nobody has asked for in this long is read afresh, since its seconds may have gone.
	keptFor = 5 * time.Minute
	// The costly figures of a run that is going are worked out for one part in
	// restFactor of the time, but are never older than longestRest.
	restFactor  = 100
	longestRest = 5 * time.Second
)

// Reader keeps what it has read of the last few runs, so that asking again
// costs only the samples since. It is safe for concurrent use, and does nothing between calls.
type Reader struct {
	store *store.Store

	mu sync.Mutex
	// kept has the one that was asked for last at its end.
	kept []*reading
}

// NewReader returns a viewer of a store.
func NewReader(s *store.Store) *Reader { return &Reader{store: s} }

// Run returns the view of a run as it stands. The record is only read, and so must the view be.
func (v *Reader) Run(ctx context.Context, run *state.Run) (Run, error) {
	r := v.reading(run.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view(ctx, run)
}

func (v *Reader) reading(id string) *reading {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.kept = slices.DeleteFunc(v.kept, func(r *reading) bool { return time.Since(r.asked) > keptFor })
	r := &reading{store: v.store, id: id}
	if i := slices.IndexFunc(v.kept, func(r *reading) bool { return r.id == id }); i >= 0 {
		r = v.kept[i]
		v.kept = slices.Delete(v.kept, i, i+1)
	}
	r.asked, v.kept = time.Now(), append(v.kept, r)
	v.kept = slices.Delete(v.kept, 0, max(len(v.kept)-keptRuns, 0))
	return r
}

// Read returns the view of a run, or of a window of it, and keeps nothing. It is the one
// source of a command's figures, so that all outputs agree.
func Read(ctx context.Context, s *store.Store, run *state.Run, window state.Window) (Run, error) {
	if window != (state.Window{}) {
		return readPart(ctx, s, run, window)
	}
	return NewReader(s).Run(ctx, run)
}

// reading is all that has been read of one run.
type reading struct {
	store *store.Store
	id    string
	// asked belongs to the viewer's lock, and what follows mu to that.
	asked time.Time

	mu      sync.Mutex
	applied *applied
	totals  *metrics.Totals
	// builder has had the samples up to drawn.
	builder *Builder
	drawn   uint64

	figures *Figures
	figured occasion
	stale   time.Time
}

// occasion is what a report must show at once when it changes.
type occasion struct {
	phase                    state.Phase
	config                   string
	revision, breaches, gaps int
	stopping                 bool
}

func (r *reading) view(ctx context.Context, run *state.Run) (Run, error) {
	if r.applied == nil || r.applied.config != run.Config {
		a, err := readApplied(ctx, r.store, run)
		if err != nil {
			return Run{}, err
		}
		r.applied, r.totals = a, nil // its thresholds may have other windows
	}
	if err := r.catchUp(ctx, run); err != nil {
		return Run{}, err
	}
	now := occasion{run.Phase, run.Config, run.Revision, len(run.Breaches), len(run.Gaps), run.Stop != nil}
	if began := time.Now(); r.figures == nil || r.figured != now || !run.Phase.Ended() && began.After(r.stale) {
		r.figures, r.figured = NewFigures(r.applied.judged(run, r.totals), &r.totals.Metrics), now
		r.stale = began.Add(min(time.Since(began)*restFactor, longestRest))
	}
	return r.builder.Run(run, r.applied.Applied, r.figures, Reach(run, r.totals)), nil
}

func (r *reading) catchUp(ctx context.Context, run *state.Run) error {
	if r.totals == nil {
		totals, err := r.applied.totals(ctx, r.store, run)
		if err != nil {
			return err
		}
		r.totals = totals
	}
	if r.builder == nil {
		builder := new(Builder)
		drawn, err := r.store.ChartPoints(ctx, run.ID, r.totals.Elapsed <= FineFor, builder.Add)
		if err != nil {
			return err
		}
		r.builder, r.drawn = builder, drawn
	}
	return r.store.SamplesSince(ctx, run.ID, min(r.drawn, r.totals.CompleteThrough()), func(n store.SequencedSample) {
		if r.totals.Add(n.Sequence, n.Sample); n.Sequence > r.drawn {
			r.builder.Add(metrics.SpanOf(n.Sequence, n.Sample).ChartPoint())
			r.drawn = n.Sequence
		}
	})
}
