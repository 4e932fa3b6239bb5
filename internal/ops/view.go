package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/view"
	"github.com/simload/simload/internal/viewer"
)

// View returns all that a page shows of a run, named as for Report. With a
// window, the figures are of that part, and the view's Window has its true bounds.
func (w *Workspace) View(ctx context.Context, name string, window model.Window) (v view.Run, err error) {
	err = w.visitRun(ctx, name, func(s *store.Store, run *model.Run) error {
		v, err = viewer.Read(ctx, s, run, window)
		return err
	})
	return v, err
}

// Spans visits a run's history in order of time, each stretch once and at the best
// resolution kept. With a window, they are those that the figures of View cover.
func (w *Workspace) Spans(ctx context.Context, name string, window model.Window, visit func(*metrics.Span)) error {
	return w.visitRun(ctx, name, func(s *store.Store, run *model.Run) error {
		return s.History(ctx, run.ID, func(span *metrics.Span) {
			if span.Overlaps(window) {
				visit(span)
			}
		})
	})
}

// visitRun finds the run with an id, the latest of the simulation with that name, or with "" the latest of all.
func (w *Workspace) visitRun(ctx context.Context, name string, visit func(*store.Store, *model.Run) error) error {
	err := w.visit(ctx, func(s *store.Store, state *store.State) error {
		var latest *model.Run
		for _, run := range state.Runs {
			if (name == "" || name == run.ID || name == run.Simulation) && (latest == nil || run.CreatedAt.After(latest.CreatedAt)) {
				latest = run
			}
		}
		if latest == nil && name != "" {
			return fmt.Errorf("there is no run, and no simulation that has run, named %q", name)
		} else if latest == nil {
			return w.nothingApplied()
		}
		return visit(s, latest)
	})
	if errors.Is(err, errNoStore) {
		err = fmt.Errorf("there is no run to report: %w", err)
	}
	return err
}
