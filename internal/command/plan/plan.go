// Package plan implements `simload plan`. It gathers the planner's input from the configuration and the
// store, adds warnings and forecasts to the planner's diff, and saves plans to files.
package plan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/simload/simload/internal/analysis/forecast"
	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// ErrStale means that a plan no longer describes what applying it would do.
var ErrStale = errors.New("the plan is stale")

// Plan is the planner's diff, together with everything that apply needs to carry it out.
type Plan struct {
	planner.Plan
	Warnings config.Diagnostics
	Backend  state.Backend
	// OldHeartbeatTimeout is a shared store's current heartbeat_timeout if the plan changes it, and otherwise 0.
	OldHeartbeatTimeout time.Duration
	Prometheus          PrometheusAddress
	// OTLPChanges has a line for each change to the `export "otlp"` block. Secrets are masked.
	OTLPChanges []string

	// Loaded is the configuration. It is nil in a plan to destroy.
	Loaded  *config.Loaded
	Desired planner.Desired
	// These are from the workspace record at planning: its random ID, its count of changes, and its halt latch.
	Lineage string
	Serial  int64
	Halted  bool
	// OtherOwner is the location of the configuration that owns the workspace, unless that is this one.
	OtherOwner string
	// Pools names the pools in the plan's scope, changed or not.
	Pools []string
	// CurrentDependencies is the state of the applied dependencies when the plan was made.
	CurrentDependencies map[string]planner.CurrentDependency
	// SearchStep is set in a plan for one load level of `simload search`.
	SearchStep *state.SearchStep
	// RunForecasts are by simulation. A search's plan has none.
	RunForecasts map[string]*state.RunForecast

	recovered recoveredEndpoints
}

// Rediff compares the plan's configuration with the store as it is now.
func (p *Plan) Rediff(ctx context.Context, s *store.Store, stored *state.Records) (planner.Plan, error) {
	current, err := Describe(ctx, s, stored)
	if err != nil {
		return planner.Plan{}, err
	}
	p.recovered.addTo(current, stored)
	// An agent started since the plan was made may now serve the dependencies. That must not make the plan stale.
	for name, d := range current.Dependencies {
		d.Problem = p.CurrentDependencies[name].Problem
		current.Dependencies[name] = d
	}
	return planner.Diff(p.Desired, current, time.Now()), nil
}

// Destroys reports whether this is a plan to destroy.
func (p *Plan) Destroys() bool { return p.Loaded == nil }

// PrometheusAddress is the listen address for Prometheus metrics, as last applied and as planned. "" means none.
type PrometheusAddress struct{ Applied, Planned string }

// Changes reports whether applying starts, moves or closes the listener.
func (e PrometheusAddress) Changes() bool { return e.Applied != e.Planned }

// Scope holds the addresses of the -target and -replace flags.
type Scope struct {
	Only    []string `json:"only,omitempty"`
	Replace []string `json:"replace,omitempty"`
}

// Make compares the working folder's configuration with what is running.
func Make(ctx context.Context, w *workspace.Workspace, inputs []hclspec.Input, scope Scope) (*Plan, error) {
	l, err := w.LoadForPlan(ctx, inputs)
	if err != nil {
		return nil, err
	}
	return MakeFrom(ctx, w, l, scope, true /* withForecast */)
}

// MakeFrom plans a configuration that is already loaded, or a destroy if l is nil.
func MakeFrom(ctx context.Context, w *workspace.Workspace, l *config.Loaded, scope Scope,
	withForecast bool) (*Plan, error) {
	p := &Plan{Loaded: l}
	if l != nil {
		p.Desired, p.Warnings = l.Desired(), l.Warnings
		l.AddEndpoints(p.Desired, w.Backend.Shared())
		p.OTLPChanges = addedOTLP(l.Program.OTLP) // unless the store has one
	}
	p.Desired.Only, p.Desired.Replace = scope.Only, scope.Replace
	var current planner.Current
	var pastRuns map[string]forecast.Input
	stored := state.NewRecords()
	err := w.View(ctx, func(s *store.Store, found *state.Records) (err error) {
		stored = found
		reader := &appliedReader{store: s, publicOnly: l == nil}
		current, err = reader.describe(ctx, stored)
		if err != nil || l == nil {
			return err
		}
		p.recovered = recoverEndpoints(ctx, w, s, stored, current)
		p.recovered.addTo(current, stored)
		if err := reader.checkLedgers(l.Program); err != nil {
			return err
		}
		p.Warnings.Diagnostics = slices.Concat(l.Warnings.Diagnostics, reader.warnings())
		if withForecast {
			pastRuns = readPastRuns(ctx, s, stored, l.Program)
		}
		if p.Desired.EnvChanges, err = envChanges(ctx, s, stored, l.Program); err != nil {
			return err
		}
		return p.compareOTLP(ctx, s, stored.Workspace.OTLP)
	})
	// A configuration may be planned for a workspace that does not exist yet, even a named one.
	isEmpty := w.IsUnused(err) || l != nil && errors.Is(err, workspace.ErrNoStore)
	if err != nil && !isEmpty {
		return nil, err
	}
	p.Backend = w.Backend
	p.Lineage, p.Serial, p.Halted = stored.Workspace.Lineage, stored.Workspace.Serial, stored.Workspace.Halted()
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
		warnings, err := l.CheckOTLPEnvironment()
		if err != nil {
			return nil, err
		}
		p.Warnings.Diagnostics = slices.Concat(p.Warnings.Diagnostics, warnings)
	}
	p.Plan = planner.Diff(p.Desired, current, time.Now())
	p.Pools = p.Desired.SelectedPools(current)
	p.CurrentDependencies = current.Dependencies
	if withForecast {
		p.addForecasts(p.Desired.SelectedSimulations(current), stored, pastRuns)
	}
	return p, p.Desired.Validate(current)
}

