// Package apply implements `simload apply` and `simload destroy`. It writes a plan to the workspace record as
// specs, which the agents act on, and then follows the runs until they have started, reached their load or ended.
package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/output/samples"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// ErrUnchanged means that a signal arrived before anything was changed.
var ErrUnchanged = errors.New("interrupted; nothing was changed")

// Watcher shows the progress of an apply to the user.
type Watcher interface {
	// Progress receives the runs and pools that the command is waiting for, whenever one may have changed.
	Progress([]status.Run, []*state.PoolStatus)
	// Notice receives a sentence about something that has just happened.
	Notice(string)
	// Dashboard receives the link at which the runs can be watched and halted.
	Dashboard(link string)
}

// Options control an apply or a destroy.
type Options struct {
	// Detach returns once the runs have started, and leaves them running.
	Detach bool
	// TakeOver applies to a workspace that another folder owns.
	TakeOver bool
	// Signals delivers SIGINT and SIGTERM. Either drains the runs, and a second SIGINT halts them.
	Signals <-chan os.Signal
	Watcher Watcher
}

// Outcome is the state in which an apply or a destroy left the workspace.
type Outcome struct {
	// Reports has a report for each run that ended.
	Reports []report.Report
	// Samples are by run id, for the runs that went wrong.
	Samples map[string]samples.Listing
	// Running are the runs that were left running.
	Running []status.Run
	// Pools are the pools in the command's scope.
	Pools []*state.PoolStatus
	// Schedules and Dependencies cover the whole workspace, whatever the command's scope.
	Schedules    map[string]status.Schedule
	Dependencies []status.Dependency
	// ClosedDependencies are the dependencies that the command removed, and that no agent serves any more.
	ClosedDependencies []status.Dependency
	// Result is the worst result among the runs that the command saw end.
	Result state.Result
}

// Run carries out a plan. It may return an Outcome together with an error.
func Run(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o Options) (*Outcome, error) {
	if p.Destroys() {
		return destroy(ctx, w, p, o)
	}
	if err := p.CheckOwner(o.TakeOver); err != nil {
		return nil, err
	}
	if isNoOp(p) {
		return &Outcome{}, errors.Join(w.SaveLastApply(p.Lineage, p.Serial), openAndSeal(ctx, w, true /* reseal */))
	}
	if p.Loaded.HasSecrets {
		if _, err := w.EnsureKey(); err != nil {
			return nil, err
		}
	}
	if err := checkDiskSpace(w, p); err != nil {
		return nil, err
	}
	if err := cacheBinaries(w, p.Loaded); err != nil {
		return nil, err
	}
	s, err := w.EnsureAgent(ctx)
	if err != nil {
		return nil, err
	}
	c := &commit{plan: p, store: s, attachID: uuid.NewString(), detach: o.Detach}
	c.owner, err = plan.OwnerID(ctx, w, p.Loaded)
	if err == nil {
		// Record the backend in the data folder before any load starts, so that a halt can always find that load.
		err = w.SaveLastApply(p.Lineage, p.Serial)
	}
	if err == nil {
		err = prepareSealing(ctx, w, s, p, o.Watcher)
	}
	if err == nil {
		err = c.write(ctx, o.Signals)
	}
	if err != nil {
		defer s.Close()
		return nil, w.ExplainAgentDeath(s, err)
	}
	_ = w.SaveLastApply(c.lineage, p.Serial+1) // it only serves to detect a store that was rolled back
	heartbeatCtx, stopHeartbeats := context.WithCancel(ctx)
	defer stopHeartbeats()
	if c.attached {
		go sendHeartbeats(heartbeatCtx, s, c.attachID)
	}
	pruneBinaries(ctx, w, c)
	f := &follower{workspace: w, store: s, options: o, pending: c.pending}
	return f.follow(ctx, func() {
		stopHeartbeats()
		_ = s.RemoveApplyHeartbeat(ctx, c.attachID) // a heartbeat that stays behind is ignored
	})
}

// isNoOp reports whether applying has nothing to write. With only pools, every apply has the items checked again.
func isNoOp(p *plan.Plan) bool {
	poolsOnly := len(p.Desired.Simulations) == 0 && len(p.Desired.Pools) > 0
	return p.Empty() && !p.Halted && !poolsOnly && p.OtherOwner == "" &&
		p.OldHeartbeatTimeout == 0 && !p.ChangesExports()
}

// sendHeartbeats shows the coordinator that this command is alive. A run drains once no command is attached to it.
func sendHeartbeats(ctx context.Context, s *store.Store, attachID string) {
	for ctx.Err() == nil {
		// A write that is lost in a NATS election must not delay the next one.
		attempt, cancel := context.WithTimeout(ctx, coordinator.AttachTimeout/3)
		_ = s.PutApplyHeartbeat(attempt, attachID) // if it keeps failing the run drains, as it should
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(coordinator.AttachTimeout / 6):
		}
	}
}

// checkDiskSpace rejects a plan that starts a run while the disk is so full that the agent would drain it.
func checkDiskSpace(w *workspace.Workspace, p *plan.Plan) error {
	if w.Backend.Shared() {
		return nil
	}
	for name := range p.Desired.Simulations {
		if action, changes := p.SimulationAction(name); changes && action != planner.Update {
			if err := w.Folder.Create(); err != nil {
				return err
			}
			return w.Folder.CheckFreeSpace()
		}
	}
	return nil
}

