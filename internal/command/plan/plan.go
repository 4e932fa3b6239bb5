package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/analysis/forecast"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// errStale means that a plan no longer describes what applying it would do.
var ErrStale = errors.New("the plan is stale")

// Plan is a difference, with what it was made from and against.
type Plan struct {
	planner.Plan
	Warnings config.Diagnostics
	Backend  state.Backend
	// FormerHeartbeat is set if applying changes a shared store's heartbeat_timeout.
	FormerHeartbeat time.Duration
	Export          Export

	// loaded is nil in a plan to destroy.
	Loaded  *config.Loaded
	Desired planner.Desired
	Lineage string
	Serial  int64
	Halted  bool
	// otherOwner is where the workspace's configuration is, unless it is this one.
	OtherOwner string
	// pools are those that the plan covers, changed or not.
	Pools []string
	// served are the dependencies as the plan found them.
	FoundDependencies map[string]planner.CurrentDependency
	// trial is set in a plan that a search made.
	SearchStep *state.SearchStep
	// outlooks are by simulation. A search makes none.
	RunForecasts map[string]*state.RunForecast
}

// Scope narrows or forces a plan, by addresses.
type Scope struct {
	Only    []string `json:"only,omitempty"`
	Replace []string `json:"replace,omitempty"`
}

// Plan compares the configuration with what is running.
func Make(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, scope Scope) (*Plan, error) {
	l, err := w.LoadForPlan(ctx, inputs)
	if err != nil {
		return nil, err
	}
	return MakeFrom(ctx, w, l, scope, true)
}

// MakeDestroy plans the end of all load, or only of some, and needs no configuration.
// The inputs serve only to find the store.
func MakeDestroy(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, only []string) (*Plan, error) {
	w.Inputs = inputs
	return MakeFrom(ctx, w, nil, Scope{Only: only}, false)
}

// Destroys reports whether this is a plan to destroy.
func (p *Plan) Destroys() bool { return p.Loaded == nil }

func MakeFrom(ctx context.Context, w *workspace.Workspace, l *config.Loaded, scope Scope, withForecast bool) (*Plan, error) {
	p := &Plan{Loaded: l}
	if l != nil {
		p.Desired, p.Warnings = l.Desired(), l.Warnings
	}
	p.Desired.Only, p.Desired.Replace = scope.Only, scope.Replace
	var current planner.Current
	var pasts map[string]forecast.Input
	stored := state.NewRecords()
	err := w.View(ctx, func(s *store.Store, found *state.Records) (err error) {
		stored = found
		reader := &AppliedReader{Store: s, destroys: l == nil}
		current, err = Describe(ctx, reader, stored)
		if err != nil || l == nil {
			return err
		}
		if err := reader.checkLedgers(l.Program); err != nil {
			return err
		}
		p.Warnings.Diagnostics = slices.Concat(l.Warnings.Diagnostics, reader.warnings())
		if withForecast {
			pasts = readPastRuns(ctx, s, stored, l.Program)
		}
		p.Desired.EnvChanges, err = envChanges(ctx, s, stored, l.Program)
		return err
	})
	// A mistyped workspace must not pass for one that has nothing to destroy.
	if mistyped := l == nil && w.Override.Workspace != ""; err != nil && (mistyped || !errors.Is(err, workspace.ErrNoStore)) {
		return nil, err
	}
	p.Backend, p.Lineage, p.Serial, p.Halted = w.Backend, stored.Workspace.Lineage, stored.Workspace.Serial, stored.Workspace.Halted()
	if l != nil {
		if err := checkAgainstStore(ctx, w, p, stored); err != nil {
			return nil, err
		}
	}
	// In a cluster, env() reads each agent's own environment.
	if l != nil && !w.Backend.Shared() {
		if err := l.RequireEnvironment(p.coveredSimulations(current)...); err != nil {
			return nil, err
		}
	}
	p.Plan, p.Pools = planner.Diff(p.Desired, current, time.Now()), p.Desired.SelectedPools(current)
	if p.FoundDependencies = current.Dependencies; withForecast {
		p.addForecasts(p.Desired.SelectedSimulations(current), stored, pasts)
	}
	return p, p.Desired.Validate(current)
}

