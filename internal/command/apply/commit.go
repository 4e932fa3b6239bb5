package apply

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/analysis/forecast"
	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// commit writes a plan to the store: first the blobs, and then the specs that refer
// to them, in one compare-and-swap update of the workspace record.
type commit struct {
	plan  *plan.Plan
	store *store.Store
	// attachID identifies this command in its heartbeats, and in the runs that it is attached to.
	attachID string
	owner    string
	detach   bool

	// These are the digests of the stored blobs. The maps are by simulation or pool name.
	configDigest                                 string
	simulationDigests, poolDigests, checkDigests map[string]string
	otlp                                         state.ExportSpec
	// wasSealed says, by simulation, whether the configuration of its latest run is sealed.
	wasSealed map[string]bool

	// The remaining fields are results of write.
	pending
	// previous is the workspace record before the update, and lineage the record's random ID after it.
	previous *state.Workspace
	lineage  string
	// attached is set if a run needs this command's heartbeats.
	attached bool
}

func (c *commit) write(ctx context.Context, signals <-chan os.Signal) (err error) {
	if c.store.Shared() && len(c.plan.Desired.Simulations) > 0 {
		// The agents would drain new load at once if the store is nearly full.
		if err := c.store.CheckCapacity(ctx); err != nil {
			return err
		}
	}
	if c.store.Shared() {
		if err := c.uploadBinaries(ctx); err != nil {
			return err
		}
	}
	sealed := c.plan.Loaded.HasSecrets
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
	if c.otlp, err = c.plan.PutOTLP(ctx, c.store, c.configDigest); err != nil {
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

// edit changes the workspace record w as the plan says. It runs again if another writer wins the update.
func (c *commit) edit(ctx context.Context, w *state.Workspace) error {
	stored, err := c.store.Read(ctx)
	if err != nil {
		return err
	}
	c.previous = stored.Workspace
	stored.Workspace = w
	currentPlan, err := c.plan.Rediff(ctx, c.store, stored)
	if err != nil {
		return err
	}
	sameSerial := w.Lineage == c.plan.Lineage && w.Serial == c.plan.Serial
	if err := plan.CheckStale(sameSerial, c.plan.Changes, currentPlan.Changes); err != nil {
		return err
	}
	if err := c.checkPrometheusPort(stored); err != nil {
		return err
	}
	if err := checkSearchConflict(c.plan, w); err != nil {
		return err
	}

	c.wasSealed = map[string]bool{}
	for _, spec := range status.LatestSpecs(w) {
		if c.wasSealed[spec.Simulation], err = c.store.IsSealed(ctx, spec.Config); err != nil {
			return err
		}
	}

	c.pending, c.attached = pending{}, false
	w.Serial++
	w.HaltedAt = time.Time{}
	w.Owner, w.HeartbeatTimeout = c.owner, c.plan.Backend.HeartbeatTimeout
	w.Prometheus, w.OTLP = c.plan.Prometheus.Planned, c.otlp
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
			c.setRunSpec(w, sim)
		} else if err := c.arm(stored, sim); err != nil {
			return err
		}
	}
	// The spec of an ended run stays only while it is the latest of a simulation in the configuration.
	w.Specs = slices.DeleteFunc(slices.Clone(w.Specs), func(spec state.RunSpec) bool {
		_, wanted := c.plan.Desired.Simulations[spec.Simulation]
		return stored.Run(&spec).Phase.Ended() && (!wanted || w.Latest(spec.Simulation).Run != spec.Run)
	})
	return nil
}

// rotateWatchToken gives the dashboard link a new token, which invalidates the old link.
func rotateWatchToken(w *state.Workspace) { w.WatchToken, w.WatchExpiring = rand.Text(), false }

// stopIfRemoved requests the stop of a run that the plan deletes or replaces.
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

// setRunSpec requests a new run of a simulation, or a new revision of its current run.
func (c *commit) setRunSpec(w *state.Workspace, sim *program.Simulation) {
	action, changes := c.plan.SimulationAction(sim.Name)
	if !changes {
		return
	}
	if action != planner.Update {
		w.Specs = append(w.Specs, config.NewRunSpec(sim))
	}
	spec := w.Latest(sim.Name)
	c.updateSpec(w, spec, sim)

	wait := &runWait{run: spec.Run, revision: spec.Revision, changedByUs: true, goal: untilLoadReached}
	switch {
	case c.detach:
		wait.goal = untilStarted
	case spec.Ends:
		wait.goal = untilEnded
		spec.Attached = append(spec.Attached, c.attachID)
		c.attached = true
	}
	if !spec.Ends {
		spec.Attached = nil
	}
	c.waits = append(c.waits, wait)
}

// updateSpec makes the next revision of a run spec, from the plan.
func (c *commit) updateSpec(w *state.Workspace, spec *state.RunSpec, sim *program.Simulation) {
	spec.Revision++
	spec.Values = c.plan.ChangedValues(sim.Name, c.plan.Loaded.HasSecrets || c.wasSealed[sim.Name])
	spec.Config, spec.Applied, spec.Ends = c.configDigest, c.simulationDigests[sim.Name], sim.Ends()
	spec.Serial, spec.SearchStep = w.Serial, c.plan.SearchStep
	spec.Grace, spec.Needs = max(sim.Grace, sim.FullGrace), sim.MinFreeItems
	declared := sim.Declared
	declared.Hosts = c.plan.Loaded.Hosts(sim, c.store.Shared())
	spec.Declared, spec.Changes, spec.Faults = spec.Declared.Merge(declared), c.changes(sim.Name), sim.Faults
	spec.Workspace = cmp.Or(c.plan.Backend.Workspace, state.DefaultWorkspace)
	spec.Forecast = forecast.Revise(spec.Forecast, c.plan.RunForecasts[sim.Name])
	spec.Generations = maps.Collect(maps.All(spec.Generations))
	for _, population := range c.plan.ReplacedPopulations(sim.Name) {
		spec.Generations[population]++
	}
}

