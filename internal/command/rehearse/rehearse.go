// Package rehearse implements `simload rehearse`, which runs a simulation against its mocks on virtual time.
package rehearse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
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
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/state"
)

// TraceFormat is the format of -trace: one line of JSON for each event.
var TraceFormat = outfile.Format{
	Flag: "trace", Description: "a rehearsal's trace",
	Signature: `\{"at_s":[^,]+,"population":".*","client_id":-?\d+,"event":"`,
}

// Options say what to rehearse.
type Options struct {
	Inputs []hclspec.Input
	// Simulation may be "" if there is only one, or if all share queues.
	Simulation string
	// Seed is nil to use the simulation's seed, or else a random one.
	Seed *int64
	// Seeds is how many consecutive seeds to try, starting at Seed. 0 rehearses Seed alone.
	Seeds int
	// For is how long to run, in virtual time. Vary adds failures and delays. Lean lists branches to take more often.
	For  time.Duration
	Vary bool
	Lean []string
	// Traces are where to write what every client did.
	Traces []outfile.Output
	Notice func(string)
}

// Result is the rehearsal of one seed. With Options.Seeds, that is the first seed that failed, or else the first.
type Result struct {
	rehearsal.Result
	Options rehearsal.Options
	// Inputs are those that were given, with the values of sensitive variables masked.
	Inputs []hclspec.Input
	// Explored sums up all the seeds that were tried. It is nil for a single seed.
	Explored *rehearsal.Exploration
	// Failure is nil if nothing failed. For a single seed, it is set only if a client caused the failure.
	Failure    *rehearsal.Failure
	LastEvents []trace.Event
	// SkippedChecks are the checks and conditions that the rehearsal of this seed could not judge.
	SkippedChecks []rehearsal.SkippedCheck
}

// OverallResult is the result over all the seeds that were tried, and over the partners. Run.Result is that of one run.
func (r *Result) OverallResult() state.Result {
	if r.Explored != nil && r.Failure == nil {
		return state.ResultPassed
	}
	return r.WorstRun().Run.Result
}

// WorstRun returns the first run that was stopped, or else the first that failed, or else the rehearsed simulation's.
func (r *Result) WorstRun() rehearsal.RunResult {
	for _, result := range []state.Result{state.ResultStopped, state.ResultFailed} {
		for _, run := range r.Runs() {
			if run.Run.Result == result {
				return run
			}
		}
	}
	return r.RunResult
}

// Run rehearses a simulation, without target or store. If a mock fails, it returns a Result together with the error.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (*Result, error) {
	l, err := w.Load(ctx, o.Inputs)
	if err != nil {
		return nil, err
	}
	sim, err := chooseSimulation(l.Program, o.Simulation)
	if err != nil {
		return nil, err
	}
	partners := l.Program.Partners(sim)
	for _, played := range append([]*program.Simulation{sim}, partners...) {
		if diags := played.MissingMocks(); diags.HasErrors() {
			return nil, config.NewDiagnostics(l.Config, diags...)
		}
	}
	gctune.Tune()
	r := &Result{Inputs: l.Config.MaskInputs(o.Inputs)}
	if r.Options, err = o.resolve(ctx, sim, partners); err != nil {
		return nil, err
	}
	if err := r.run(ctx, sim, o); err != nil {
		return nil, err
	}
	if at, ok := errors.AsType[*expr.Error](r.Err); ok {
		return r, config.NewDiagnostics(l.Config, &hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "Mock failed", Subject: &at.Range,
			Detail: "The mock could not be evaluated: " + at.Message + ".",
		})
	}
	r.SkippedChecks = rehearsal.SkippedChecks(sim, r.Options)
	r.LastEvents = rehearsal.LastEvents(sim, r.Options, r.Failure)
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
	case len(p.Simulations) > 1+len(p.Partners(p.Simulations[0])):
		return nil, fmt.Errorf("name the simulation to rehearse, which is one of %s",
			strings.Join(config.SimulationNames(p), ", "))
	}
	return p.Simulations[0], nil
}

// branchName matches an entry of a list with commas. A comma within quotes is part of the name of a module's instance.
var branchName = regexp.MustCompile(`("(\\.|[^"\\])*"|[^,])+`)

// resolve turns the command's options into those of package rehearsal.
func (o Options) resolve(
	ctx context.Context, sim *program.Simulation, partners []*program.Simulation,
) (rehearsal.Options, error) {
	resolved := rehearsal.Options{
		Seed: config.NewRunSpec(sim).Seed, Partners: partners, For: o.For, Getenv: os.LookupEnv,
		Cancelled: func() bool { return ctx.Err() != nil },
	}
	resolved.Vary = o.Vary
	if o.Seed != nil {
		resolved.Seed = *o.Seed
	}
	for _, name := range branchName.FindAllString(strings.Join(o.Lean, ","), -1) {
		branch, err := rehearsal.ParseEdge(sim, name, partners...)
		if err != nil {
			return resolved, err
		}
		resolved.FavoredEdges = append(resolved.FavoredEdges, branch)
	}
	o.announce(sim, partners)
	return resolved, nil
}

// announce says what is played beside the simulation, and for how long.
func (o Options) announce(sim *program.Simulation, partners []*program.Simulation) {
	length := fmt.Sprintf("%.0f minutes", rehearsal.DefaultLength.Minutes())
	if len(partners) > 0 {
		var addresses []string
		for _, partner := range partners {
			addresses = append(addresses, "simulation."+partner.Name)
		}
		o.Notice(fmt.Sprintf("simulation.%s shares queues with %s, so they are rehearsed together.",
			sim.Name, strings.Join(addresses, ", ")))
		length += ", or until the others end"
	}
	for _, played := range append([]*program.Simulation{sim}, partners...) {
		if o.For == 0 && rehearsal.Endless(played) {
			o.Notice(fmt.Sprintf("simulation.%s has no end, so it is rehearsed for %s; -for sets another length.",
				played.Name, length))
		}
	}
}

func (r *Result) run(ctx context.Context, sim *program.Simulation, o Options) error {
	if o.Seeds > 0 {
		r.Explored = rehearsal.Explore(sim, r.Options, o.Seeds, parallelFor)
		r.Options, r.Result, r.Failure = r.Explored.Options, r.Explored.Result, r.Explored.Failure
	}
	err := outfile.WriteAll(o.Traces, func(out io.Writer, _ outfile.Format) error { return r.trace(ctx, sim, out) })
	if err == nil && r.Run == nil {
		r.Result = rehearsal.Run(sim, r.Options)
	}
	if r.Explored == nil {
		r.Failure = r.ClientFailure
	}
	return errors.Join(ctx.Err(), err)
}

// trace runs the chosen seed, and writes each of its events to out.
func (r *Result) trace(ctx context.Context, sim *program.Simulation, out io.Writer) (err error) {
	o, encoder := r.Options, json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	o.Cancelled = func() bool { return err != nil || ctx.Err() != nil }
	o.Observe = func(e trace.Event) {
		if err == nil {
			err = encoder.Encode(rehearsal.NewTraceLine(e))
		}
	}
	r.Result = rehearsal.Run(sim, o)
	return errors.Join(err, ctx.Err())
}

// parallelFor calls do for 0 to n-1, on all cores.
func parallelFor(n int, do func(i int)) {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		g.Go(func() error { do(i); return nil })
	}
	_ = g.Wait() // none returns an error
}
