package apply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/analysis/forecast"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// commit turns a plan into orders.
type commit struct {
	plan     *plan.Plan
	store    *store.Store
	attachID string
	owner    string
	detach   bool

	// These are digests of what has been stored; the maps are by name.
	configDigest                                 string
	simulationDigests, poolDigests, checkDigests map[string]string

	// replaced is the workspace's record as the commit found it.
	replaced *state.Workspace

	lineage      string
	waits        []*runWait
	pools        []string
	attached     bool
	dependencies previousSpecs
}

func (c *commit) write(ctx context.Context, signals <-chan os.Signal) (err error) {
	if c.store.Shared() {
		if err := c.checkStoreSpace(ctx); err != nil {
			return err
		}
		if err := c.uploadBinaries(ctx); err != nil {
			return err
		}
	}
	sealed := c.plan.Loaded.Secret
	if c.configDigest, err = c.putSources(ctx); err != nil {
		return err
	}
	if c.simulationDigests, err = plan.PutApplied(ctx, c.store, c.plan.Desired.Simulations, sealed); err != nil {
		return err
	}
	if c.poolDigests, err = plan.PutApplied(ctx, c.store, c.plan.Desired.Pools, sealed); err != nil {
		return err
	}
	if c.checkDigests, err = plan.PutApplied(ctx, c.store, checksOnly(c.plan.Desired.Pools), sealed); err != nil {
		return err
	}
	if len(signals) > 0 {
		return ErrUnchanged
	}
	changed, err := c.store.UpdateWorkspace(ctx, func(w *state.Workspace) error { return c.edit(ctx, w) })
	if err == nil {
		c.lineage = changed.Lineage
	}
	return err
}

func (c *commit) edit(ctx context.Context, w *state.Workspace) error {
	stored, err := c.store.Read(ctx)
	if err != nil {
		return err
	}
	c.replaced, stored.Workspace = stored.Workspace, w
	current, err := plan.Describe(ctx, &plan.AppliedReader{Store: c.store}, stored)
	if err != nil {
		return err
	}
	// Reaching the agent has started one, which serves what was applied. The plan was made before.
	for name, d := range current.Dependencies {
		d.Problem = c.plan.FoundDependencies[name].Problem
		current.Dependencies[name] = d
	}
	now := planner.Diff(c.plan.Desired, current, time.Now())
	if err := plan.CheckStale(w.Lineage == c.plan.Lineage && w.Serial == c.plan.Serial, c.plan.Changes, now.Changes); err != nil {
		return err
	}
	if err := c.checkExport(stored); err != nil {
		return err
	}
	if err := checkSearchConflict(c.plan, w); err != nil {
		return err
	}

	w.Serial, w.HaltedAt, c.waits, c.pools, c.attached = w.Serial+1, time.Time{}, nil, nil, false
	w.Owner, w.HeartbeatTimeout = c.owner, c.plan.Backend.HeartbeatTimeout
	w.Prometheus = c.plan.Export.Planned
	if w.WatchToken == "" || w.WatchExpiring {
		rotateWatchToken(w)
	}
	c.dependencies = setDependencySpecs(c.plan, w, c.configDigest)
	c.versionChecks(w)
	c.setPoolSpecs(w)
	disarm(c.plan, w)
	for _, spec := range status.LatestSpecs(w) {
		c.stopIfRemoved(spec)
	}
	for _, sim := range c.plan.Loaded.Program.Simulations {
		if sim.Schedule == nil {
			c.spec(w, sim)
		} else if err := c.arm(stored, sim); err != nil {
			return err
		}
	}
	w.Specs = slices.DeleteFunc(slices.Clone(w.Specs), func(o state.RunSpec) bool {
		_, wanted := c.plan.Desired.Simulations[o.Simulation]
		return stored.Run(&o).Phase.Ended() && (!wanted || w.Latest(o.Simulation).Run != o.Run)
	})
	return nil
}

func rotateWatchToken(w *state.Workspace) { w.WatchToken, w.WatchExpiring = rand.Text(), false }

// versionChecks has the items of a pool checked again when a variable that its checks read has changed, as
// they are when a check has. A pool's digest of its checks is followed by the serial of the last such change.
func (c *commit) versionChecks(w *state.Workspace) {
	for name, marked := range c.checkDigests {
		digest, _, _ := strings.Cut(marked, "@") // an earlier attempt to commit may have marked it
		switch former := w.Pools[name].Checks; {
		case len(c.plan.Desired.EnvChanges[state.PoolAddress(name)]) > 0:
			c.checkDigests[name] = fmt.Sprintf("%s@%d", digest, w.Serial)
		case strings.HasPrefix(former, digest):
			c.checkDigests[name] = former
		}
	}
}

// stopIfRemoved stops a run that the plan deletes or replaces.
func (c *commit) stopIfRemoved(spec *state.RunSpec) {
	action, _ := c.plan.SimulationAction(spec.Simulation)
	reason, ok := map[planner.Action]string{planner.Delete: reasonRemoved, planner.Replace: reasonReplaced}[action]
	if !ok {
		return
	}
	spec.RequestStop(state.Stop{Reason: reason, Early: spec.Ends})
	if !c.detach {
		c.waits = append(c.waits, &runWait{run: spec.Run, goal: untilEnded})
	}
}

