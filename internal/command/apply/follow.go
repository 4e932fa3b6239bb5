package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

// pending is what a command waits for after it has updated the workspace record.
type pending struct {
	waits []*runWait
	pools []string
	// dependencies has the changed dependencies. An entry is deleted once the agents have acknowledged the new spec.
	dependencies previousSpecs
}

// follower watches the store until nothing is pending. Meanwhile it reports progress and handles signals.
type follower struct {
	pending
	workspace *workspace.Workspace
	store     *store.Store
	options   Options
	// destroys is set for a destroy, which does not wait for an agent to join.
	destroys bool

	stored             *state.Records
	interrupts         int
	dashboardAnnounced bool
	// prometheusWarned has the IDs of the agents whose failure to serve Prometheus metrics has been announced.
	prometheusWarned []string
	// failure collects the errors that are reported at the end, and do not stop the waiting.
	failure error
}

// follow waits, closes the store and returns the outcome. It calls afterWait while the store is still open.
func (f *follower) follow(ctx context.Context, afterWait func()) (*Outcome, error) {
	err := f.watch(ctx)
	if !workspace.AgentDied(f.store) && err != nil {
		f.store.Close()
		return nil, err
	}
	var outcome *Outcome
	if err == nil {
		afterWait()
		f.markReported(ctx)
		outcome, err = f.outcome(ctx, f.store, f.stored)
	}
	died := workspace.AgentDied(f.store)
	f.store.Close()
	if died {
		outcome, err = f.outcomeWithoutAgent(ctx)
	} else if f.stored.Idle() {
		f.workspace.AwaitAgentExit()
	}
	return outcome, errors.Join(f.failure, err)
}

// markReported marks the runs whose results this command is about to print, so that no destroy prints them again.
func (f *follower) markReported(ctx context.Context) {
	unmarked := func(spec state.RunSpec) bool {
		return waitsFor(f.waits, spec.Run) && f.stored.Run(&spec).Phase.Ended() && isUnreported(&spec)
	}
	if !slices.ContainsFunc(f.stored.Workspace.Specs, unmarked) {
		return
	}
	_, _ = f.store.UpdateWorkspace(ctx, func(ws *state.Workspace) error { // at worst a result is printed twice
		for i, spec := range ws.Specs {
			ws.Specs[i].Reported = spec.Reported || unmarked(spec)
		}
		return nil
	})
}

// outcomeWithoutAgent reopens the embedded store after its agent has died, to see what became of the runs.
func (f *follower) outcomeWithoutAgent(ctx context.Context) (outcome *Outcome, err error) {
	err = f.workspace.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		outcome, err = f.outcome(ctx, s, stored)
		return err
	})
	if errors.Is(err, workspace.ErrNoStore) {
		f.options.Watcher.Notice("The data folder was deleted, so the agent halted. The run's figures were deleted too.")
		return &Outcome{Result: state.ResultStopped}, nil
	}
	return outcome, err
}

// watch returns when nothing is pending, or when the store or all agents are lost.
func (f *follower) watch(ctx context.Context) error {
	err := f.watchLoop(ctx)
	switch {
	case errors.Is(err, state.ErrReplaced):
		return fmt.Errorf("%w. Its agents stop sending by themselves, and only an apply starts the load again", err)
	case !errors.Is(err, workspace.ErrNoAgent):
		return err
	case f.destroys:
	case len(f.dependencies) > 0:
		f.addFailure(fmt.Errorf("the dependencies are not served, since %w", err))
	default:
		f.addFailure(fmt.Errorf("the pools were not checked, since %w", err))
	}
	return nil
}

func (f *follower) watchLoop(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch, err := f.workspace.Watch(ctx, f.store, f.options.Watcher.Notice)
	if err != nil {
		return err
	}
	if f.destroys {
		watch.AgentTimeout = 0
	}
	f.stored = watch.Records
	for {
		done, err := f.evaluate(ctx)
		if done || err != nil {
			return err
		}
		sig, err := watch.Next(ctx, f.options.Signals)
		if sig != nil {
			err = f.handleSignal(ctx, sig)
			if err != nil && !workspace.AgentDied(f.store) {
				// The load must not outlive a signal just because its agent is stuck.
				_, err = halt.Run(ctx, f.workspace, "its agent did not respond to a signal")
				f.options.Watcher.Notice("The signal could not be recorded, so a halt was tried.")
			}
		}
		if err != nil {
			return err
		}
	}
}

func (f *follower) addFailure(err error) { f.failure = errors.Join(f.failure, err) }

// evaluate acts on the current records and shows progress. It reports whether nothing is pending any more.
func (f *follower) evaluate(ctx context.Context) (done bool, err error) {
	f.announceDashboard()
	f.announcePrometheusFailures()
	awaitsProxy, err := f.checkDependencies(ctx)
	if err != nil {
		return false, err
	}
	var unfinished []status.Run
	for _, w := range f.waits {
		if w.alreadyEnded {
			continue
		}
		run := status.OfRun(f.stored, w.run)
		f.announceBreaches(w, run.Run)
		if run.Phase.Ended() {
			continue
		}
		if why := w.unreachableReason(run); why != "" {
			f.addFailure(fmt.Errorf("simulation %s cannot reach its load: %s", run.Simulation, why))
			if w.revision > 1 {
				w.goal = untilStarted // an earlier apply started this run, so it is left running
			} else if err := f.drain(ctx, []*runWait{w}, "its load could not be reached"); err != nil {
				return false, err
			}
		}
		if run.SearchStep != nil && w.changedByUs && run.Phase == state.Holding {
			// A run of `simload search` that a guardrail holds has failed, and at its fixed load the hold might never end.
			if err := f.drain(ctx, []*runWait{w}, "a guardrail held the trial"); err != nil {
				return false, err
			}
		}
		met := w.update(run)
		if !met {
			unfinished = append(unfinished, run)
		}
	}
	var pools []*state.PoolStatus
	if !f.options.Detach {
		pools = f.restoringPools()
	}
	f.options.Watcher.Progress(unfinished, pools)
	return len(unfinished)+len(pools) == 0 && !awaitsProxy, nil
}

