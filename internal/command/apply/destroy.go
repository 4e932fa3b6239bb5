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
func destroy(ctx context.Context, w *workspace.Workspace, p *plan.Plan, o ApplyOptions) (*Outcome, error) {
	s, err := w.Open(ctx)
	if errors.Is(err, workspace.ErrNoStore) {
		return nil, nothingDestroyed(w)
	} else if err != nil {
		return nil, err
	}
	var waits []*wait
	var pools []string
	var dependencies formerOrders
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
		pools, dependencies = closePools(ws, stored, p.Pools), orderDependencies(p, ws, "")
		for i := range ws.Specs {
			order := &ws.Specs[i]
			if _, targeted := p.SimulationAction(order.Simulation); !targeted && len(p.Desired.Only) > 0 {
				continue
			}
			over := stored.Run(order).Phase.Ended()
			if !over || endedUnseen(order) && ws.Latest(order.Simulation) == order {
				waits = append(waits, &wait{run: order.Run, until: ended, over: over})
			}
			order.RequestStop(state.Stop{Reason: destroyed, Early: order.Ends})
			order.Reported = true
		}
		return nil
	})
	if errors.Is(err, state.ErrFull) {
		s.Close()
		return nil, fmt.Errorf("the destroy was not recorded: %w", halt.HaltWithoutRoom(ctx, w, "a destroy found the store full", err))
	} else if err != nil {
		defer s.Close()
		return nil, w.BlameAgent(s, err)
	}
	if !inUse {
		s.Close()
		return nil, nothingDestroyed(w)
	}
	if s.OwnsServer() && len(pools) > 0 {
		// Only an agent can restore. It starts no load: every order has been stopped.
		s.Close()
		if s, err = w.ReachAgent(ctx); err != nil {
			return nil, err
		}
	}
	f := &follower{workspace: w, store: s, options: o, waits: waits, pools: pools, dependencies: dependencies, destroys: true}
	outcome, err := f.follow(ctx, func() {})
	// A failure here is only a warning, since an error would suggest that the load is still running.
	if failure := errors.Join(expireLink(ctx, w), w.SealLastApply(), sealAtRest(ctx, w, false)); failure != nil && err == nil {
		o.Watcher.Notice("Warning: " + failure.Error() + ".")
	}
	return outcome, err
}

// expireLink ends the dashboard's link, once there is no load left that it could halt.
func expireLink(ctx context.Context, w *workspace.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, workspace.Patience)
	defer cancel()
	return w.Visit(ctx, func(s *store.Store, stored *state.Records) error {
		// An embedded agent that is still there is showing the end to an open dashboard, and is about to exit.
		if !stored.Workspace.WatchExpiring || !stored.RunsEnded() || !s.Shared() && !s.OwnsServer() {
			return nil
		}
		_, err := s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
			if ws.WatchExpiring {
				drawWatchToken(ws)
			}
			return nil
		})
		return err
	})
}

func nothingDestroyed(w *workspace.Workspace) error {
	return fmt.Errorf("nothing was destroyed: %w", halt.NeverApplied(w))
}

// endedUnseen reports whether a run that has ended did so in the background, with no command to give its result.
func endedUnseen(o *state.RunSpec) bool {
	byCommand := o.Stop != nil && (o.Stop.Request != nil || o.Stop.Reason == destroyed)
	return len(o.Attached) == 0 && !o.Reported && !byCommand
}
