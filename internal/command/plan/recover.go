package plan

import (
	"context"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// recoveredEndpoints describes stored sources again, by their digest, since the descriptions that simload's first
// release stored do not say where load goes.
type recoveredEndpoints map[string]planner.Desired

// recoverEndpoints covers the runs, schedules and pools in use that lack endpoints. It skips sources that fail to load.
func recoverEndpoints(ctx context.Context, w *workspace.Workspace, s *store.Store, stored *state.Records,
	current planner.Current) recoveredEndpoints {
	recovered := recoveredEndpoints{}
	load := func(lacksEndpoints bool, digest string) {
		if _, done := recovered[digest]; lacksEndpoints && !done {
			recovered[digest] = describeSources(ctx, w, s, digest)
		}
	}
	for _, spec := range status.LatestSpecs(stored.Workspace) {
		load(current.Simulations[spec.Simulation].Applied.Endpoints == nil && !stored.Phase(spec).Ended(), spec.Config)
	}
	for name, schedule := range stored.Workspace.Schedules {
		load(current.Armed[name].Endpoints == nil, schedule.Spec.Config)
	}
	for name, spec := range stored.Workspace.Pools {
		load(current.Pools[name].Applied.Endpoints == nil && !spec.Closed(), spec.Config)
	}
	return recovered
}

func describeSources(ctx context.Context, w *workspace.Workspace, s *store.Store, digest string) planner.Desired {
	sources, err := s.Sources(ctx, digest)
	if err != nil {
		return planner.Desired{}
	}
	applied := sources.Destinations
	l, err := w.QuietLoader().LoadSaved(ctx, sources)
	if err != nil {
		return planner.Desired{}
	}
	envDiffers := program.ChangedDestination(l.Program.Providers, applied, l.Sources.Destinations) != ""
	described := l.Desired()
	l.AddEndpoints(described, s.Shared() || envDiffers)
	return described
}

// addTo gives the descriptions in current the endpoints that they lack.
func (recovered recoveredEndpoints) addTo(current planner.Current, stored *state.Records) {
	for _, spec := range status.LatestSpecs(stored.Workspace) {
		if run := current.Simulations[spec.Simulation]; run.Applied.Endpoints == nil {
			run.Applied.Endpoints = recovered[spec.Config].Simulations[spec.Simulation].Endpoints
			current.Simulations[spec.Simulation] = run
		}
	}
	for name, schedule := range stored.Workspace.Schedules {
		if armed := current.Armed[name]; armed.Endpoints == nil {
			armed.Endpoints = recovered[schedule.Spec.Config].Simulations[name].Endpoints
			current.Armed[name] = armed
		}
	}
	for name, spec := range stored.Workspace.Pools {
		if pool := current.Pools[name]; pool.Applied.Endpoints == nil {
			pool.Applied.Endpoints = recovered[spec.Config].Pools[name].Endpoints
			current.Pools[name] = pool
		}
	}
}
