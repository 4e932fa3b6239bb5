// Package try implements `simload try`, which runs one session against the real target and reports every event.
package try

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// maxEvents stops a session that would never end. Without its think times, a looping session is real load.
const maxEvents = 1000

// Options say what to try, and where to report it.
type Options struct {
	Inputs   []hclspec.Input
	Behavior string
	// Simulation supplies the params and the geographic area. "" means the first simulation that runs the behavior.
	Simulation string
	// Puts are values to begin with in queues, each written as NAME=VALUE.
	Puts []string
	// Seed is nil to use the simulation's seed, or else a random one.
	Seed    *int64
	Signals <-chan os.Signal
	Observe func(trace.Event)
	Notice  func(string)
}

// Result is the outcome of the session.
type Result struct {
	Seed   int64
	Result state.Result
	// Reason is set if the session was stopped.
	Reason string
	// Failures are the causes of failure other than the session's own result and the invariants.
	Failures []string
	// Invariants cause failure only if violated, since one session need not satisfy a `sometimes` condition.
	Invariants []state.InvariantResult
}

// Run runs one client through one session, in this process, without think times.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (Result, error) {
	l, err := w.Load(ctx, o.Inputs)
	if err != nil {
		return Result{}, err
	}
	sim, diags := compile.Try(l.Config, l.Schemas, o.Behavior, o.Simulation)
	if diags.HasErrors() {
		return Result{}, config.NewDiagnostics(l.Config, diags...)
	}
	sim.Grace = 0 // a stopped session goes straight to on_stop
	if err := l.RequireEnvironment(sim); err != nil {
		return Result{}, err
	}
	values, err := parsePuts(o.Puts, sim)
	if err != nil {
		return Result{}, err
	}
	spec := config.NewRunSpec(sim)
	if o.Seed != nil {
		spec.Seed = *o.Seed
	}
	x := &execution{
		options: o, loaded: l, id: spec.Run, values: values,
		done: make(chan struct{}), tooLong: make(chan struct{}),
	}
	runnerOptions := runner.Options{OnSample: x.addSample, Observe: x.observe, SkipThinking: true}
	if x.runner, err = inprocess.NewRunner(ctx, w, o.Signals, runnerOptions); err != nil {
		return Result{}, err
	}
	x.leaser = x.runner.NewLeaser(0)
	result, err := x.run(ctx, spec.Seed, sim)
	x.runner.Close()
	err = errors.Join(err, x.leaser.Release(ctx))

	result.Invariants = x.totals.InvariantResults(sim.Declared.Invariants)
	if result.Result == state.ResultPassed {
		x.judge(&result, sim, x.totals.Summarize(0, sim.Declared))
	}
	return result, err
}

// execution is a try in progress.
type execution struct {
	options Options
	loaded  *config.Loaded
	runner  *inprocess.Runner
	leaser  *inprocess.Leaser
	id      string
	// values are those that each queue begins with.
	values        map[string][]value.Value
	done, tooLong chan struct{}

	// Only the runner's goroutine may use these until the runner is closed.
	totals    metrics.Set
	incidents acceptance.IncidentRecorder
	events    int
	// starvedOf names the queues that the session was ended for, since nothing could fill them.
	starvedOf []string
}

// judge fails the result of a session that was not stopped, if anything went wrong in it.
func (x *execution) judge(result *Result, sim *program.Simulation, summary metrics.Summary) {
	completed := summary.Sessions.Completed > 0
	for _, incident := range x.incidents.Take() {
		if completed || incident.Block != "" {
			result.Failures = append(result.Failures, incident.String())
		}
	}
	if len(x.starvedOf) > 0 {
		result.Failures = append(result.Failures, fmt.Sprintf("The session waited for %s, and a try has no other client to "+
			"put a value. Give it one with -put %s=VALUE.", trace.NameQueues(x.starvedOf), x.starvedOf[0]))
	} else if completed {
		for _, problem := range acceptance.QueueProblems(sim, &x.totals) {
			result.Failures = append(result.Failures, problem.Message)
		}
	}
	if completed && summary.Count == 0 {
		result.Failures = append(result.Failures, "The session sent nothing, so it says nothing of the target.")
	}
	violated := slices.ContainsFunc(result.Invariants, func(r state.InvariantResult) bool { return r.Violated > 0 })
	if !completed || violated || len(result.Failures) > 0 {
		result.Result = state.ResultFailed
	}
}

func (x *execution) addSample(s metrics.Sample) {
	x.totals.Merge(s.Metrics)
	reports := []state.QueueWaits{s.QueueWaits}
	if population, queues := state.Starved(reports, state.FillableQueues(reports)); population != "" {
		x.starvedOf = queues
		x.runner.Drain(x.id)
	}
	if s.Stage == state.StageDone {
		close(x.done)
	}
}

func (x *execution) observe(e trace.Event) {
	x.events++
	if x.events == maxEvents {
		close(x.tooLong)
	}
	// Under load a client that cannot start is replaced. Here its failure is the result.
	if e.Kind == trace.FailedToStart && e.Source == "" {
		x.runner.Drain(x.id)
	}
	x.incidents.Observe(e)
	x.options.Observe(e)
}

// run prepares and starts the session, and serves its pool requests until it has ended.
func (x *execution) run(ctx context.Context, seed int64, sim *program.Simulation) (Result, error) {
	result, rev := Result{Seed: seed, Result: state.ResultPassed}, engine.Revision{Number: 1, Simulation: sim}
	prepared := make(chan error, 1)
	preparation := runner.PrepareOptions{Run: x.id, Seed: seed, Binaries: x.loaded.Binaries}
	go func() { prepared <- x.runner.Prepare(preparation, &rev) }()
	stop := func(reason string) {
		result.Result, result.Reason = state.ResultStopped, reason
		x.runner.Drain(x.id)
	}
	for tooLong, stopping := x.tooLong, x.runner.Stopping.Done(); ; {
		select {
		case <-x.runner.PoolRequestsReady():
			replies, err := x.leaser.GrantItems(ctx, x.loaded.Program, x.runner.PoolRequests(), x.options.Notice)
			if err != nil {
				return result, err
			}
			x.runner.ApplyPoolReplies(replies)
		case err := <-prepared:
			if result.Reason != "" {
				return result, nil
			} else if err != nil {
				return result, err
			}
			x.runner.Do(x.preloadQueues)
			x.runner.Start(x.id, rev)
		case <-tooLong:
			tooLong = nil
			stop(fmt.Sprintf("the session had not ended after %d steps and actions", maxEvents))
		case <-stopping:
			stopping = nil
			stop(context.Cause(x.runner.Stopping).Error())
		case <-x.done:
			if x.runner.WasHalted() {
				stop(inprocess.ErrHalted.Error()) // the halt may have ended the run before this loop saw Stopping
			}
			return result, nil
		}
	}
}
