package agent

import (
	"context"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/coordinator"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
)

// Open opens a folder's store. If it has no agent, whatever it says is running
// died with the last one, and is recorded as lost, so that no later agent takes
// it up. What it held of the pools goes dirty.
func Open(ctx context.Context, folder store.Folder, patience time.Duration) (*store.Store, error) {
	s, err := folder.Open(ctx, patience)
	if err != nil || !s.Held() {
		return s, err
	}
	if err := bury(ctx, s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func bury(ctx context.Context, s *store.Store) error {
	state, err := s.Read(ctx)
	if err != nil {
		return err
	}
	for i := range state.Workspace.Orders {
		order := &state.Workspace.Orders[i]
		if run := state.Run(order); !run.Phase.Ended() {
			if err := lose(ctx, s, run); err != nil {
				return err
			}
		}
	}
	if err := loseSchedules(ctx, s, state); err != nil {
		return err
	}
	if err := settlePools(ctx, s, state); err != nil {
		return err
	}
	for id := range state.Agents {
		if err := s.RemoveAgent(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func lose(ctx context.Context, s *store.Store, run *model.Run) error {
	// A lost run is stopped whatever its thresholds say, so it can do without them.
	thresholds, _ := Thresholds(ctx, s, run.Config, run.Simulation, run.Trial)
	totals, err := s.Totals(ctx, run.ID, coordinator.Windows(thresholds)...)
	if err != nil {
		return err
	}
	coordinator.Lose(time.Now(), run, thresholds, totals)
	if err := s.PutTotals(ctx, run.ID, totals); err != nil {
		return err
	}
	return s.PutRun(ctx, run)
}

// Thresholds compiles the thresholds of a simulation as it was applied. trial may be nil.
func Thresholds(ctx context.Context, s *store.Store, config, simulation string, trial *model.Trial) ([]*compile.Threshold, error) {
	sources, err := s.Sources(ctx, config)
	if err != nil {
		return nil, err
	}
	cfg, diags := sources.Load()
	if diags.HasErrors() {
		return nil, diags
	}
	thresholds, diags := compile.Thresholds(cfg, simulation)
	if diags.HasErrors() {
		return nil, diags
	}
	if trial != nil {
		for _, t := range thresholds {
			t.Window = trial.Judged
		}
	}
	return thresholds, nil
}
