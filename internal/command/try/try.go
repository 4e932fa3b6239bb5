package try

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/simload/simload/internal/analysis/acceptance"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/inprocess"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/state"
)

// maxEvents ends a session that would go on for ever: without its think times, a
// loop is load.
const maxEvents = 1000

// Options say what to try, and where to tell of it.
type Options struct {
	Inputs   []hclspec.Input
	Behavior string
	// Simulation lends its params and area; "" is the first that runs the behavior.
	Simulation string
	// Seed is nil to take the simulation's, or draw one.
	Seed    *int64
	Signals <-chan os.Signal
	Observe func(engine.Event)
	Notice  func(string)
}

// Result is how one session went.
type Result struct {
	Seed   int64
	Result state.Result
	// Reason is set for a trial that was stopped.
	Reason string
	// Failures are what failed it, other than its session and its invariants.
	Failures []string
	// Invariants fail it only by a violation, since one session need not make a sometimes true.
	Invariants []state.InvariantResult
}

// Run runs one client through one session, in this process, without thinking.
func Run(ctx context.Context, w *workspace.Workspace, o Options) (Result, error) {
	l, err := w.Load(ctx, o.Inputs, false)
	if err != nil {
		return Result{}, err
	}
	sim, err := compileTry(l, o)
	if err != nil {
		return Result{}, err
	}
	if err := l.RequireEnvironment(sim); err != nil {
		return Result{}, err
	}
	spec := config.NewRunSpec(sim)
	if o.Seed != nil {
		spec.Seed = *o.Seed
	}
	t := &execution{options: o, binaries: l.Binaries, done: make(chan struct{}), tooLong: make(chan struct{})}
	t.lender = &inprocess.Leaser{Workspace: w, Program: l.Program, Notice: o.Notice, Unleased: map[string]int{}}
	if t.runner, err = inprocess.NewRunner(ctx, w, o.Signals, runner.Options{OnSample: t.add, Observe: t.observe, SkipThinking: true}); err != nil {
		return Result{}, err
	}
	result, err := t.run(ctx, spec, sim)
	t.runner.Close()
	err = errors.Join(err, t.lender.Release(ctx, t.runner))

	sum := t.totals.Summarize(0, sim.Declared)
	result.Invariants = t.totals.InvariantResults(sim.Declared.Invariants)
	violated := slices.ContainsFunc(result.Invariants, func(f state.InvariantResult) bool { return f.Violated > 0 })
	if result.Result != state.ResultPassed {
		return result, err
	}
	completed := sum.Sessions.Completed > 0
	for _, incident := range t.incidents.Take() {
		if completed || incident.Block != "" {
			result.Failures = append(result.Failures, incident.String())
		}
	}
	if completed && sum.Count == 0 {
		result.Failures = append(result.Failures, "The session sent nothing, so it says nothing of the target.")
	}
	if !completed || violated || len(result.Failures) > 0 {
		result.Result = state.ResultFailed
	}
	return result, err
}

func compileTry(l *config.Loaded, o Options) (*program.Simulation, error) {
	sim, diags := compile.Try(l.Config, l.Schemas, o.Behavior, o.Simulation)
	if diags.HasErrors() {
		return nil, &config.Diagnostics{Diagnostics: diags, Files: l.Config.Files()}
	}
	sim.Grace = 0 // a trial that is stopped goes straight to on_stop
	return sim, nil
}

// execution is a trial under way. Its totals and events belong to the
// runner's loop until that has ended.
type execution struct {
	options  Options
	runner   *inprocess.Runner
	lender   *inprocess.Leaser
	id       string
	binaries map[string]host.Binary

	totals        metrics.Set
	incidents     acceptance.IncidentRecorder
	events        int
	done, tooLong chan struct{}
}

func (t *execution) add(s metrics.Sample) {
	if t.totals.Merge(s.Metrics); s.Stage == state.StageDone {
		close(t.done)
	}
}

func (t *execution) observe(e engine.Event) {
	if t.events++; t.events == maxEvents {
		close(t.tooLong)
	}
	// Under load a client that cannot start is replaced; here that is the answer.
	if e.Kind == engine.FailedToStart && e.Source == "" {
		t.runner.Drain(t.id)
	}
	t.incidents.Observe(e)
	t.options.Observe(e)
}

func (t *execution) run(ctx context.Context, spec state.RunSpec, sim *program.Simulation) (Result, error) {
	t.id = spec.Run
	result, rev := Result{Seed: spec.Seed, Result: state.ResultPassed}, engine.Revision{Number: 1, Simulation: sim}
	prepared := make(chan error, 1)
	purpose := runner.PrepareOptions{Run: t.id, Seed: spec.Seed, Binaries: t.binaries}
	go func() { prepared <- t.runner.Prepare(purpose, &rev) }()
	stop := func(reason string) {
		result.Result, result.Reason = state.ResultStopped, reason
		t.runner.Drain(t.id)
	}
	for tooLong, stopping := t.tooLong, t.runner.Stopping.Done(); ; {
		select {
		case <-t.runner.PoolRequestsReady():
			replies, err := t.lender.Answer(ctx, t.runner.PoolRequests(true))
			if err != nil {
				return result, err
			}
			t.runner.ApplyPoolReplies(replies)
		case err := <-prepared:
			if result.Reason != "" {
				return result, nil
			} else if err != nil {
				return result, err
			}
			t.runner.Start(runner.StartOptions{ID: t.id, StartAt: time.Now(), Share: traffic.AllShards()}, rev)
		case <-tooLong:
			tooLong = nil
			stop(fmt.Sprintf("the session had not ended after %d steps and actions", maxEvents))
		case <-stopping:
			stopping = nil
			stop(context.Cause(t.runner.Stopping).Error())
		case <-t.done:
			if t.runner.WasHalted() {
				stop(inprocess.ErrHalted.Error()) // the halt may have ended the run before it was heard of here
			}
			return result, nil
		}
	}
}
