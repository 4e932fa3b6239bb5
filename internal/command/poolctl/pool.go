package poolctl

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// explainNoStore gives errNoStore its remedy, and leaves any other error as it is.
func explainNoStore(err error) error {
	if errors.Is(err, workspace.ErrNoStore) {
		return fmt.Errorf("%w, so there are no pools; run `simload apply` first, or use -chdir", err)
	}
	return err
}

// Status describes the pools named, or all of them. It starts no agent.
func Status(ctx context.Context, w *workspace.Workspace, names ...string) (api.PoolsResponse, error) {
	pools := api.PoolsResponse{Format: api.CurrentFormat, Pools: map[string]api.Pool{}}
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		pools, err = api.DescribePools(ctx, s, stored, names...)
		return err
	})
	if errors.Is(err, workspace.ErrNoStore) && len(names) == 0 {
		return pools, nil
	}
	return pools, explainNoStore(err)
}

// RestoreOptions say which items to check again: those with the Keys, else the
// quarantined ones, and with All the free ones too.
type RestoreOptions struct {
	Pool string
	Keys []string
	All  bool
	// Progress is given the pool's record whenever there is news.
	Progress func(*state.PoolStatus)
}

// RestoreResult is what came of restoring a pool.
type RestoreResult struct {
	api.RestoreResponse
	// InUse tells that a run uses the pool, so that restoring goes on.
	InUse bool
}

// Restore has items checked again, and stays until that is done or given up.
// It does not stay for a pool that a run keeps making dirty.
func Restore(ctx context.Context, w *workspace.Workspace, o RestoreOptions) (RestoreResult, error) {
	if err := checkServed(ctx, w, o.Pool); err != nil {
		return RestoreResult{}, err
	}
	return callAgent(ctx, w, func(s *store.Store) (r RestoreResult, err error) {
		if r.RestoreResponse, err = api.Restore(ctx, s, o.Pool, o.Keys, o.All); err != nil {
			return r, err
		}
		stored, err := awaitRestoring(ctx, w, s, o)
		if err != nil {
			return r, err
		}
		r.InUse = status.PoolInUse(stored, o.Pool)
		r.PoolsResponse, err = api.DescribePools(ctx, s, stored, o.Pool)
		return r, err
	})
}

// Unspend frees, of a pool's items that are only possibly spent, those with the keys or all. It returns how many.
func Unspend(ctx context.Context, w *workspace.Workspace, pool string, keys []string, all bool) (int, error) {
	if _, err := Status(ctx, w, pool); err != nil {
		return 0, err
	}
	if err := w.CheckDamage(); err != nil {
		return 0, err
	}
	return callAgent(ctx, w, func(s *store.Store) (int, error) { return s.Unspend(ctx, pool, keys, all) })
}

func awaitRestoring(ctx context.Context, w *workspace.Workspace, s *store.Store, o RestoreOptions) (*state.Records, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v, err := w.KeepVigil(ctx, s, func(string) {})
	if err != nil {
		return nil, err
	}
	stored, updates, err := s.Watch(ctx)
	for err == nil {
		record := stored.Pools[o.Pool]
		if record == nil || !record.Busy || status.PoolInUse(stored, o.Pool) {
			return stored, nil
		}
		o.Progress(record)
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case u := <-updates:
			err = v.Hear(stored, u)
		case <-v.Ticks:
			err = v.Look(ctx, stored)
		}
	}
	return nil, err
}
