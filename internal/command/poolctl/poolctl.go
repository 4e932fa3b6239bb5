// Package poolctl implements `simload pool` and `simload lease`, which inspect, restore and lease a pool's items.
package poolctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// FirstCheckTimeout is how long a lease request waits for a newly started agent to check the pool's items.
const FirstCheckTimeout = 5 * time.Second

// Acquire leases all the items asked for, or none.
func Acquire(ctx context.Context, w *workspace.Workspace, request api.AcquireRequest) (api.LeasesResponse, error) {
	if err := w.ResolveBackend(); err != nil {
		return api.LeasesResponse{}, err
	}
	if err := w.CheckDamage(); err != nil {
		return api.LeasesResponse{}, err
	}
	if !w.Backend.Shared() && store.AgentPID(w.Folder) == 0 {
		if err := checkServed(ctx, w, request.Pool); err != nil {
			return api.LeasesResponse{}, err
		}
		request.InternalWait = FirstCheckTimeout
	}
	return callAgent(ctx, w, func(s *store.Store) (api.LeasesResponse, error) { return api.Acquire(ctx, s, request) })
}

// Renew extends a lease to d from now. If d is 0, the pool's own lease setting applies.
func Renew(ctx context.Context, w *workspace.Workspace, id string, d time.Duration) (api.LeasesResponse, error) {
	return callAgent(ctx, w, func(s *store.Store) (api.LeasesResponse, error) { return api.Renew(ctx, s, "", id, d) })
}

// Release returns leased items to their pools. If some fail, the response still lists the others.
func Release(ctx context.Context, w *workspace.Workspace, ids []string) (api.ReleaseResponse, error) {
	return callAgent(ctx, w, func(s *store.Store) (api.ReleaseResponse, error) { return api.Release(ctx, s, "", ids...) })
}

// Status describes the named pools, or all of them. It starts no agent.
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

// RestoreOptions select the items to check again: those with the Keys, or else the
// quarantined ones, and with All the free ones too.
type RestoreOptions struct {
	Pool string
	Keys []string
	All  bool
	// Progress receives the pool's record whenever it may have changed.
	Progress func(*state.PoolStatus)
}

// RestoreResult is the state of a pool after Restore.
type RestoreResult struct {
	api.RestoreResponse
	// InUse is set if a run uses the pool, so that restoring continues in the background.
	InUse bool
}

// Restore has items checked again, and waits until that is done or has been given up.
// It does not wait if a run uses the pool, since the run keeps making items dirty.
func Restore(ctx context.Context, w *workspace.Workspace, o RestoreOptions) (RestoreResult, error) {
	if err := checkServed(ctx, w, o.Pool); err != nil {
		return RestoreResult{}, err
	}
	return callAgent(ctx, w, func(s *store.Store) (r RestoreResult, err error) {
		if r.RestoreResponse, err = api.Restore(ctx, s, o.Pool, o.Keys, o.All); err != nil {
			return r, err
		}
		stored, err := w.Await(ctx, s, func(stored *state.Records) bool {
			record := stored.Pools[o.Pool]
			done := record == nil || !record.Busy || status.PoolInUse(stored, o.Pool)
			if !done {
				o.Progress(record)
			}
			return done
		})
		if err != nil {
			return r, err
		}
		r.InUse = status.PoolInUse(stored, o.Pool)
		r.PoolsResponse, err = api.DescribePools(ctx, s, stored, o.Pool)
		return r, err
	})
}

// Unspend frees items that count as spent only because the ledger was damaged: those with the keys, or all.
// It returns how many it freed.
func Unspend(ctx context.Context, w *workspace.Workspace, name string, keys []string, all bool) (int, error) {
	if _, err := Status(ctx, w, name); err != nil {
		return 0, err
	}
	if err := w.CheckDamage(); err != nil {
		return 0, err
	}
	return callAgent(ctx, w, func(s *store.Store) (int, error) { return s.Unspend(ctx, name, keys, all) })
}

// checkServed fails if a pool is not open. That avoids starting an agent only to have it refuse the request.
func checkServed(ctx context.Context, w *workspace.Workspace, name string) error {
	err := w.View(ctx, func(_ *store.Store, stored *state.Records) error {
		return api.CheckPoolOpen(stored.Workspace, name)
	})
	return cmp.Or(w.CheckDamage(), explainNoStore(err))
}

// callAgent sends a request to the agent that allocates pool items. It starts the embedded agent if necessary.
func callAgent[T any](ctx context.Context, w *workspace.Workspace,
	send func(*store.Store) (T, error)) (response T, err error) {
	s, err := w.OpenExisting(ctx, w.EnsureAgent)
	if err != nil {
		return response, explainNoStore(err)
	}
	defer s.Close()
	if response, err = send(s); err != nil {
		err = w.ExplainAgentDeath(s, err)
	}
	return response, err
}

// explainNoStore adds a remedy to ErrNoStore, and returns any other error unchanged.
func explainNoStore(err error) error {
	if errors.Is(err, workspace.ErrNoStore) {
		return fmt.Errorf("%w, so there are no pools; run `simload apply` first, or use -chdir", err)
	}
	return err
}