// CheckStale returns ErrStale if the workspace record or the list of changes differs from when a plan was made.
func CheckStale(sameSerial bool, planned, now []planner.Change) error {
	switch {
	case !sameSerial:
		return fmt.Errorf("%w: there has been another apply, a destroy or a halt since it was made; plan again", ErrStale)
	case !slices.Equal(planned, now):
		return fmt.Errorf("%w: a run has ended since it was made; plan again", ErrStale)
	}
	return nil
}

// coveredSimulations returns the simulations in the plan's scope, and those that restore the pools in its scope.
func (p *Plan) coveredSimulations(current planner.Current) (simulations []*program.Simulation) {
	for _, name := range p.Desired.SelectedSimulations(current) {
		if sim := p.Loaded.Program.Simulation(name); sim != nil {
			simulations = append(simulations, sim)
		}
	}
	for _, name := range p.Desired.SelectedPools(current) {
		if declared := p.Loaded.Program.Pool(name); declared != nil {
			simulations = append(simulations, declared.CheckSimulation)
		}
	}
	return simulations
}

// A forecast must not slow a plan down. These limit reading earlier runs' figures, and rehearsing.
const (
	readTimeout      = 400 * time.Millisecond
	rehearsalTimeout = 400 * time.Millisecond
)

// readPastRuns finds, for each simulation, an earlier run to base its forecast on. A failure only adds a note.
func readPastRuns(ctx context.Context, s *store.Store, stored *state.Records,
	prog *program.Program) map[string]forecast.Input {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	runs := map[string][]*state.Run{}
	for _, run := range stored.Runs {
		if run.SearchStep == nil {
			runs[run.Simulation] = append(runs[run.Simulation], run)
		}
	}
	pastRuns := map[string]forecast.Input{}
	for _, sim := range prog.Simulations {
		run, skippedNote := forecast.ChoosePastRun(sim, status.NewestFirst(runs[sim.Name]))
		in := forecast.Input{SkippedRunNote: skippedNote}
		if run != nil {
			if totals, err := s.Totals(ctx, run.ID); err == nil {
				in.Past = &forecast.PastRun{Run: run, Metrics: &totals.Metrics}
			} else {
				in.SkippedRunNote = fmt.Sprintf("Run %s is passed over: its figures could not be read (%v).", run.ID, err)
			}
		}
		pastRuns[sim.Name] = in
	}
	return pastRuns
}

// addForecasts computes a forecast for each of the named simulations that the configuration has. Those that share
// queues are computed together.
func (p *Plan) addForecasts(names []string, stored *state.Records, pastRuns map[string]forecast.Input) {
	p.RunForecasts, p.Forecasts = map[string]*state.RunForecast{}, map[string]state.Forecast{}
	inputs := p.forecastInputs(names, stored, pastRuns)
	willRun := func(in forecast.Input) bool {
		_, changes := p.SimulationAction(in.Simulation.Name)
		return changes || in.Running != nil || in.Simulation.Schedule != nil && !in.IsLeftAsItIs
	}
	for _, name := range names {
		in, declared := inputs[name]
		if !declared || p.RunForecasts[name] != nil {
			continue
		}
		// A simulation that has finished, and stays so, is forecast as if it ran again with all of its partners.
		group := []forecast.Input{in}
		for _, partner := range p.Loaded.Program.Partners(in.Simulation) {
			if other := inputs[partner.Name]; willRun(other) || !willRun(in) && !other.IsLeftAsItIs {
				group = append(group, other)
			}
		}
		for i, result := range forecast.ComputeTogether(group) {
			if member := group[i]; willRun(member) == willRun(in) && !member.IsLeftAsItIs {
				p.RunForecasts[member.Simulation.Name], p.Forecasts[member.Simulation.Name] = result, result.Figures
			}
		}
	}
}

// forecastInputs returns the input of every simulation of the configuration, whether or not it is selected.
func (p *Plan) forecastInputs(
	selected []string, stored *state.Records, pastRuns map[string]forecast.Input,
) map[string]forecast.Input {
	now, unusable, inputs := time.Now(), map[string]int{}, map[string]forecast.Input{}
	for name, record := range stored.Pools {
		unusable[name] = record.Counts.Spent + record.Counts.Quarantined
	}
	for _, sim := range p.Loaded.Program.Simulations {
		in := pastRuns[sim.Name]
		in.Simulation, in.IsLeftAsItIs = sim, !slices.Contains(selected, sim.Name)
		in.Start, in.Unusable, in.Getenv = now, unusable, os.LookupEnv
		in.Canceled = func() bool { return time.Since(now) > rehearsalTimeout }
		if s := sim.Schedule; s != nil {
			if next, err := cron.Next(s.Cron, s.Timezone, now); err == nil {
				in.Start = next
			}
		} else if run := p.continuingRun(sim.Name, stored); run != nil {
			in.Running, in.Start = run, run.StartedAt
		}
		inputs[sim.Name] = in
	}
	return inputs
}

// continuingRun returns a simulation's active run if applying the plan keeps it running, and otherwise nil.
func (p *Plan) continuingRun(simulation string, stored *state.Records) *state.Run {
	spec := stored.Workspace.Latest(simulation)
	action, changes := p.SimulationAction(simulation)
	if spec == nil || changes && action != planner.Update || !stored.Phase(spec).Active() {
		return nil
	}
	return stored.Run(spec)
}
