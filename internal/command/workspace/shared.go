package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

// election is the longest that NATS servers take to choose a new leader, with some to spare.
const ElectionTimeout = 12 * time.Second

// noWorkspaceError is errNoStore for a shared store.
type noWorkspaceError struct{ state.Backend }

func (e noWorkspaceError) Error() string      { return "nothing has been applied to " + e.String() }
func (noWorkspaceError) Is(target error) bool { return target == ErrNoStore }

func (w *Workspace) NoStoreError() error {
	if w.Backend.Shared() {
		return noWorkspaceError{w.Backend}
	}
	return ErrNoStore
}

// connect opens a shared store's workspace, and creates nothing.
func (w *Workspace) Connect(ctx context.Context) (*store.Store, error) {
	s, err := store.ConnectExisting(ctx, w.Backend)
	if errors.Is(err, store.ErrNoWorkspace) {
		return nil, noWorkspaceError{w.Backend}
	}
	return s, w.explainConnect(err)
}

// viewShared is visit for a shared store. Load whose agents have long been
// gone is recorded as lost first, so that it is never shown as running.
func (w *Workspace) viewShared(ctx context.Context, read func(*store.Store, *state.Records) error) error {
	s, err := w.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	stored, now, err := readLive(ctx, s)
	if err == nil && len(stored.Agents) == 0 && !stored.Idle() && !awaitsFirstAgent(stored, now) {
		if err = finishOrphanedRuns(ctx, s, stored); err == nil {
			stored, _, err = readLive(ctx, s)
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", w.Backend, err)
	}
	return read(s, stored)
}

// readLive returns the state without the agents that have expired, and the store's time.
func readLive(ctx context.Context, s *store.Store) (*state.Records, time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, ElectionTimeout+StoreTimeout)
	defer cancel()
	now, err := StoreTime(ctx, s)
	if err != nil {
		return nil, now, err
	}
	stored, err := s.Read(ctx)
	if err == nil {
		dropExpired(stored, now)
	}
	return stored, now, err
}

// storeTime reads the store's clock, which takes a write. A full store must still be shown and
// destroyed, so this machine's clock stands in.
func StoreTime(ctx context.Context, s *store.Store) (time.Time, error) {
	now, err := s.Now(ctx)
	if errors.Is(err, state.ErrFull) {
		return time.Now(), nil
	}
	return now, err
}

// dropExpired takes a time on the store's clock up to which the state is complete.
func dropExpired(stored *state.Records, now time.Time) {
	maps.DeleteFunc(stored.Agents, func(_ string, a *state.Agent) bool { return a.Expired(now.Sub(a.Seen)) })
}

// awaitsFirstAgent reports whether a run was ordered too lately to be called lost.
func awaitsFirstAgent(stored *state.Records, now time.Time) bool {
	return slices.ContainsFunc(stored.Workspace.Specs, func(o state.RunSpec) bool {
		return o.Stop == nil && stored.Runs[o.Run] == nil && now.Sub(o.CreatedAt) < state.LostAfter
	})
}

// finishOrphanedRuns ends what a workspace without agents has left unfinished: at once if a run
// has lost its agents or all was asked to stop, and otherwise once no first agent may take it up.
func finishOrphanedRuns(ctx context.Context, s *store.Store, stored *state.Records) error {
	ctx, cancel := context.WithTimeout(ctx, ElectionTimeout+StoreTimeout)
	defer cancel()
	if stillWanted(stored) && !hadAgents(stored) {
		return agent.Settle(ctx, s, state.LostAfter)
	}
	return agent.Settle(ctx, s, 0)
}

// hadAgents reports whether some run that has not ended was given to an agent.
func hadAgents(stored *state.Records) bool {
	return slices.ContainsFunc(stored.Workspace.Specs, func(o state.RunSpec) bool {
		run := stored.Run(&o)
		return len(run.Assignments) > 0 && !run.Phase.Ended()
	})
}

func stillWanted(stored *state.Records) bool {
	w := stored.Workspace
	if len(w.Schedules) > 0 {
		return true
	}
	if !stored.RunsEnded() {
		return slices.ContainsFunc(w.Specs, func(o state.RunSpec) bool { return o.Stop == nil && !stored.Run(&o).Phase.Ended() })
	}
	return !w.Halted() && slices.ContainsFunc(slices.Collect(maps.Values(w.Pools)), func(p state.PoolSpec) bool { return !p.Closed() })
}