// cacheBinaries copies a configuration's provider binaries to the cache that the embedded agent runs them from.
func cacheBinaries(w *workspace.Workspace, l *config.Loaded) error {
	for _, r := range l.Config.RequiredProviders() {
		if _, err := w.AgentCache().Add(r, l.Binaries[r.Name]); err != nil {
			return config.NewDiagnostics(l.Config, config.ProviderDiagnostic(r, err))
		}
	}
	return nil
}

// pruneBinaries removes the cached provider binaries that neither this apply nor the previous workspace record uses.
// (Saved plans are now stale.) It skips an apply to a shared store, since the embedded agent uses the same cache.
func pruneBinaries(ctx context.Context, w *workspace.Workspace, c *commit) {
	lock, err := install.ReadLock()
	if err != nil || c.store.Shared() {
		return
	}
	_ = w.AgentCache().Prune(lock, func() ([]string, error) { // at worst they take up room until the next apply
		used, err := c.store.BinariesFor(ctx, c.previous)
		return slices.AppendSeq(used, maps.Values(c.plan.Loaded.Sources.Providers)), err
	})
}

// destroy drains every run, or those that the plan targets. It also releases and restores their pools, closes the
// dependencies, and lifts a halt. A plan to destroy is never stale: it stops whatever is running at the time.
func destroy(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o Options) (*Outcome, error) {
	s, err := w.Open(ctx)
	if errors.Is(err, workspace.ErrNoStore) {
		return nil, nothingDestroyed(w)
	} else if err != nil {
		return nil, err
	}
	f := &follower{workspace: w, store: s, options: o, destroys: true}
	var everUsed bool
	_, err = s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		stored, err := s.Read(ctx)
		if err == nil {
			everUsed = ws.EverApplied() || ws.HaltedTest
			f.pending = requestDestroy(p, ws, stored)
		}
		return err
	})
	switch {
	case errors.Is(err, state.ErrFull):
		s.Close()
		err = halt.RelayOnFullStore(ctx, w, "a destroy found the store full", err)
		return nil, fmt.Errorf("the destroy was not recorded: %w", err)
	case err != nil:
		defer s.Close()
		return nil, w.ExplainAgentDeath(s, err)
	case !everUsed:
		s.Close()
		return nil, nothingDestroyed(w)
	case s.OwnsServer() && len(f.pools) > 0:
		// No agent is running, and only an agent can restore pools. It starts no load, since every spec is to stop.
		s.Close()
		if f.store, err = w.EnsureAgent(ctx); err != nil {
			return nil, err
		}
	}
	outcome, err := f.follow(ctx, func() {})
	cleanupErr := errors.Join(expireDashboardLink(ctx, w), w.SealLastApply(), openAndSeal(ctx, w, false /* reseal */))
	if cleanupErr != nil && err == nil {
		// This is only a warning, since an error would suggest that the load is still running.
		o.Watcher.Notice("Warning: " + cleanupErr.Error() + ".")
	}
	return outcome, err
}

// requestDestroy changes the workspace record ws to stop everything in the plan's scope, and returns what to wait for.
func requestDestroy(p *plan.Plan, ws *state.Workspace, stored *state.Records) pending {
	everything := len(p.Desired.Only) == 0
	ws.Serial++
	ws.HaltedAt, ws.HaltedTest = time.Time{}, false
	ws.WatchExpiring = ws.WatchExpiring || ws.WatchToken != "" && everything
	disarm(p, ws)
	work := pending{pools: closePools(ws, stored, p.Pools), dependencies: setDependencySpecs(p, ws, "")}
	for i := range ws.Specs {
		spec := &ws.Specs[i]
		if _, targeted := p.SimulationAction(spec.Simulation); !targeted && !everything {
			continue
		}
		ended := stored.Run(spec).Phase.Ended()
		if !ended || isUnreported(spec) && ws.Latest(spec.Simulation) == spec {
			work.waits = append(work.waits, &runWait{run: spec.Run, goal: untilEnded, alreadyEnded: ended})
		}
		spec.RequestStop(state.Stop{Reason: reasonDestroyed, Early: spec.Ends})
		spec.Reported = true
	}
	return work
}

// expireDashboardLink replaces the token (WatchToken) in the dashboard's link, once no load is left to halt through it.
func expireDashboardLink(ctx context.Context, w *workspace.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	return w.View(ctx, func(s *store.Store, stored *state.Records) error {
		if !stored.Workspace.WatchExpiring || !stored.RunsEnded() {
			return nil
		}
		_, err := s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
			if ws.WatchExpiring {
				rotateWatchToken(ws)
			}
			return nil
		})
		return err
	})
}

func nothingDestroyed(w *workspace.Workspace) error {
	return fmt.Errorf("nothing was destroyed: %w", halt.NeverAppliedError(w))
}

// isUnreported reports whether an ended run ended in the background, so that no command has printed its result.
func isUnreported(spec *state.RunSpec) bool {
	byCommand := spec.Stop != nil && (spec.Stop.Request != nil || spec.Stop.Reason == reasonDestroyed)
	return len(spec.Attached) == 0 && !spec.Reported && !byCommand
}