// announceDashboard shows the leader's dashboard link once, if this apply started or changed a run outside a search.
func (f *follower) announceDashboard() {
	isOwnRun := func(w *runWait) bool {
		return w.changedByUs && w.revision > 0 && status.OfRun(f.stored, w.run).SearchStep == nil
	}
	if f.dashboardAnnounced || f.stored.Lease == nil || !slices.ContainsFunc(f.waits, isOwnRun) {
		return
	}
	if a := f.stored.Agents[f.stored.Lease.Agent]; a != nil && !a.Gone && a.API.Link != "" {
		f.dashboardAnnounced = true
		f.options.Watcher.Dashboard(a.API.Link)
	}
}

func (f *follower) announceBreaches(w *runWait, run *state.Run) {
	for _, b := range run.Breaches {
		same := func(other state.Breach) bool { return other.Guardrail == b.Guardrail && other.At == b.At }
		if !slices.ContainsFunc(w.breaches, same) {
			f.options.Watcher.Notice(run.Simulation + ": " + report.NewBreach(b).Sentence())
		}
	}
	w.breaches = run.Breaches
}

// announcePrometheusFailures names, once each, the agents that could not serve their metrics to Prometheus.
func (f *follower) announcePrometheusFailures() {
	for _, id := range slices.Sorted(maps.Keys(f.stored.Agents)) {
		e := f.stored.Agents[id].Prometheus
		failed := e.Problem != "" && e.Address == f.stored.Workspace.Prometheus
		if failed && !f.destroys && !slices.Contains(f.prometheusWarned, id) {
			f.prometheusWarned = append(f.prometheusWarned, id)
			notice := fmt.Sprintf("Agent %s exports no metrics, so Prometheus lacks its share: %s.", id, e.Problem)
			f.options.Watcher.Notice(notice)
		}
	}
}

// handleSignal drains on a signal, and halts on a second SIGINT. (A supervisor may send SIGINT and SIGTERM together,
// which only drains.) It writes to the store before it prints, since a write to a terminal or a pipe can block.
func (f *follower) handleSignal(ctx context.Context, sig os.Signal) (err error) {
	timeout := workspace.ElectionTimeout
	if f.store.Shared() {
		// Within the heartbeat timeout, either the store is back or its outage has ended the runs.
		timeout = max(timeout, min(f.stored.Workspace.Timeout(state.SharedStore), state.SharedTimeout)+state.ExpiryMargin)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if sig == os.Interrupt {
		f.interrupts++
	}
	notice := "Draining. Press Ctrl-C again to halt at once."
	if f.interrupts > 1 {
		notice = "Halting."
		_, err = halt.Latch(ctx, f.store, "a second interrupt")
	} else {
		err = f.drain(ctx, f.waits, "stopped by a signal")
	}
	if err == nil {
		f.options.Watcher.Notice(notice)
	}
	return err
}

// drain requests an early stop of some runs, and makes the command wait for their end.
func (f *follower) drain(ctx context.Context, waits []*runWait, reason string) error {
	for _, w := range waits {
		w.goal = untilEnded
	}
	return f.updateWorkspace(ctx, func(ws *state.Workspace) {
		for i := range ws.Specs {
			if waitsFor(waits, ws.Specs[i].Run) {
				ws.Specs[i].RequestStop(state.Stop{Reason: reason, Early: true})
			}
		}
	})
}

// updateWorkspace edits the workspace record, and uses the result without waiting for the watch to deliver it.
func (f *follower) updateWorkspace(ctx context.Context, edit func(*state.Workspace)) error {
	changed, err := f.store.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		edit(ws)
		return nil
	})
	if err == nil {
		f.stored.Workspace = changed
	}
	return err
}

func (f *follower) outcome(ctx context.Context, s *store.Store, stored *state.Records) (*Outcome, error) {
	pools, failure := f.poolOutcome(stored)
	outcome := &Outcome{
		Pools: pools, Schedules: status.Schedules(stored.Workspace),
		Dependencies: status.Dependencies(stored), ClosedDependencies: f.dependencies.closed(stored),
	}
	f.addFailure(failure)
	for _, w := range f.waits {
		run := status.OfRun(stored, w.run)
		if !run.Phase.Ended() {
			outcome.Running = append(outcome.Running, run)
			continue
		}
		result, failure := w.result(run.Run)
		outcome.Result = worse(outcome.Result, result)
		f.addFailure(failure)
		v, err := view.Read(ctx, s, run.Run, state.Window{})
		if err != nil {
			return nil, err
		}
		outcome.Reports = append(outcome.Reports, v.Report)
		outcome.addSamples(ctx, s, run.Run, v.Report)
	}
	return outcome, nil
}

func worse(a, b state.Result) state.Result {
	severity := []state.Result{state.ResultPassed, state.ResultFailed, state.ResultStopped}
	if slices.Index(severity, a) > slices.Index(severity, b) {
		return a
	}
	return b
}
