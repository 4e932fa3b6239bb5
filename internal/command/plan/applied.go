package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// applied is the planner's description of a simulation or a pool, which an apply stores for later plans to compare
// with. It contains digests of secrets, against which a guess could be tested, so it is sealed whenever its sources
// are.
type applied interface {
	planner.Simulation | planner.Pool
}

// PutApplied stores each value as a blob, and returns the digests under the same names.
func PutApplied[T applied](ctx context.Context, s *store.Store, values map[string]T,
	sealed bool) (map[string]string, error) {
	digests := map[string]string{}
	for name, v := range values {
		data, err := json.Marshal(v)
		if err != nil {
			return nil, err
		}
		if sealed {
			digests[name], err = s.PutSealedBlob(ctx, data, PublicPart(v))
		} else {
			digests[name], err = s.PutBlob(ctx, data)
		}
		if err != nil {
			return nil, err
		}
	}
	return digests, nil
}

// publicPool is the part of an applied pool that can be read without the encryption key.
type publicPool struct {
	Count int `json:"count"`
	// HiddenKeys is set if the key column is sensitive. Matching ledger entries to items then needs the encryption key.
	HiddenKeys bool `json:"hidden_keys,omitempty"`
}

// PublicPart returns, as JSON, the part of a value that is never sealed. It is enough to plan a destroy.
func PublicPart[T applied](v T) (data []byte) {
	switch v := any(v).(type) {
	case planner.Pool:
		data, _ = json.Marshal(publicPool{len(v.Items.Keys), v.Items.Hidden}) // the whole value has been marshalled
	case planner.Simulation:
		v.Params, v.Definitions, v.Variables, v.Endpoints = nil, nil, nil, nil
		v.Populations = maps.Clone(v.Populations)
		for name, p := range v.Populations {
			p.Area = planner.Setting{}
			v.Populations[name] = p
		}
		data, _ = json.Marshal(v)
	}
	return data
}

// appliedReader reads the applied descriptions from the store, for one plan.
type appliedReader struct {
	store *store.Store
	// publicOnly is set for a plan to destroy, which must work without the encryption key.
	publicOnly bool
	// keyErr is why a description that is no longer in use could not be unsealed, or nil.
	keyErr error
	// hiddenKeyPools names the pools that could not be unsealed and have publicPool.HiddenKeys set.
	hiddenKeyPools []string
	// variables caches the results of storedVariables, by the digest of the sources.
	variables map[string]planner.Variables
}

// Describe returns what was applied and the state that it is in, as input for the planner.
func Describe(ctx context.Context, s *store.Store, stored *state.Records) (planner.Current, error) {
	return (&appliedReader{store: s}).describe(ctx, stored)
}

// ReadPool returns the applied description of a pool that is in use.
func ReadPool(ctx context.Context, s *store.Store, name, digest string) (planner.Pool, error) {
	return (&appliedReader{store: s}).pool(ctx, name, digest, true /* inUse */)
}

func (r *appliedReader) describe(ctx context.Context, stored *state.Records) (current planner.Current, err error) {
	r.variables = map[string]planner.Variables{}
	current = planner.Current{
		Simulations: map[string]planner.CurrentRun{}, Armed: map[string]planner.Simulation{},
		Pools: map[string]planner.CurrentPool{}, Dependencies: describeDependencies(stored),
		Halted: stored.Workspace.Halted(), LostSchedules: stored.Workspace.LostSchedules,
	}
	for _, spec := range status.LatestSpecs(stored.Workspace) {
		run := stored.Run(spec)
		running := planner.CurrentRun{Phase: string(stored.Phase(spec)), StartedAt: run.StartedAt, Active: map[string]int{}}
		for name, level := range run.Populations {
			running.Active[name] = level.Active
		}
		if running.Applied, err = r.simulation(ctx, spec.Applied, spec.Config, !run.Phase.Ended()); err != nil {
			return current, fmt.Errorf("simulation %s: %w", spec.Simulation, err)
		}
		current.Simulations[spec.Simulation] = running
	}
	for name, schedule := range stored.Workspace.Schedules {
		if current.Armed[name], err = r.simulation(ctx, schedule.Spec.Applied, schedule.Spec.Config, true); err != nil {
			return current, fmt.Errorf("simulation %s: %w", name, err)
		}
	}
	for name, spec := range stored.Workspace.Pools {
		description, err := r.pool(ctx, name, spec.Applied, !spec.Closed())
		if err == nil && !spec.Closed() && description.Variables == nil {
			description.Variables, err = r.storedVariables(ctx, spec.Config)
		}
		if err != nil {
			return current, fmt.Errorf("pool %s: %w", name, err)
		}
		record := stored.Pool(name)
		n := record.Counts
		current.Pools[name] = planner.CurrentPool{
			Applied: description, Closed: spec.Closed(), Busy: record.Busy,
			Free: n.Free, Leased: n.Leased, Dirty: n.Dirty,
			Restoring: n.Restoring, Quarantined: n.Quarantined, Spent: n.Spent,
		}
	}
	return current, nil
}

func describeDependencies(stored *state.Records) map[string]planner.CurrentDependency {
	byName := map[string]planner.CurrentDependency{}
	for _, d := range status.Dependencies(stored) {
		spec := stored.Workspace.Dependencies[d.Name]
		byName[d.Name] = planner.CurrentDependency{
			Applied: planner.Dependency{Listen: spec.Listen, Upstream: spec.Upstream, Digest: spec.Digest},
			Problem: d.Problem,
		}
	}
	return byName
}

