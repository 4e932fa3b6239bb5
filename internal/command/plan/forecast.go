package plan

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/simload/simload/internal/analysis/forecast"
	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// A plan gives up on earlier runs' figures after readTimeout, and on rehearsals after rehearsalTimeout.
const (
	readTimeout      = 400 * time.Millisecond
	rehearsalTimeout = 400 * time.Millisecond
)

// readPastRuns finds the run that each simulation's forecast can learn from. A plan does not fail for want of one.
func readPastRuns(ctx context.Context, s *store.Store, stored *state.Records, prog *program.Program) map[string]forecast.Input {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	runs := map[string][]*state.Run{}
	for _, run := range stored.Runs {
		if run.SearchStep == nil {
			runs[run.Simulation] = append(runs[run.Simulation], run)
		}
	}
	pasts := map[string]forecast.Input{}
	for _, sim := range prog.Simulations {
		run, passedOver := forecast.ChoosePastRun(sim, status.NewestFirst(runs[sim.Name]))
		in := forecast.Input{SkippedRunNote: passedOver}
		if run != nil {
			if totals, err := s.Totals(ctx, run.ID); err == nil {
				in.Past = &forecast.PastRun{Run: run, Tally: &totals.Metrics}
			} else {
				in.SkippedRunNote = fmt.Sprintf("Run %s is passed over: its figures could not be read (%v).", run.ID, err)
			}
		}
		pasts[sim.Name] = in
	}
	return pasts
}

// addForecasts gives one to each of the named simulations that the configuration has.
func (p *Plan) addForecasts(names []string, stored *state.Records, pasts map[string]forecast.Input) {
	p.RunForecasts, p.Forecasts = map[string]*state.RunForecast{}, map[string]state.Forecast{}
	now, unusable := time.Now(), map[string]int{}
	for name, pool := range stored.Pools {
		unusable[name] = pool.Counts.Spent + pool.Counts.Quarantined
	}
	for _, name := range names {
		in := pasts[name]
		if in.Simulation = p.Loaded.Program.Simulation(name); in.Simulation == nil {
			continue
		}
		in.Start, in.Unusable, in.Getenv = now, unusable, os.LookupEnv
		in.Canceled = func() bool { return time.Since(now) > rehearsalTimeout }
		if s := in.Simulation.Schedule; s != nil {
			if next, err := cron.Next(s.Cron, s.Timezone, now); err == nil {
				in.Start = next
			}
		} else if in.Running = p.continuingRun(name, stored); in.Running != nil {
			in.Start = in.Running.StartedAt
		}
		p.RunForecasts[name] = forecast.Compute(in)
		p.Forecasts[name] = p.RunForecasts[name].Figures
	}
}

// continuingRun returns a simulation's run if that goes on after the plan is applied.
func (p *Plan) continuingRun(simulation string, stored *state.Records) *state.Run {
	spec := stored.Workspace.Latest(simulation)
	if action, changes := p.SimulationAction(simulation); spec == nil || changes && action != planner.Update {
		return nil
	}
	if stored.Phase(spec).Active() {
		return stored.Run(spec)
	}
	return nil
}
