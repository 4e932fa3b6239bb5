package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/planner"
)

// Runs returns the runs that are kept, newest first: those of a simulation, with
// its for_each instances, or with "" all.
func (w *Workspace) Runs(ctx context.Context, simulation string) (runs []*model.Run, err error) {
	err = w.visit(ctx, func(_ *store.Store, state *store.State) error {
		runs = nil
		for _, r := range state.Runs {
			if simulation == "" || r.Simulation == simulation || strings.HasPrefix(r.Simulation, simulation+"[") {
				runs = append(runs, r)
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errNoStore) {
		return nil, err
	}
	if len(runs) == 0 && simulation != "" {
		return nil, fmt.Errorf("no simulation named %q has run; `simload runs` lists those that have", simulation)
	}
	return newestFirst(runs), nil
}

func newestFirst(runs []*model.Run) []*model.Run {
	slices.SortFunc(runs, func(a, b *model.Run) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID)) })
	return runs
}

// roomFor refuses a plan that starts a run on a disk that would drain it.
func (w *Workspace) roomFor(p *Plan) error {
	if w.backend.Shared() {
		return nil
	}
	for name := range p.desired.Simulations {
		if action, changes := p.Simulation(name); changes && action != planner.Update {
			if err := w.folder.Create(); err != nil {
				return err
			}
			return w.folder.Room()
		}
	}
	return nil
}
