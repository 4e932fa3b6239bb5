package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/coordinator"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/report"
	"github.com/simload/simload/internal/store"
)

// Report returns the report of a run: the one with that id, the latest of the
// simulation with that name, or with "" the latest of all.
func (w *Workspace) Report(ctx context.Context, name string) (r report.Report, err error) {
	err = w.visit(ctx, func(s *store.Store, state *store.State) error {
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
		r, err = reportOf(ctx, s, latest)
		return err
	})
	if errors.Is(err, errNoStore) {
		err = fmt.Errorf("there is no run to report: %w", err)
	}
	return r, err
}

func reportOf(ctx context.Context, s *store.Store, run *model.Run) (report.Report, error) {
	var thresholds []*compile.Threshold
	if !run.Phase.Ended() {
		var err error
		if thresholds, err = agent.Thresholds(ctx, s, run.Config, run.Simulation, run.Trial); err != nil {
			return report.Report{}, err
		}
	}
	totals, err := s.Totals(ctx, run.ID, coordinator.Windows(thresholds)...)
	if err != nil {
		return report.Report{}, err
	}
	if !run.Phase.Ended() {
		coordinator.Conclude(run, thresholds, totals)
	}
	return report.New(run, &totals.Tally), nil
}