// checkAgainstStore holds a configuration against the store that it is for: its owner, its agents and its heartbeat.
func checkAgainstStore(ctx context.Context, w *workspace.Workspace, p *Plan, stored *state.Records) (err error) {
	if err := w.CheckDamage(); err != nil {
		return err
	}
	if err := w.CheckBackendChange(ctx, p.Lineage); err != nil {
		return err
	}
	if err := w.CheckLedgersIntact(p.Loaded.Program.Pools, p.Lineage, p.Serial); err != nil {
		return err
	}
	p.Export = Export{stored.Workspace.Prometheus, p.Loaded.Config.Prometheus()}
	agents := []*state.Agent{{Cores: runtime.GOMAXPROCS(0), Descriptors: agent.Descriptors()}}
	if w.Backend.Shared() {
		agents = slices.Collect(maps.Values(stored.Agents))
		if former := stored.Workspace.Timeout(true); p.Serial > 0 && former != cmp.Or(w.Backend.HeartbeatTimeout, state.SharedTimeout) {
			p.FormerHeartbeat = former
		}
	}
	p.Warnings.Diagnostics = slices.Concat(p.Warnings.Diagnostics, fleetWarnings(p.Loaded.Program, agents, w.Backend))
	p.OtherOwner, err = findOtherOwner(ctx, w, p.Loaded, stored.Workspace.Owner)
	return err
}

// describe tells the planner what was applied, and how it is doing.
func Describe(ctx context.Context, r *AppliedReader, stored *state.Records) (current planner.Current, err error) {
	current = planner.Current{Simulations: map[string]planner.CurrentRun{}, Halted: stored.Workspace.Halted()}
	for _, spec := range status.LatestSpecs(stored.Workspace) {
		run := stored.Run(spec)
		running := planner.CurrentRun{Phase: string(stored.Phase(spec)), StartedAt: run.StartedAt, Active: map[string]int{}}
		for name, level := range run.Populations {
			running.Active[name] = level.Active
		}
		if running.Applied, err = r.simulation(ctx, spec.Applied, !run.Phase.Ended()); err != nil {
			return current, fmt.Errorf("simulation %s: %w", spec.Simulation, err)
		}
		current.Simulations[spec.Simulation] = running
	}
	current.LostSchedules, current.Dependencies = stored.Workspace.LostSchedules, describeDependencies(stored)
	if current.Armed, err = describeSchedules(ctx, r, stored.Workspace); err != nil {
		return current, err
	}
	current.Pools, err = describePools(ctx, r, stored)
	return current, err
}

// Export is the address of the export block, as last applied and as planned. "" is none.
type Export struct{ Former, Planned string }

// Changes reports whether applying starts, moves or ends the export.
func (e Export) Changes() bool { return e.Former != e.Planned }

// describeSchedules tells the planner what each schedule would run.
func describeSchedules(ctx context.Context, r *AppliedReader, w *state.Workspace) (map[string]planner.Simulation, error) {
	armed := map[string]planner.Simulation{}
	for name, schedule := range w.Schedules {
		var err error
		if armed[name], err = r.simulation(ctx, schedule.Spec.Applied, true); err != nil {
			return nil, fmt.Errorf("simulation %s: %w", name, err)
		}
	}
	return armed, nil
}

// describePools describes the applied pools to the planner.
func describePools(ctx context.Context, r *AppliedReader, stored *state.Records) (map[string]planner.CurrentPool, error) {
	kept := map[string]planner.CurrentPool{}
	for name, spec := range stored.Workspace.Pools {
		record := stored.Pool(name)
		n := record.Counts
		k := planner.CurrentPool{
			Closed: spec.Closed(), Busy: record.Busy,
			Free: n.Free, Leased: n.Leased, Dirty: n.Dirty, Restoring: n.Restoring, Quarantined: n.Quarantined, Spent: n.Spent,
		}
		var err error
		if k.Applied, err = r.Pool(ctx, name, spec.Applied, !spec.Closed()); err != nil {
			return nil, fmt.Errorf("pool %s: %w", name, err)
		}
		kept[name] = k
	}
	return kept, nil
}

// describeDependencies describes the applied dependencies to the planner.
func describeDependencies(stored *state.Records) map[string]planner.CurrentDependency {
	all := map[string]planner.CurrentDependency{}
	for _, d := range status.Dependencies(stored) {
		spec := stored.Workspace.Dependencies[d.Name]
		all[d.Name] = planner.CurrentDependency{
			Applied: planner.Dependency{Listen: spec.Listen, Upstream: spec.Upstream, Digest: spec.Digest}, Problem: d.Problem,
		}
	}
	return all
}
