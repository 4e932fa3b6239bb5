package rehearse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/analysis/rehearsal"
	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/outfile"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
)

// Options say what to rehearse.
type Options struct {
	Inputs []hclspec.Input
	// Simulation may be "" if there is only one.
	Simulation string
	// Seed is nil to take the simulation's, or draw one. Seeds is how many to try from it on, or 0 for just that one.
	Seed  *int64
	Seeds int
	For   time.Duration
	Vary  bool
	Lean  []string
	// Traces are where to write what every client did.
	Traces []outfile.Output
	Notice func(string)
}

// Result is how one seed went: the only one, or of many the first that failed, or else the first.
type Result struct {
	rehearsal.Result
	Options rehearsal.Options
	// Inputs are those that were given, with the values of sensitive variables masked.
	Inputs []hclspec.Input
	// Explored is nil for a single seed.
	Explored *rehearsal.Exploration
	// Failure is nil if nothing failed, and for a single seed if no client is to blame.
	Failure   *rehearsal.Failure
	LastSteps []engine.Event
	// NotJudged are the checks that this seed left out.
	NotJudged []rehearsal.Unjudged
}

// Run runs a simulation against its mocks, on virtual time. It touches neither a target nor the store.
// If a mock fails, it returns the rehearsal beside the error.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (*Result, error) {
	l, err := w.Load(ctx, o.Inputs, false)
	if err != nil {
		return nil, err
	}
	sim, err := chooseSimulation(l.Program, o.Simulation)
	if err != nil {
		return nil, err
	}
	if diags := sim.MissingMocks(); diags.HasErrors() {
		return nil, &config.Diagnostics{Diagnostics: diags, Files: l.Config.Files()}
	}
	gctune.Tune()
	r := &Result{Inputs: l.Config.MaskInputs(o.Inputs)}
	if r.Options, err = o.resolve(ctx, sim); err != nil {
		return nil, err
	}
	if err := r.run(ctx, sim, o); err != nil {
		return nil, err
	}
	if at, ok := errors.AsType[*expr.Error](r.Err); ok {
		problem := &hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Mock failed", Subject: &at.Range, Detail: "The mock could not be evaluated: " + at.Message + "."}
		return r, &config.Diagnostics{Diagnostics: hcl.Diagnostics{problem}, Files: l.Config.Files()}
	}
	r.NotJudged = rehearsal.NotJudged(sim, r.Options)
	r.LastSteps = rehearsal.LastSteps(sim, r.Options, r.Failure)
	return r, ctx.Err()
}

func chooseSimulation(p *program.Program, name string) (*program.Simulation, error) {
	switch sim := p.Simulation(name); {
	case sim != nil:
		return sim, nil
	case len(p.Simulations) == 0:
		return nil, errors.New("there is no simulation to rehearse")
	case name != "":
		return nil, config.UnknownSimulation(p, name)
	case len(p.Simulations) > 1:
		return nil, fmt.Errorf("name the simulation to rehearse, which is one of %s", strings.Join(config.SimulationNames(p), ", "))
	}
	return p.Simulations[0], nil
}

func (o Options) resolve(ctx context.Context, sim *program.Simulation) (rehearsal.Options, error) {
	settled := rehearsal.Options{Seed: config.NewRunSpec(sim).Seed, For: o.For, Getenv: os.LookupEnv, Abandon: func() bool { return ctx.Err() != nil }}
	if settled.Vary = o.Vary; o.Seed != nil {
		settled.Seed = *o.Seed
	}
	for _, name := range o.Lean {
		branch, err := rehearsal.ParseWay(sim, name)
		if err != nil {
			return settled, err
		}
		settled.Lean = append(settled.Lean, branch)
	}
	if o.For == 0 && rehearsal.Endless(sim) {
		o.Notice(fmt.Sprintf("simulation.%s has no end, so it is rehearsed for %.0f minutes; -for sets another length.", sim.Name, rehearsal.DefaultLength.Minutes()))
	}
	return settled, nil
}

func (r *Result) run(ctx context.Context, sim *program.Simulation, o Options) error {
	if o.Seeds > 0 {
		r.Explored = rehearsal.Explore(sim, r.Options, o.Seeds, parallelFor)
		r.Options, r.Result, r.Failure = r.Explored.Options, r.Explored.Result, r.Explored.Failure
	}
	err := outfile.WriteAll(o.Traces, func(out io.Writer, _ outfile.FileFormat) error { return r.trace(ctx, sim, out) })
	if err == nil && r.Run == nil {
		r.Result = rehearsal.Run(sim, r.Options)
	}
	if r.Explored == nil {
		r.Failure = r.Blamed
	}
	return errors.Join(ctx.Err(), err)
}

func (r *Result) trace(ctx context.Context, sim *program.Simulation, out io.Writer) (err error) {
	o, encoder := r.Options, json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	o.Abandon = func() bool { return err != nil || ctx.Err() != nil }
	o.Observe = func(e engine.Event) {
		if err == nil {
			err = encoder.Encode(rehearsal.NewLine(e))
		}
	}
	r.Result = rehearsal.Run(sim, o)
	return errors.Join(err, ctx.Err())
}

func parallelFor(n int, do func(i int)) {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		g.Go(func() error { do(i); return nil })
	}
	_ = g.Wait() // none returns an error
}