// spec asks for a new run of a simulation, or a new revision of its present one.
func (c *commit) spec(w *state.Workspace, sim *program.Simulation) {
	action, changes := c.plan.SimulationAction(sim.Name)
	if !changes {
		return
	}
	if action != planner.Update {
		w.Specs = append(w.Specs, config.NewRunSpec(sim))
	}
	o := w.Latest(sim.Name)
	c.updateSpec(w, o, sim)

	wait := &runWait{run: o.Run, revision: o.Revision, own: true, goal: untilLoadReached}
	switch {
	case c.detach:
		wait.goal = untilStarted
	case o.Ends:
		wait.goal, o.Attached, c.attached = untilEnded, append(o.Attached, c.attachID), true
	}
	if !o.Ends {
		o.Attached = nil
	}
	c.waits = append(c.waits, wait)
}

// updateSpec brings an order up to the plan.
func (c *commit) updateSpec(w *state.Workspace, o *state.RunSpec, sim *program.Simulation) {
	o.Revision++
	o.Config, o.Applied, o.Ends = c.configDigest, c.simulationDigests[sim.Name], sim.Ends()
	o.Serial, o.Grace, o.Needs, o.SearchStep = w.Serial, max(sim.Grace, sim.FullGrace), sim.MinFreeItems, c.plan.SearchStep
	o.Declared, o.Changes, o.Faults = o.Declared.Merge(sim.Declared), c.changes(sim.Name), sim.Faults
	o.Forecast = forecast.Revise(o.Forecast, c.plan.RunForecasts[sim.Name])
	o.Generations = maps.Collect(maps.All(o.Generations))
	for _, population := range c.plan.ReplacedPopulations(sim.Name) {
		o.Generations[population]++
	}
}

func (c *commit) changes(simulation string) (changes []state.Change) {
	address := "simulation." + simulation
	for _, change := range c.plan.Changes {
		if change.Address == address || strings.HasPrefix(change.Address, address+".") {
			changes = append(changes, state.Change{Address: change.Address, Action: string(change.Action)})
		}
	}
	return changes
}

// errUnchanged means that a signal came before anything was changed.
var ErrUnchanged = errors.New("interrupted; nothing was changed")

// cacheBinaries copies a configuration's binaries to where its agent runs them from.
func cacheBinaries(w *workspace.Workspace, l *config.Loaded) error {
	for _, r := range l.Config.RequiredProviders() {
		if _, err := w.Loader().Cache.Add(r, l.Binaries[r.Name]); err != nil {
			return &config.Diagnostics{Diagnostics: hcl.Diagnostics{config.ProviderDiagnostic(r, err)}, Files: l.Config.Files()}
		}
	}
	return nil
}

// pruneBinaries removes the binaries that an apply has left without a use. The apply has made every
// saved plan stale, and what it replaced may still be running. A shared store cannot speak
// for the embedded one, whose agent runs from the same folder.
func pruneBinaries(ctx context.Context, w *workspace.Workspace, c *commit) {
	lock, err := install.ReadLock()
	if err != nil || c.store.Shared() {
		return
	}
	_ = w.Loader().Cache.Prune(lock, func() ([]string, error) { // at worst they take up room until the next apply
		used, err := c.store.BinariesFor(ctx, c.replaced)
		return slices.AppendSeq(used, maps.Values(c.plan.Loaded.Sources.Providers)), err
	})
}

// checkStoreSpace refuses to start load that the agents would drain at once.
func (c *commit) checkStoreSpace(ctx context.Context) error {
	if len(c.plan.Desired.Simulations) == 0 {
		return nil
	}
	return c.store.CheckCapacity(ctx)
}

// uploadBinaries stores the binaries of outside providers, for agents on other machines.
func (c *commit) uploadBinaries(ctx context.Context) error {
	for name, b := range c.plan.Loaded.Binaries {
		file, err := os.Open(b.Path)
		if err == nil {
			err = errors.Join(c.store.PutBinary(ctx, b.Checksum, file), file.Close())
		}
		if err != nil {
			return fmt.Errorf("sending provider %s to the store: %w", name, err)
		}
	}
	return nil
}

// putSources stores the plan's sources, and hands the embedded agent the values that they read.
// It returns the digest of the sources, by which the agent finds the values.
func (c *commit) putSources(ctx context.Context) (string, error) {
	sources, env := *c.plan.Loaded.Sources, c.plan.Loaded.Environment
	public, err := c.plan.Loaded.Overview()
	if err != nil {
		return "", err
	}
	// The second attempt is for an agent that has other values for the same files.
	for _, id := range []string{"", rand.Text()} {
		sources.EnvironmentID = id
		config, err := c.store.PutSources(ctx, &sources, public)
		if err != nil || c.store.Shared() || env.Selection.Empty() {
			return config, err
		}
		asking, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
		request := store.EnvironmentRequest{Config: config, Environment: env, Adopt: true}
		differences, err := c.store.CompareEnvironment(asking, request)
		cancel()
		if err != nil || len(differences) == 0 {
			return config, err
		}
	}
	return "", errors.New("the agent did not take the values of env(); nothing was changed")
}

// checkSearchConflict refuses to change a trial in place, which would leave a run that
// is neither the search's nor the configuration's.
func checkSearchConflict(p *plan.Plan, w *state.Workspace) error {
	for _, o := range status.LatestSpecs(w) {
		if action, changes := p.SimulationAction(o.Simulation); changes && action == planner.Update && (o.SearchStep != nil || p.SearchStep != nil) {
			return fmt.Errorf("simulation %s cannot be searched and applied at once; end what is running with `simload destroy`", o.Simulation)
		}
	}
	return nil
}
