package apply

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// Watcher follows a workflow that takes a while.
type Watcher interface {
	// Progress is given the runs and pools that are being waited for, whenever one changes.
	Progress([]status.Run, []*state.PoolStatus)
	// Notice is given a sentence about something that has just happened.
	Notice(string)
	// Dashboard is given the link to watch and halt the runs.
	Dashboard(link string)
}

// Options say how an apply keeps company with its runs.
type Options struct {
	// Detach returns once the runs have started, and leaves them running.
	Detach bool
	// TakeOver applies to a workspace that another folder owns.
	TakeOver bool
	// Signals are interrupts and terminations: one drains, and a second interrupt halts.
	Signals <-chan os.Signal
	Watcher Watcher
}

// Outcome is what came of an apply, a destroy or a halt.
type Outcome struct {
	// Reports are of the runs that ended.
	Reports []report.Report
	// Running are those that were left running.
	Running []status.Run
	// Schedules are the workspace's schedules, as the command left them.
	Schedules map[string]status.Schedule
	// Pools are those that the command covered, as it left them.
	Pools []*state.PoolStatus
	// Dependencies are the workspace's, as the command left them.
	Dependencies []status.Dependency
	// Closed are those that it took out, and that no agent serves any more.
	Closed []status.Dependency
	// Result is the worst of the runs that an apply started or changed and saw end.
	Result state.Result
}

// Run brings the load to what a plan says. An Outcome may come with an error.
func Run(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o Options) (*Outcome, error) {
	if p.Destroys() {
		return destroy(ctx, w, p, o)
	}
	if err := p.CheckOwner(o.TakeOver); err != nil {
		return nil, err
	}
	if isNoOp(p) {
		return &Outcome{}, errors.Join(w.SaveLastApply(p.Lineage, p.Serial), openAndSeal(ctx, w, true))
	}
	if p.Loaded.Secret {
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
	// The store is remembered before there is load in it that a halt would have to find.
	if c.owner, err = plan.OwnerRecord(ctx, w, p.Loaded); err == nil {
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
	_ = w.SaveLastApply(c.lineage, p.Serial+1) // without it, only a later loss of this very apply goes unnoticed
	holding, release := context.WithCancel(ctx)
	defer release()
	if c.attached {
		go sendHeartbeats(holding, s, c.attachID)
	}
	pruneBinaries(ctx, w, c)
	f := &follower{workspace: w, store: s, options: o, waits: c.waits, pools: c.pools, dependencies: c.dependencies}
	return f.follow(ctx, func() {
		release()
		_ = s.RemoveApplyHeartbeat(ctx, c.attachID) // a key that stays behind is ignored
	})
}

// isNoOp reports whether applying has nothing to write. A pool that is
// served is checked by every apply, changed or not.
func isNoOp(p *plan.Plan) bool {
	served := len(p.Desired.Simulations) == 0 && len(p.Desired.Pools) > 0
	return p.Empty() && !p.Halted && !served && p.OtherOwner == "" && p.FormerHeartbeat == 0 && !p.Export.Changes()
}

// sendHeartbeats tells the coordinator that this command is alive.
func sendHeartbeats(ctx context.Context, s *store.Store, holder string) {
	for ctx.Err() == nil {
		// A write that an election swallowed must not hold up the next.
		attempt, cancel := context.WithTimeout(ctx, coordinator.AttachTimeout/3)
		_ = s.PutApplyHeartbeat(attempt, holder) // if it keeps failing the run drains, as it should
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(coordinator.AttachTimeout / 6):
		}
	}
}

// checkDiskSpace refuses a plan that starts a run on a disk that would drain it.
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
