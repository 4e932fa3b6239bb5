package history

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// Runs returns the runs that are kept, newest first: those of a simulation, with
// its for_each instances, or with "" all.
func Runs(ctx context.Context, w *workspace.Workspace, simulation string) (runs []*state.Run, err error) {
	err = w.View(ctx, func(_ *store.Store, stored *state.Records) error {
		runs = nil
		for _, r := range stored.Runs {
			if simulation == "" || r.Simulation == simulation || strings.HasPrefix(r.Simulation, simulation+"[") {
				runs = append(runs, r)
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, workspace.ErrNoStore) {
		return nil, err
	}
	if len(runs) == 0 && simulation != "" {
		return nil, fmt.Errorf("no simulation named %q has run; `simload runs` lists those that have", simulation)
	}
	return status.NewestFirst(runs), nil
}

// findRun returns the run with an id, the latest of the simulation with that name, or with "" the latest of all.
func findRun(w *workspace.Workspace, stored *state.Records, name string) (*state.Run, error) {
	var latest *state.Run
	for _, run := range stored.Runs {
		if (name == "" || name == run.ID || name == run.Simulation) && (latest == nil || run.CreatedAt.After(latest.CreatedAt)) {
			latest = run
		}
	}
	if latest == nil && name != "" {
		return nil, fmt.Errorf("there is no run, and no simulation that has run, named %q", name)
	} else if latest == nil {
		return nil, w.NoStoreError()
	}
	return latest, nil
}
