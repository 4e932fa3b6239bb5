package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/halt"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// destroy drains every run, or those of the plan's targets, gives back and
// restores their pools, closes the dependencies, and lifts a halt.
// It is never stale: whatever is running when it is called is what it stops.
func destroy(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o Options) (*Outcome, error) {
	s, err := w.Open(ctx)
	if errors.Is(err, workspace.ErrNoStore) {
		return nil, nothingDestroyed(w)
	} else if err != nil {
		return nil, err
	}
	var waits []*runWait
	var pools []string
	var dependencies previousSpecs
	var inUse bool
	_, err = s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		stored, err := s.Read(ctx)
		if err != nil {
			return err
		}
		inUse, ws.HaltedTest = ws.EverApplied() || ws.HaltedTest, false
		ws.Serial, ws.HaltedAt, waits = ws.Serial+1, time.Time{}, nil
		ws.WatchExpiring = ws.WatchExpiring || ws.WatchToken != "" && len(p.Desired.Only) == 0
		disarm(p, ws)
		pools, dependencies = closePools(ws, stored, p.Pools), setDependencySpecs(p, ws, "")
		for i := range ws.Specs {
			spec := &ws.Specs[i]
			if _, targeted := p.SimulationAction(spec.Simulation); !targeted && len(p.Desired.Only) > 0 {
				continue
			}
			over := stored.Run(spec).Phase.Ended()
			if !over || isUnreported(spec) && ws.Latest(spec.Simulation) == spec {
				waits = append(waits, &runWait{run: spec.Run, goal: untilEnded, alreadyEnded: over})
			}
			spec.RequestStop(state.Stop{Reason: reasonDestroyed, Early: spec.Ends})
			spec.Reported = true
		}
		return nil
	})
	if errors.Is(err, state.ErrFull) {
		s.Close()
		return nil, fmt.Errorf("the destroy was not recorded: %w", halt.RelayOnFullStore(ctx, w, "a destroy found the store full", err))
	} else if err != nil {
		defer s.Close()
		return nil, w.ExplainAgentDeath(s, err)
	}
	if !inUse {
		s.Close()
		return nil, nothingDestroyed(w)
	}
	if s.OwnsServer() && len(pools) > 0 {
		// Only an agent can restore. It starts no load: every order has been stopped.
		s.Close()
		if s, err = w.EnsureAgent(ctx); err != nil {
			return nil, err
		}
	}
	f := &follower{workspace: w, store: s, options: o, waits: waits, pools: pools, dependencies: dependencies, destroys: true}
	outcome, err := f.follow(ctx, func() {})
	// A failure here is only a warning, since an error would suggest that the load is still running.
	if failure := errors.Join(expireDashboardLink(ctx, w), w.SealLastApply(), openAndSeal(ctx, w, false)); failure != nil && err == nil {
		o.Watcher.Notice("Warning: " + failure.Error() + ".")
	}
	return outcome, err
}

// expireDashboardLink ends the dashboard's link, once there is no load left that it could halt.
func expireDashboardLink(ctx context.Context, w *workspace.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	return w.View(ctx, func(s *store.Store, stored *state.Records) error {
		// An embedded agent that is still there is showing the end to an open dashboard, and is about to exit.
		if !stored.Workspace.WatchExpiring || !stored.RunsEnded() || !s.Shared() && !s.OwnsServer() {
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

// isUnreported reports whether a run that has ended did so in the background, with no command to give its result.
func isUnreported(o *state.RunSpec) bool {
	byCommand := o.Stop != nil && (o.Stop.Request != nil || o.Stop.Reason == reasonDestroyed)
	return len(o.Attached) == 0 && !o.Reported && !byCommand
}
