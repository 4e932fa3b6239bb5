package poolctl

import (
	"cmp"
	"context"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// firstChecks is how long a new agent gets to check the items that a lease asks for.
const FirstCheckTimeout = 5 * time.Second

// Acquire leases all the items asked for, or none.
func Acquire(ctx context.Context, w *workspace.Workspace, d api.AcquireRequest) (api.LeasesResponse, error) {
	if err := w.ResolveBackend(); err != nil {
		return api.LeasesResponse{}, err
	}
	if err := w.CheckDamage(); err != nil {
		return api.LeasesResponse{}, err
	}
	if !w.Backend.Shared() && store.AgentPID(w.Folder) == 0 {
		if err := checkServed(ctx, w, d.Pool); err != nil {
			return api.LeasesResponse{}, err
		}
		d.InternalWait = FirstCheckTimeout
	}
	return callAgent(ctx, w, func(s *store.Store) (api.LeasesResponse, error) { return api.Acquire(ctx, s, d) })
}

// Renew makes a lease last for d from now; 0 means the pool's own setting.
func Renew(ctx context.Context, w *workspace.Workspace, id string, d time.Duration) (api.LeasesResponse, error) {
	return callAgent(ctx, w, func(s *store.Store) (api.LeasesResponse, error) { return api.Renew(ctx, s, "", id, d) })
}

// Release gives leases back. With an error for some, it returns the others.
func Release(ctx context.Context, w *workspace.Workspace, ids []string) (api.ReleaseResponse, error) {
	return callAgent(ctx, w, func(s *store.Store) (api.ReleaseResponse, error) { return api.Release(ctx, s, "", ids...) })
}

// checkServed saves starting an agent that could only refuse.
func checkServed(ctx context.Context, w *workspace.Workspace, pool string) error {
	err := w.View(ctx, func(_ *store.Store, stored *state.Records) error { return api.CheckPoolOpen(stored.Workspace, pool) })
	return cmp.Or(w.CheckDamage(), explainNoStore(err))
}

// callAgent asks something of the pools' keeper, and starts the embedded agent if need be.
func callAgent[T any](ctx context.Context, w *workspace.Workspace, ask func(*store.Store) (T, error)) (answer T, err error) {
	s, err := w.OpenExisting(ctx, w.EnsureAgent)
	if err != nil {
		return answer, explainNoStore(err)
	}
	defer s.Close()
	if answer, err = ask(s); err != nil {
		err = w.ExplainAgentDeath(s, err)
	}
	return answer, err
}
