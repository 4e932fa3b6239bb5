package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/output/samples"
	"github.com/simload/simload/internal/state"
)

// Samples lists the samples of a run, with those of its pools' checks. See findRun for name.
func Samples(
	ctx context.Context, w *workspace.Workspace, name string, f samples.Filter,
) (l samples.Listing, err error) {
	err = w.View(ctx, func(s *store.Store, stored *state.Records) error {
		run, err := findRun(w, stored, name)
		if err != nil {
			return err
		}
		log, err := s.Exemplars(ctx, run.ID)
		if err != nil {
			return err
		}
		checks, err := checksDuring(ctx, s, stored, run)
		if err != nil {
			return err
		}
		l = samples.OfRun(run, log, checks, f)
		return checkAction(f.Action, run, slices.Concat(log.Exemplars, checks))
	})
	if errors.Is(err, workspace.ErrNoStore) {
		err = fmt.Errorf("there is no run to list samples of: %w", err)
	}
	return l, err
}

// PoolSamples lists the samples of a pool's checks and fixes.
func PoolSamples(
	ctx context.Context, w *workspace.Workspace, name string, f samples.Filter,
) (l samples.Listing, err error) {
	err = w.View(ctx, func(s *store.Store, stored *state.Records) error {
		if stored.Pools[name] == nil {
			hint := suggest.Hint(name, slices.Sorted(maps.Keys(stored.Pools)))
			return fmt.Errorf("no pool named %q has been applied.%s", name, hint)
		}
		log, err := s.CheckExemplars(ctx, name)
		if err != nil {
			return err
		}
		l = samples.OfPool(name, log, f)
		return nil
	})
	return l, err
}

// checksDuring returns the exemplars of the checks of a run's pools, from its apply until the first run that is applied
// after its end and uses the same pool.
func checksDuring(
	ctx context.Context, s *store.Store, stored *state.Records, run *state.Run,
) (checks []exemplar.Exemplar, err error) {
	for _, pool := range run.Declared.Pools {
		log, err := s.CheckExemplars(ctx, pool)
		if err != nil {
			return nil, err
		}
		from, until := run.CreatedAt.UnixNano(), int64(math.MaxInt64)
		for _, later := range stored.Runs {
			if later != run && run.EndedBefore(later.CreatedAt) && slices.Contains(later.Declared.Pools, pool) {
				until = min(until, later.CreatedAt.UnixNano())
			}
		}
		isOutside := func(x exemplar.Exemplar) bool { return x.SentAt < from || x.SentAt >= until }
		checks = append(checks, slices.DeleteFunc(log.Exemplars, isOutside)...)
	}
	return checks, nil
}

// checkAction fails for the name of an action that a run neither declares nor has a sample of.
func checkAction(name string, run *state.Run, exemplars []exemplar.Exemplar) error {
	known := slices.Concat(slices.Collect(maps.Values(run.Declared.Actions))...)
	for i := range exemplars {
		known = append(known, exemplars[i].Action)
	}
	if name == "" || slices.Contains(known, name) {
		return nil
	}
	slices.Sort(known)
	return fmt.Errorf("run %s has no action named %q.%s", run.ID, name, suggest.Hint(name, slices.Compact(known)))
}
