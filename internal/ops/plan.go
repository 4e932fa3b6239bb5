package ops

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
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// errStale means that a plan no longer describes what applying it would do.
var errStale = errors.New("the plan is stale")

// Plan is a difference, with what it was made from and against.
type Plan struct {
	planner.Plan
	Warnings Diagnostics
	Backend  state.Backend
	// FormerHeartbeat is set if applying changes a shared store's heartbeat_timeout.
	FormerHeartbeat time.Duration
	Export          Export

	// loaded is nil in a plan to destroy.
	loaded  *loaded
	desired planner.Desired
	lineage string
	serial  int64
	halted  bool
	// otherOwner is where the workspace's configuration is, unless it is this one.
	otherOwner string
	// pools are those that the plan covers, changed or not.
	pools []string
	// served are the dependencies as the plan found them.
	served map[string]planner.CurrentDependency
	// trial is set in a plan that a search made.
	trial *state.SearchStep
	// outlooks are by simulation. A search makes none.
	outlooks map[string]*state.RunForecast
}

// Scope narrows or forces a plan, by addresses.
type Scope struct {
	Only    []string `json:"only,omitempty"`
	Replace []string `json:"replace,omitempty"`
}

// Plan compares the configuration with what is running.
func (w *Workspace) Plan(ctx context.Context, inputs []hclspec.Input, scope Scope) (*Plan, error) {
	l, err := w.loadToPlan(ctx, inputs)
	if err != nil {
		return nil, err
	}
	return w.plan(ctx, l, scope, true)
}

// PlanDestroy plans the end of all load, or only of some, and needs no configuration.
// The inputs serve only to find the store.
func (w *Workspace) PlanDestroy(ctx context.Context, inputs []hclspec.Input, only []string) (*Plan, error) {
	w.inputs = inputs
	return w.plan(ctx, nil, Scope{Only: only}, false)
}

// Destroys reports whether this is a plan to destroy.
func (p *Plan) Destroys() bool { return p.loaded == nil }

// desired describes the loaded configuration to the planner.
func (l *loaded) desired() planner.Desired {
	desired := planner.NewDesired(l.program, l.targets)
	for providerType, binary := range l.binaries {
		if binary.Path != "" {
			desired.AddBinary(l.program, providerType, binary.Checksum, !binary.NoTLS)
		}
	}
	return desired
}

func (w *Workspace) plan(ctx context.Context, l *loaded, scope Scope, withForecast bool) (*Plan, error) {
	p := &Plan{loaded: l}
	if l != nil {
		p.desired, p.Warnings = l.desired(), l.warnings
	}
	p.desired.Only, p.desired.Replace = scope.Only, scope.Replace
	var current planner.Current
	var pasts map[string]forecast.Input
	stored := state.NewRecords()
	err := w.visit(ctx, func(s *store.Store, found *state.Records) (err error) {
		stored = found
		reader := &appliedReader{store: s, destroys: l == nil}
		current, err = describe(ctx, reader, stored)
		if err != nil || l == nil {
			return err
		}
		if err := reader.checkLedgers(l.program); err != nil {
			return err
		}
		p.Warnings.Diagnostics = slices.Concat(l.warnings.Diagnostics, reader.warnings())
		if withForecast {
			pasts = readPasts(ctx, s, stored, l.program)
		}
		p.desired.EnvChanges, err = envChanges(ctx, s, stored, l.program)
		return err
	})
	// A mistyped workspace must not pass for one that has nothing to destroy.
	if mistyped := l == nil && w.choice.Workspace != ""; err != nil && (mistyped || !errors.Is(err, errNoStore)) {
		return nil, err
	}
	p.Backend, p.lineage, p.serial, p.halted = w.backend, stored.Workspace.Lineage, stored.Workspace.Serial, stored.Workspace.Halted()
	if l != nil {
		if err := w.review(ctx, p, stored); err != nil {
			return nil, err
		}
	}
	// In a cluster, env() reads each agent's own environment.
	if l != nil && !w.backend.Shared() {
		if err := l.requireEnvironment(p.covered(current)...); err != nil {
			return nil, err
		}
	}
	p.Plan, p.pools = planner.Diff(p.desired, current, time.Now()), p.desired.SelectedPools(current)
	if p.served = current.Dependencies; withForecast {
		p.forecast(p.desired.SelectedSimulations(current), stored, pasts)
	}
	return p, p.desired.Validate(current)
}

// review holds a configuration against the store that it is for: its owner, its agents and its heartbeat.
func (w *Workspace) review(ctx context.Context, p *Plan, stored *state.Records) (err error) {
	if err := w.checkDamage(); err != nil {
		return err
	}
	if err := w.checkMove(ctx, p.lineage); err != nil {
		return err
	}
	if err := w.checkLedgersKept(p); err != nil {
		return err
	}
	p.Export = Export{stored.Workspace.Prometheus, p.loaded.config.Prometheus()}
	agents := []*state.Agent{{Cores: runtime.GOMAXPROCS(0), Descriptors: agent.Descriptors()}}
	if w.backend.Shared() {
		agents = slices.Collect(maps.Values(stored.Agents))
		if former := stored.Workspace.Timeout(true); p.serial > 0 && former != cmp.Or(w.backend.HeartbeatTimeout, state.SharedTimeout) {
			p.FormerHeartbeat = former
		}
	}
	p.Warnings.Diagnostics = slices.Concat(p.Warnings.Diagnostics, fleetWarnings(p.loaded.program, agents, w.backend))
	p.otherOwner, err = w.otherOwner(ctx, p.loaded, stored.Workspace.Owner)
	return err
}

// describe tells the planner what was applied, and how it is doing.
func describe(ctx context.Context, r *appliedReader, state *state.Records) (current planner.Current, err error) {
	current = planner.Current{Simulations: map[string]planner.CurrentRun{}, Halted: state.Workspace.Halted()}
	for _, order := range latestOrders(state.Workspace) {
		run := state.Run(order)
		running := planner.CurrentRun{Phase: string(state.Phase(order)), StartedAt: run.StartedAt, Active: map[string]int{}}
		for name, level := range run.Populations {
			running.Active[name] = level.Active
		}
		if running.Applied, err = r.simulation(ctx, order.Applied, !run.Phase.Ended()); err != nil {
			return current, fmt.Errorf("simulation %s: %w", order.Simulation, err)
		}
		current.Simulations[order.Simulation] = running
	}
	current.LostSchedules, current.Dependencies = state.Workspace.LostSchedules, servedDependencies(state)
	if current.Armed, err = describeArmed(ctx, r, state.Workspace); err != nil {
		return current, err
	}
	current.Pools, err = keptPools(ctx, r, state)
	return current, err
}

// latestOrders returns the newest order of each simulation, oldest first.
func latestOrders(w *state.Workspace) (orders []*state.RunSpec) {
	for i := range w.Specs {
		if o := &w.Specs[i]; o == w.Latest(o.Simulation) {
			orders = append(orders, o)
		}
	}
	return orders
}
