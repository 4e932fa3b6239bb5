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

// destroy drains every run, or those that the plan targets. It also releases and restores their
// pools, closes the dependencies, and lifts a halt. A plan to destroy is never stale:
// it stops whatever is running at the time.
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
		// Only an agent can restore pools. It will start no load, since every spec has a stop request.
		s.Close()
		if f.store, err = w.EnsureAgent(ctx); err != nil {
			return nil, err
		}
	}
	outcome, err := f.follow(ctx, func() {})
	cleanupErr := errors.Join(expireDashboardLink(ctx, w), w.SealLastApply(), openAndSeal(ctx, w, false))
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

// expireDashboardLink invalidates the dashboard's link, once there is no load left to halt through it.
func expireDashboardLink(ctx context.Context, w *workspace.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	return w.View(ctx, func(s *store.Store, stored *state.Records) error {
		// A running embedded agent is showing the final figures on an open dashboard, and is about to exit.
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

// isUnreported reports whether an ended run ended in the background, so that no command has printed its result.
func isUnreported(spec *state.RunSpec) bool {
	byCommand := spec.Stop != nil && (spec.Stop.Request != nil || spec.Stop.Reason == reasonDestroyed)
	return len(spec.Attached) == 0 && !spec.Reported && !byCommand
}
