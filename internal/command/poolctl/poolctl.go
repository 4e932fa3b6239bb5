// Package poolctl implements `simload pool` and `simload lease`, which inspect, restore and lease a pool's items.
package poolctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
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
		if err := checkOpen(ctx, w, request.Pool); err != nil {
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
	if w.IsUnused(err) && len(names) == 0 {
		return pools, nil
	}
	return pools, explainNoStore(err)
}

// RestoreOptions select the items to check again: those with Keys, or else the quarantined and, with All, the free.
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

// Restore has items checked again, and waits for the outcome unless a run uses the pool and so keeps making items
// dirty.
func Restore(ctx context.Context, w *workspace.Workspace, o RestoreOptions) (RestoreResult, error) {
	if err := checkOpen(ctx, w, o.Pool); err != nil {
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

// Unspend frees items that count as spent only because the ledger was damaged, and returns how many it freed.
func Unspend(ctx context.Context, w *workspace.Workspace, name string, keys []string, all bool) (int, error) {
	if _, err := Status(ctx, w, name); err != nil {
		return 0, err
	}
	if err := w.CheckDamage(); err != nil {
		return 0, err
	}
	return callAgent(ctx, w, func(s *store.Store) (int, error) { return s.Unspend(ctx, name, keys, all) })
}

// checkOpen fails if a pool is not open. That avoids starting an agent only to have it refuse the request.
func checkOpen(ctx context.Context, w *workspace.Workspace, name string) error {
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

func explainNoStore(err error) error {
	if errors.Is(err, workspace.ErrNoStore) {
		return fmt.Errorf("%w, so there are no pools; run `simload apply` first, or use -chdir", err)
	}
	return err
}

// Drift is how the working folder's files differ from an applied pool, whose checks always run as they were applied.
type Drift struct {
	Pool string
	// NotComparedReason says why the files could not be compared, or is empty.
	NotComparedReason string
	// Differences name what differs, such as "its items" or "provider.http".
	Differences []string
	// ChangesRequests is set if the checks would send other requests, or send them elsewhere.
	ChangesRequests bool
}

// Err returns the error for a command that does not accept drift. It is nil if there is no drift.
func (d Drift) Err() error {
	if len(d.Differences) == 0 {
		return nil
	}
	return fmt.Errorf("the files differ from pool.%s as it was applied, in %s; "+
		"run `simload apply -target pool.%[1]s` first, "+
		"or add -as-applied to use the items, checks and targets that were applied",
		d.Pool, strings.Join(d.Differences, ", "))
}

// Notice returns the message for a command that continues despite drift. It is empty if there is no drift.
func (d Drift) Notice() string {
	switch {
	case d.NotComparedReason != "":
		return fmt.Sprintf("Using pool.%s as it was last applied, since %s.", d.Pool, d.NotComparedReason)
	case len(d.Differences) > 0:
		return fmt.Sprintf("Using pool.%s as it was last applied. The files differ in %s.",
			d.Pool, strings.Join(d.Differences, ", "))
	}
	return ""
}

// FindDrift compares an applied pool with the files, which it evaluates with the variables that were applied.
func FindDrift(ctx context.Context, w *workspace.Workspace, name string) (Drift, error) {
	var sources *store.Sources
	var applied planner.Pool
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		spec, known := stored.Workspace.Pools[name]
		if !known {
			return nil // the command itself reports an unknown pool
		}
		sources, err = s.Sources(ctx, spec.Config)
		if err != nil || config.MatchesFolder(sources) {
			sources = nil
			return err
		}
		applied, err = plan.ReadPool(ctx, s, name, spec.Applied)
		return err
	})
	drift := Drift{Pool: name}
	if err != nil || sources == nil {
		return drift, explainNoStore(err)
	}
	if !config.Exists() {
		drift.NotComparedReason = "this folder has no configuration"
		return drift, nil
	}
	l, err := loadAsApplied(ctx, w, sources)
	if err != nil {
		drift.NotComparedReason = "the files have errors, which `simload validate` shows"
		return drift, ctx.Err()
	}
	if wanted, declared := l.Desired().Pools[name]; declared {
		drift.Differences, drift.ChangesRequests = poolDifferences(applied, wanted)
	} else {
		drift.Differences = []string{"that they do not declare it"}
	}
	return drift, nil
}

// loadAsApplied loads the files with the variables that were applied. If that fails, it allows unset variables, and
// then tries without any. Whatever depends on an unset variable counts as different.
func loadAsApplied(ctx context.Context, w *workspace.Workspace, applied *store.Sources) (*config.Loaded, error) {
	var inputs []hclspec.Input
	for _, in := range applied.DeclaredInputs() {
		_, replaced := os.LookupEnv(config.VariablePrefix + in.Name)
		if in.FromEnv && replaced || in.File != "" && !fileio.IsRegular(in.File) {
			continue
		}
		inputs = append(inputs, in)
	}
	quiet := w.QuietLoader()
	l, err := quiet.Load(ctx, inputs, false)
	if err != nil {
		l, err = quiet.Load(ctx, inputs, true)
	}
	if err != nil && len(inputs) > 0 {
		l, err = quiet.Load(ctx, nil, true)
	}
	return l, err
}

// poolDifferences returns the Differences and ChangesRequests of a Drift.
func poolDifferences(applied, wanted planner.Pool) (differences []string, changesRequests bool) {
	if !maps.Equal(itemDigests(applied.Items), itemDigests(wanted.Items)) {
		differences = append(differences, "its items")
	}
	for _, name := range differingSettings(applied.Settings, wanted.Settings) {
		differences = append(differences, name)
		changesRequests = changesRequests || strings.HasPrefix(name, "check.")
	}
	all := maps.Collect(maps.All(applied.Definitions))
	maps.Copy(all, wanted.Definitions)
	for _, address := range slices.Sorted(maps.Keys(all)) {
		if len(differingSettings(applied.Definitions[address], wanted.Definitions[address])) > 0 {
			differences, changesRequests = append(differences, address), true
		}
	}
	return differences, changesRequests
}

func itemDigests(items planner.Items) map[string]string {
	byKey := make(map[string]string, len(items.Keys))
	for i, key := range items.Keys {
		byKey[key] = items.Digests[i]
	}
	return byKey
}

func differingSettings(applied, wanted []planner.Setting) (names []string) {
	for _, s := range slices.Concat(applied, wanted) {
		same := func(other planner.Setting) bool { return other.Name == s.Name && other.Digest == s.Digest }
		if !slices.ContainsFunc(applied, same) || !slices.ContainsFunc(wanted, same) {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// StaleChecksNotice warns that the files have changed since a pool with checks was applied, or returns "". It covers
// open or dirty pools and evaluates no file. It is for destroy and release, which run checks but never fail for drift.
func StaleChecksNotice(ctx context.Context, w *workspace.Workspace) string {
	var stale []string
	err := w.View(ctx, func(s *store.Store, stored *state.Records) (failure error) {
		stale = nil
		same := map[string]bool{}
		for name, spec := range stored.Workspace.Pools {
			if spec.Closed() && stored.Pool(name).Counts.Dirty == 0 {
				continue
			}
			checks, err := plan.ReadPool(ctx, s, name, spec.Checks)
			if err != nil || !slices.ContainsFunc(checks.Settings, isCheck) {
				continue
			}
			if _, compared := same[spec.Config]; !compared {
				sources, err := s.Sources(ctx, spec.Config)
				same[spec.Config] = err == nil && config.MatchesFolder(sources)
				failure = errors.Join(failure, err)
			}
			if !same[spec.Config] {
				stale = append(stale, "pool."+name)
			}
		}
		return failure
	})
	if err != nil || len(stale) == 0 {
		return ""
	}
	slices.Sort(stale)
	return "The files differ from what was applied. The checks of " + strings.Join(stale, ", ") +
		" run as they were applied, against the targets that were applied."
}

func isCheck(s planner.Setting) bool { return strings.HasPrefix(s.Name, "check.") }