// read returns a blob. If the blob cannot be unsealed, read fails with inUse, and otherwise returns the public part.
func (r *appliedReader) read(ctx context.Context, digest string, inUse bool) ([]byte, error) {
	if r.publicOnly {
		return r.store.PublicBlob(ctx, digest)
	}
	data, err := r.store.Blob(ctx, digest)
	switch {
	case !keyring.IsKeyError(err):
		return data, err
	case inUse:
		return nil, fmt.Errorf("%w.\nIf that key is lost, run `simload destroy`, and apply again. "+
			"The history and the pools' ledgers stay", err)
	}
	r.keyErr = err
	return r.store.PublicBlob(ctx, digest)
}

func (r *appliedReader) simulation(ctx context.Context, digest, sources string,
	inUse bool) (sim planner.Simulation, err error) {
	data, err := r.read(ctx, digest, inUse)
	if err == nil {
		err = json.Unmarshal(data, &sim)
	}
	if err == nil && inUse && sim.Variables == nil {
		sim.Variables, err = r.storedVariables(ctx, sources)
	}
	return sim, err
}

// storedVariables reads the variables from stored sources, since descriptions stored by simload's first release lack
// them. The result is nil, and so not compared, if the sources are lost or cannot be unsealed.
func (r *appliedReader) storedVariables(ctx context.Context, digest string) (planner.Variables, error) {
	if r.publicOnly || r.variables[digest] != nil {
		return r.variables[digest], nil
	}
	sources, err := r.store.Sources(ctx, digest)
	if errors.Is(err, store.ErrSourcesLost) || keyring.IsKeyError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	cfg, _ := sources.Load() // whether a variable is sensitive is known despite errors
	r.variables[digest] = cfg.VariableSensitivity()
	return r.variables[digest], nil
}

func (r *appliedReader) pool(ctx context.Context, name, digest string, inUse bool) (planner.Pool, error) {
	var stored struct {
		planner.Pool
		publicPool
	}
	data, err := r.read(ctx, digest, inUse)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if stored.HiddenKeys {
		r.hiddenKeyPools = append(r.hiddenKeyPools, name)
	}
	if r.publicOnly && stored.Count > 0 {
		stored.Items.Keys = make([]string, stored.Count)
	}
	return stored.Pool, err
}

// checkLedgers rejects a pool with reuse = false if its spent items cannot be identified without the encryption key.
func (r *appliedReader) checkLedgers(prog *program.Program) error {
	for _, name := range r.hiddenKeyPools {
		if p := prog.Pool(name); p != nil && !p.Reuse {
			return fmt.Errorf("pool %s: %w.\nIf that key is lost, so is the record of which items are spent, "+
				"since their key column is sensitive. Take the used items out, and give the pool another name", name, r.keyErr)
		}
	}
	return nil
}

func (r *appliedReader) warnings() hcl.Diagnostics {
	if r.keyErr == nil {
		return nil
	}
	return hcl.Diagnostics{{
		Severity: hcl.DiagWarning, Summary: "Earlier runs are sealed with another key",
		Detail: fmt.Sprintf("This plan can be applied, since they are over and their history needs no key. But %s.",
			r.keyErr),
	}}
}

// envComparison asks the embedded agent which values of env() differ from this process's.
type envComparison struct {
	store   *store.Store
	changes map[string][]string
	err     error
}

// envChanges returns, by address, the env() variables whose values differ between this process and the embedded agent.
// The values are never stored, so only a live agent knows them. Without one, nothing is running with old values.
func envChanges(ctx context.Context, s *store.Store, stored *state.Records,
	p *program.Program) (map[string][]string, error) {
	if s.Shared() || s.OwnsServer() {
		return nil, nil
	}
	c := envComparison{store: s, changes: map[string][]string{}}
	w := stored.Workspace
	for _, sim := range p.Simulations {
		if spec := w.Latest(sim.Name); spec != nil && !stored.Phase(spec).Ended() {
			c.compareSimulation(ctx, "simulation."+sim.Name, sim, spec.Config)
		}
		if schedule, armed := w.Schedules[sim.Name]; armed {
			c.compareSimulation(ctx, "simulation."+sim.Name, sim, schedule.Spec.Config)
		}
	}
	for _, declared := range p.Pools {
		if spec, known := w.Pools[declared.Name]; known && !spec.Closed() {
			c.compareSimulation(ctx, state.PoolAddress(declared.Name), declared.CheckSimulation, spec.Config)
		}
	}
	return c.changes, c.err
}

// compareSimulation compares the variables that a simulation reads. digest identifies the sources that it runs from.
func (c *envComparison) compareSimulation(ctx context.Context, address string, sim *program.Simulation, digest string) {
	c.compare(ctx, address, sim.EnvReads(os.LookupEnv), digest)
	if len(c.changes[address]) == 0 {
		return
	}
	for _, provider := range sim.UsedProviders() {
		c.compare(ctx, address+".provider."+provider.Name, provider.EnvReads(os.LookupEnv), digest)
	}
}

func (c *envComparison) compare(ctx context.Context, address string, reads program.EnvReads, digest string) {
	if len(reads) == 0 || c.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	var names []string
	request := store.EnvironmentRequest{Config: digest, Environment: config.CaptureEnvironment(reads)}
	names, c.err = c.store.CompareEnvironment(ctx, request)
	for _, name := range names {
		if label := reads.Label(name); !slices.Contains(c.changes[address], label) {
			c.changes[address] = append(c.changes[address], label)
		}
	}
}
