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
	Progress([]status.RunStatus, []*state.PoolStatus)
	// Notice is given a sentence about something that has just happened.
	Notice(string)
	// Dashboard is given the link to watch and halt the runs.
	Dashboard(link string)
}

// ApplyOptions say how an apply keeps company with its runs.
type ApplyOptions struct {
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
	Running []status.RunStatus
	// Armed are the workspace's schedules, as the command left them.
	Armed map[string]status.Armed
	// Pools are those that the command covered, as it left them.
	Pools []*state.PoolStatus
	// Dependencies are the workspace's, as the command left them.
	Dependencies []status.DependencyStatus
	// Closed are those that it took out, and that no agent serves any more.
	Closed []status.DependencyStatus
	// Result is the worst of the runs that an apply started or changed and saw end.
	Result state.Result
}

// Apply brings the load to what a plan says. An Outcome may come with an error.
func Apply(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o ApplyOptions) (*Outcome, error) {
	if p.Destroys() {
		return destroy(ctx, w, p, o)
	}
	if err := p.CheckOwner(o.TakeOver); err != nil {
		return nil, err
	}
	if leavesAsIs(p) {
		return &Outcome{}, errors.Join(w.Remember(p.Lineage, p.Serial), sealAtRest(ctx, w, true))
	}
	if p.Loaded.Secret {
		if _, err := w.EnsureKey(); err != nil {
			return nil, err
		}
	}
	if err := roomFor(w, p); err != nil {
		return nil, err
	}
	if err := keep(w, p.Loaded); err != nil {
		return nil, err
	}
	s, err := w.ReachAgent(ctx)
	if err != nil {
		return nil, err
	}
	c := &commit{plan: p, store: s, holder: uuid.NewString(), detach: o.Detach}
	// The store is remembered before there is load in it that a halt would have to find.
	if c.owner, err = plan.OwnerRecord(ctx, w, p.Loaded); err == nil {
		err = w.Remember(p.Lineage, p.Serial)
	}
	if err == nil {
		err = prepareSealing(ctx, w, s, p, o.Watcher)
	}
	if err == nil {
		err = c.write(ctx, o.Signals)
	}
	if err != nil {
		defer s.Close()
		return nil, w.BlameAgent(s, err)
	}
	_ = w.Remember(c.lineage, p.Serial+1) // without it, only a later loss of this very apply goes unnoticed
	holding, release := context.WithCancel(ctx)
	defer release()
	if c.holds {
		go hold(holding, s, c.holder)
	}
	prune(ctx, w, c)
	f := &follower{workspace: w, store: s, options: o, waits: c.waits, pools: c.pools, dependencies: c.dependencies}
	return f.follow(ctx, func() {
		release()
		_ = s.RemoveApplyHeartbeat(ctx, c.holder) // a key that stays behind is ignored
	})
}

// leavesAsIs reports whether applying has nothing to write. A pool that is
// served is checked by every apply, changed or not.
func leavesAsIs(p *plan.Plan) bool {
	served := len(p.Desired.Simulations) == 0 && len(p.Desired.Pools) > 0
	return p.Empty() && !p.Halted && !served && p.OtherOwner == "" && p.FormerHeartbeat == 0 && !p.Export.Changes()
}

// hold tells the coordinator that this command is alive.
func hold(ctx context.Context, s *store.Store, holder string) {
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

// roomFor refuses a plan that starts a run on a disk that would drain it.
func roomFor(w *workspace.Workspace, p *plan.Plan) error {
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