// changes returns the plan's changes to a simulation, for its report.
func (c *commit) changes(simulation string) (changes []state.Change) {
	address := "simulation." + simulation
	for _, change := range c.plan.Changes {
		if change.Address == address || strings.HasPrefix(change.Address, address+".") {
			changes = append(changes, state.Change{Address: change.Address, Action: string(change.Action)})
		}
	}
	return changes
}

// arm activates a simulation's schedule: it stores the spec that the schedule will run, and updates a run that is in
// progress. It starts no run, and the apply does not wait for the scheduled time.
func (c *commit) arm(stored *state.Records, sim *program.Simulation) (err error) {
	action, changes := c.plan.SimulationAction(sim.Name)
	if !changes {
		return nil
	}
	w := stored.Workspace
	s := w.Schedules[sim.Name]
	// An unchanged schedule keeps its next start time, so that a run that is due is not lost.
	if s.Cron != sim.Schedule.Cron || s.Timezone != sim.Schedule.Timezone {
		if s.Next, err = cron.Next(sim.Schedule.Cron, sim.Schedule.Timezone, time.Now()); err != nil {
			return fmt.Errorf("the schedule of simulation %s: %w", sim.Name, err)
		}
	}
	s.Cron, s.Timezone, s.Announce = sim.Schedule.Cron, sim.Schedule.Timezone, sim.Schedule.Announce
	s.Spec, s.FixedSeed = state.RunSpec{Simulation: sim.Name, CreatedAt: time.Now()}, sim.Seed != nil
	if s.FixedSeed {
		s.Spec.Seed = *sim.Seed
	}
	c.updateSpec(w, &s.Spec, sim)
	s.Spec.Changes, s.Spec.Values, s.Spec.Generations = nil, state.ChangedValues{}, nil
	w.Disarm(sim.Name)
	w.Schedules = maps.Collect(maps.All(w.Schedules))
	w.Schedules[sim.Name] = s

	if spec := w.Latest(sim.Name); spec != nil && action == planner.Update {
		if phase := stored.Phase(spec); !phase.Ended() && phase != state.Draining {
			c.updateSpec(w, spec, sim)
			c.waits = append(c.waits, &runWait{run: spec.Run, revision: spec.Revision, goal: untilStarted, scheduled: true})
		}
	}
	return nil
}

// disarm removes the schedules in the plan's scope that the configuration does not have.
func disarm(p *plan.Plan, w *state.Workspace) {
	names := slices.Concat(w.LostSchedules, slices.Collect(maps.Keys(w.Disarmed)), slices.Collect(maps.Keys(w.Schedules)))
	for _, name := range names {
		_, changes := p.SimulationAction(name)
		if covered := changes || len(p.Desired.Only) == 0; covered && p.Desired.Simulations[name].Schedule == nil {
			w.Disarm(name)
		}
	}
}

// checkSearchConflict rejects an in-place update if either the run or the plan belongs to `simload search`.
func checkSearchConflict(p *plan.Plan, w *state.Workspace) error {
	for _, spec := range status.LatestSpecs(w) {
		action, changes := p.SimulationAction(spec.Simulation)
		if changes && action == planner.Update && (spec.SearchStep != nil || p.SearchStep != nil) {
			return fmt.Errorf("simulation %s cannot be searched and applied at once; end what is running with `simload destroy`",
				spec.Simulation)
		}
	}
	return nil
}

// checkPrometheusPort fails, before anything is changed, if the embedded agent could not listen on the address for
// Prometheus metrics. A cluster's agents are on other machines, and report such a failure themselves.
func (c *commit) checkPrometheusPort(stored *state.Records) error {
	planned := c.plan.Prometheus.Planned
	if planned == "" || c.store.Shared() {
		return nil
	}
	address := cmp.Or(os.Getenv(agent.PrometheusListenEnv), planned)
	for _, a := range stored.Agents {
		// The agent closes its own listener before it opens another, so that port counts as free.
		if a.Prometheus.URL != "" && (portOf(a.Prometheus.Address) == portOf(planned) || address != planned) {
			return nil
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf(`export "prometheus" cannot be served: %w; free the port, or change listen. Nothing was changed`,
			err)
	}
	return listener.Close()
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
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

// putSources stores the plan's sources and returns their digest. It also sends the embedded agent the env() values that
// the sources read, which the agent keeps in memory under that digest.
func (c *commit) putSources(ctx context.Context) (string, error) {
	sources, env := *c.plan.Loaded.Sources, c.plan.Loaded.Environment
	public, err := c.plan.Loaded.Overview()
	if err != nil {
		return "", err
	}
	// If the agent already has other values for the same files, a random ID gives the sources a new digest.
	for _, id := range []string{"", rand.Text()} {
		sources.EnvironmentID = id
		digest, err := c.store.PutSources(ctx, &sources, public)
		if err != nil || c.store.Shared() || env.Selection.Empty() {
			return digest, err
		}
		requestCtx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
		request := store.EnvironmentRequest{Config: digest, Environment: env, Adopt: true}
		differences, err := c.store.CompareEnvironment(requestCtx, request)
		cancel()
		if err != nil || len(differences) == 0 {
			return digest, err
		}
	}
	return "", errors.New("the agent did not accept the values of env(); nothing was changed")
}
