package view

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/state"
)

// applied is what is kept of a run's configuration. The sources, which hold its secrets, are not.
type applied struct {
	Applied
	config     string
	thresholds []*program.Threshold
}

// readApplied needs no provider and no key. A run that has ended keeps its view, but for
// curves and graphs, when its files are lost or another version of simload cannot read them.
func readApplied(ctx context.Context, s *store.Store, run *state.Run) (*applied, error) {
	a := &applied{config: run.Config}
	sources, err := s.Sources(ctx, run.Config)
	switch {
	case err == nil:
		err = a.readSources(sources, run)
	case keyring.IsKeyError(err):
		err = a.readOverview(ctx, s, run)
	case errors.Is(err, store.ErrSourcesLost) && run.Phase.Ended():
		err = nil
	default:
		err = fmt.Errorf("reading the configuration of run %s: %w", run.ID, err)
	}
	for _, t := range a.thresholds {
		if run.SearchStep != nil {
			t.Window = run.SearchStep.Judged
		}
	}
	return a, err
}

func (a *applied) readSources(sources *store.Sources, run *state.Run) error {
	cfg, diags := sources.Load()
	if !diags.HasErrors() {
		a.thresholds, diags = compile.Thresholds(cfg, run.Simulation)
	}
	if diags.HasErrors() && run.Phase.Ended() {
		return nil
	} else if diags.HasErrors() {
		// A diagnostic may quote a value, and a page is seen by people who may not see those.
		return fmt.Errorf("this simload cannot read the configuration of run %s; use the version that applied it", run.ID)
	}
	if loads, diags := compile.Workload(cfg, run.Simulation); !diags.HasErrors() {
		a.Loads = loads
	}
	g, err := graph.New(cfg, nil)
	if err != nil {
		return err
	}
	a.Behaviors = g.Behaviors()
	return nil
}

func (a *applied) readOverview(ctx context.Context, s *store.Store, run *state.Run) error {
	o, err := s.Overview(ctx, run.Config)
	if err != nil {
		return fmt.Errorf("reading the configuration of run %s: %w", run.ID, err)
	}
	a.Behaviors = o.Behaviors
	if sim, has := o.Simulations[run.Simulation]; has {
		a.thresholds, a.Loads = sim.CompileThresholds(), sim.Workload()
	}
	return nil
}

func (a *applied) totals(ctx context.Context, s *store.Store, run *state.Run) (*metrics.Totals, error) {
	if !run.Phase.Ended() {
		return s.Totals(ctx, run.ID, verdict.Windows(a.thresholds)...)
	}
	totals, err := s.Totals(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	if sum := totals.Metrics.Total(); sum.Count() < run.Live.Count {
		return nil, fmt.Errorf("the figures of run %s are damaged: they hold %d of its %d attempts; run `simload repair`",
			run.ID, sum.Count(), run.Live.Count)
	}
	return totals, nil
}

// judged returns a copy of a record, with the verdicts so far if it has not ended.
func (a *applied) judged(run *state.Run, totals *metrics.Totals) *state.Run {
	judged := *run
	if !run.Phase.Ended() {
		verdict.Judge(&judged, a.thresholds, totals)
	}
	return &judged
}
