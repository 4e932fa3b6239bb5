package apply

import (
	"context"
	"errors"
	"fmt"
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

// follower stays with runs until each has met its goal. It closes its store.
type follower struct {
	workspace *workspace.Workspace
	store     *store.Store
	options   Options
	waits     []*runWait
	pools     []string
	// dependencies are those whose proxies have yet to be heard of.
	dependencies previousSpecs
	// destroys is set for a destroy, which waits for no agent to join.
	destroys bool

	stored     *state.Records
	interrupts int
	// dashboardAnnounced is set once the dashboard's link has been told.
	dashboardAnnounced bool
	// exportFailures are the agents whose failure to export has been told.
	exportFailures []string
	failure        error
}

// follow calls last while the store is still open, once the waiting is over.
func (f *follower) follow(ctx context.Context, last func()) (*Outcome, error) {
	err := f.watch(ctx)
	if !workspace.AgentDied(f.store) && err != nil {
		f.store.Close()
		return nil, err
	}
	var outcome *Outcome
	if err == nil {
		last()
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

// markReported notes the runs whose end this command is about to report, so that no destroy reports them again.
func (f *follower) markReported(ctx context.Context) {
	unmarked := func(o state.RunSpec) bool {
		waited := slices.ContainsFunc(f.waits, func(w *runWait) bool { return w.run == o.Run })
		return waited && f.stored.Run(&o).Phase.Ended() && isUnreported(&o)
	}
	if !slices.ContainsFunc(f.stored.Workspace.Specs, unmarked) {
		return
	}
	_, _ = f.store.UpdateWorkspace(ctx, func(ws *state.Workspace) error { // at worst a result is given twice
		for i, o := range ws.Specs {
			ws.Specs[i].Reported = o.Reported || unmarked(o)
		}
		return nil
	})
}

// outcomeWithoutAgent finds out what became of the runs when the agent went away.
func (f *follower) outcomeWithoutAgent(ctx context.Context) (outcome *Outcome, err error) {
	err = f.workspace.View(ctx, func(s *store.Store, stored *state.Records) (err error) {
		outcome, err = f.outcome(ctx, s, stored)
		return err
	})
	if errors.Is(err, workspace.ErrNoStore) {
		f.options.Watcher.Notice("The data folder was deleted, so the agent halted. The run's figures went with it.")
		return &Outcome{Result: state.ResultStopped}, nil
	}
	return outcome, err
}

func (f *follower) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v, err := f.workspace.KeepVigil(ctx, f.store, f.options.Watcher.Notice)
	if err != nil {
		return err
	} else if f.destroys {
		v.Patience = 0
	}
	stored, updates, err := f.store.Watch(ctx)
	for f.stored = stored; err == nil; {
		var done bool
		if done, err = f.evaluate(ctx); done || err != nil {
			break
		}
		select {
		case u := <-updates:
			err = v.Hear(stored, u)
		case <-v.Ticks:
			err = v.Look(ctx, stored)
		case sig := <-f.options.Signals:
			if err = f.handleSignal(ctx, sig); err != nil && !workspace.AgentDied(f.store) {
				// The load must not outlive a signal just because its agent is stuck.
				_, err = halt.Run(ctx, f.workspace, "its agent did not take a signal")
				f.options.Watcher.Notice("The signal could not be recorded, so a halt was tried.")
			}
		}
	}
	if errors.Is(err, state.ErrReplaced) {
		return fmt.Errorf("%w. Its agents stop sending by themselves, and only an apply starts the load again", err)
	}
	if errors.Is(err, workspace.ErrNoAgent) {
		if !f.destroys && len(f.dependencies) > 0 {
			f.failure = errors.Join(f.failure, fmt.Errorf("the dependencies are not served, since %w", err))
		} else if !f.destroys {
			f.failure = errors.Join(f.failure, fmt.Errorf("the pools were not checked, since %w", err))
		}
		return nil
	}
	return err
}

// evaluate reports progress, and whether there is nothing left to wait for.
func (f *follower) evaluate(ctx context.Context) (done bool, err error) {
	f.announceDashboard()
	f.announceExportFailures()
	awaitsProxy, err := f.checkDependencies(ctx)
	if err != nil {
		return false, err
	}
	var open []status.Run
	for _, w := range f.waits {
		status := status.OfRun(f.stored, w.run)
		if w.alreadyEnded {
			continue
		}
		if f.announceBreaches(w, status.Run); status.Phase.Ended() {
			continue
		}
		if why := w.unreachableReason(status); why != "" {
			f.failure = errors.Join(f.failure, fmt.Errorf("simulation %s cannot reach its load: %s", status.Simulation, why))
			if w.revision > 1 {
				w.goal = untilStarted // an earlier apply asked for this run, so it stays
			} else if err := f.drain(ctx, []*runWait{w}, "its load could not be reached"); err != nil {
				return false, err
			}
		}
		if status.SearchStep != nil && w.own && status.Phase == state.Holding {
			// A held trial has failed, and at its fixed level it might never be let go.
			if err := f.drain(ctx, []*runWait{w}, "a guardrail held the trial"); err != nil {
				return false, err
			}
		}
		if !w.goalMet(status) {
			open = append(open, status)
		}
	}
	var pools []*state.PoolStatus
	if !f.options.Detach {
		pools = f.restoringPools()
	}
	f.options.Watcher.Progress(open, pools)
	return len(open)+len(pools) == 0 && !awaitsProxy, nil
}

// announceDashboard names the dashboard once, at the coordinator's address.
func (f *follower) announceDashboard() {
	if f.dashboardAnnounced || !slices.ContainsFunc(f.waits, func(w *runWait) bool {
		return w.own && w.revision > 0 && status.OfRun(f.stored, w.run).SearchStep == nil
	}) {
		return
	}
	if lease := f.stored.Lease; lease != nil {
		if a := f.stored.Agents[lease.Agent]; a != nil && !a.Gone && a.API.Link != "" {
			f.dashboardAnnounced = true
			f.options.Watcher.Dashboard(a.API.Link)
		}
	}
}

func (f *follower) announceBreaches(w *runWait, run *state.Run) {
	for _, b := range run.Breaches {
		if !slices.ContainsFunc(w.breaches, func(told state.Breach) bool { return told.Guardrail == b.Guardrail && told.At == b.At }) {
			f.options.Watcher.Notice(run.Simulation + ": " + report.NewBreach(b).Sentence())
		}
	}
	w.breaches = run.Breaches
}

// handleSignal drains on a signal, and halts on a second interrupt. An interrupt and a
// termination together, as a supervisor may send, only drain. It acts before it
// speaks, since a write to a terminal or a pipe can block.
func (f *follower) handleSignal(ctx context.Context, sig os.Signal) (err error) {
	limit := workspace.ElectionTimeout
	if f.store.Shared() {
		// By the end of a heartbeat, either the store is back or its outage has ended the runs.
		limit = max(limit, min(f.stored.Workspace.Timeout(true), state.SharedTimeout)+state.ExpiryMargin)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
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

func (f *follower) drain(ctx context.Context, waits []*runWait, reason string) error {
	for _, w := range waits {
		w.goal = untilEnded
	}
	changed, err := f.store.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		for i := range ws.Specs {
			if slices.ContainsFunc(waits, func(w *runWait) bool { return w.run == ws.Specs[i].Run }) {
				ws.Specs[i].RequestStop(state.Stop{Reason: reason, Early: true})
			}
		}
		return nil
	})
	if err == nil {
		f.stored.Workspace = changed
	}
	return err
}

func (f *follower) outcome(ctx context.Context, s *store.Store, stored *state.Records) (*Outcome, error) {
	pools, failure := f.poolOutcome(stored)
	outcome := &Outcome{Pools: pools, Schedules: status.Schedules(stored.Workspace), Dependencies: status.Dependencies(stored), Closed: f.dependencies.closed(stored)}
	f.failure = errors.Join(f.failure, failure)
	for _, w := range f.waits {
		status := status.OfRun(stored, w.run)
		if !status.Phase.Ended() {
			outcome.Running = append(outcome.Running, status)
			continue
		}
		result, failure := w.result(status.Run)
		outcome.Result, f.failure = worse(outcome.Result, result), errors.Join(f.failure, failure)
		v, err := view.Read(ctx, s, status.Run, state.Window{})
		if err != nil {
			return nil, err
		}
		outcome.Reports = append(outcome.Reports, v.Report)
	}
	return outcome, nil
}

func worse(a, b state.Result) state.Result {
	spec := []state.Result{state.ResultPassed, state.ResultFailed, state.ResultStopped}
	if slices.Index(spec, a) > slices.Index(spec, b) {
		return a
	}
	return b
}
