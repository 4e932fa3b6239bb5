package halt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// confirmTimeout is how long after its start a halt stops waiting for agents that do not confirm it.
const confirmTimeout = 8 * time.Second

// haltShared returns once every agent has confirmed or expired, or after confirmTimeout. It returns no
// Halted unless the latch is stored.
func haltShared(ctx context.Context, w *workspace.Workspace, reason string) (*Result, error) {
	began := time.Now()
	latching, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	s, err := w.Connect(latching)
	switch {
	case errors.Is(err, workspace.ErrNoStore):
		return nil, fmt.Errorf("nothing was halted: %w", NeverAppliedError(w))
	case errors.Is(err, state.ErrNewerFormat):
		return relayToAgents(ctx, w, reason, err)
	case err != nil:
		return nil, notRecordedError(w, err)
	}
	defer s.Close()
	latched, err := Latch(latching, s, reason)
	if errors.Is(err, state.ErrFull) {
		return nil, fmt.Errorf("the halt was not recorded: %w", RelayOnFullStore(ctx, w, reason, err))
	} else if err != nil {
		return nil, notRecordedError(w, err)
	}

	confirming, cancel := context.WithTimeout(ctx, max(confirmTimeout-time.Since(began), latchTimeout))
	defer cancel()
	halted := &Result{Proxied: len(latched.Dependencies) > 0, neverApplied: !latched.EverApplied()}
	if halted.Runs, err = awaitHalt(confirming, w, s, latched); err == nil {
		return halted, nil
	}
	unconfirmed := errors.New("the halt is recorded, but not every agent has confirmed it")
	if !errors.Is(err, context.DeadlineExceeded) {
		unconfirmed = fmt.Errorf("%w: %w", unconfirmed, err)
	}
	stopsAt := latched.HaltedAt.Add(latched.Timeout(true)).Local().Format(time.TimeOnly)
	return halted, fmt.Errorf("%w\nOne that is frozen or cut off from the store stops by itself by %s. "+
		"Run `simload halt` again to confirm that", unconfirmed, stopsAt)
}

// relayToAgents stops the load of a workspace that this simload has refused to open.
func relayToAgents(ctx context.Context, w *workspace.Workspace, reason string, refusal error) (*Result, error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	switch confirmed, err := store.RelayHalt(ctx, w.Backend, currentUser(), reason); {
	case err != nil:
		return nil, fmt.Errorf("the halt was not recorded: %w\nIts agents were asked to record it instead, but %w", refusal, err)
	case !confirmed:
		return &Result{}, errors.New("the halt is recorded, but not every agent has confirmed it. One that has not heard it stops by itself within heartbeat_timeout")
	}
	return &Result{}, nil
}

// haltWithoutRoom stops the load of a store that is too full to record that, and adds to full what became of it.
func RelayOnFullStore(ctx context.Context, w *workspace.Workspace, reason string, full error) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if _, err := store.RelayHalt(ctx, w.Backend, currentUser(), reason); errors.Is(err, store.ErrNoAnswer) {
		return fmt.Errorf("%w\nThe agents were told directly to halt, but %w. If any is running, it stops by itself when it finds the store full", full, err)
	}
	return fmt.Errorf("%w\nThe agents were told directly to halt. Those that heard it have stopped sending, "+
		"and record the halt once there is room. Any other stops by itself when it finds the store full", full)
}

func notRecordedError(w *workspace.Workspace, err error) error {
	if errors.Is(err, natsconn.ErrDenied) {
		return fmt.Errorf("the halt was not recorded: %w\nAny load is still running: halt again as another user, or stop the agents", err)
	}
	return fmt.Errorf("the halt was not recorded: %w\nIf the store stays down, its agents stop by themselves within %s, "+
		"and their runs are over. If they can reach it, or it is back sooner, they are still sending: halt again, "+
		"from another machine if need be, or stop them", err, heartbeatText(w))
}

func heartbeatText(w *workspace.Workspace) string {
	if w.Backend.HeartbeatTimeout > 0 {
		return "the heartbeat, " + value.FormatDuration(w.Backend.HeartbeatTimeout)
	}
	return "heartbeat_timeout (" + value.FormatDuration(state.SharedTimeout) + " unless set)"
}
