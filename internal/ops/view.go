package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/report"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/view"
	"github.com/simload/simload/internal/viewer"
)

// viewOf is the one source of a run's figures, so that all outputs agree.
func viewOf(ctx context.Context, s *store.Store, run *model.Run, window model.Window) (view.Run, error) {
	v, err := viewer.Read(ctx, s, run, window)
	v.Report.Window = (*report.Window)(v.Window)
	return v, err
}

func reportOf(ctx context.Context, s *store.Store, run *model.Run) (report.Report, error) {
	v, err := viewOf(ctx, s, run, model.Window{})
	return v.Report, err
}

// visitRuns is visit for the commands that need a run.
func (w *Workspace) visitRuns(ctx context.Context, visit func(*store.Store, *store.State) error) error {
	err := w.visit(ctx, visit)
	if errors.Is(err, errNoStore) {
		err = fmt.Errorf("there is no run to report: %w", err)
	}
	return err
}

// findRun returns the run with an id, the latest of the simulation with that name, or with "" the latest of all.
func (w *Workspace) findRun(state *store.State, name string) (*model.Run, error) {
	var latest *model.Run
	for _, run := range state.Runs {
		if (name == "" || name == run.ID || name == run.Simulation) && (latest == nil || run.CreatedAt.After(latest.CreatedAt)) {
			latest = run
		}
	}
	if latest == nil && name != "" {
		return nil, fmt.Errorf("there is no run, and no simulation that has run, named %q", name)
	} else if latest == nil {
		return nil, w.nothingApplied()
	}
	return latest, nil
}
