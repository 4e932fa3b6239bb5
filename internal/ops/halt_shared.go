package ops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/value"
)

// haltShared returns once every agent has confirmed or expired. It returns no
// Halted unless the latch is stored.
func (w *Workspace) haltShared(ctx context.Context, reason string) (*Halted, error) {
	latching, cancel := context.WithTimeout(ctx, election)
	defer cancel()
	s, err := w.connect(latching)
	switch {
	case errors.Is(err, errNoStore):
		return nil, fmt.Errorf("nothing was halted: there is no %s; check -backend and -workspace", w.backend)
	case errors.Is(err, model.ErrNewerFormat):
		return w.haltThroughAgents(ctx, reason, err)
	case err != nil:
		return nil, w.unrecorded(err)
	}
	defer s.Close()
	latched, err := latch(latching, s, reason)
	if err != nil {
		return nil, w.unrecorded(err)
	}

	// A dead coordinator must expire, and then its successor may have to wait for another agent to.
	heartbeat := latched.Timeout(true)
	confirming, cancel := context.WithTimeout(ctx, 2*(heartbeat+model.ExpiryMargin)+election)
	defer cancel()
	halted := &Halted{Proxied: len(latched.Dependencies) > 0}
	if halted.Runs, err = w.awaitHalt(confirming, s, latched); err != nil {
		return halted, fmt.Errorf("the halt is recorded, but not every agent has confirmed it (%w). One that has not heard it stops by itself within %s of the halt", err, value.FormatDuration(heartbeat))
	}
	return halted, nil
}

// relayPatience is longer than an agent takes to answer a halt, whatever becomes of it.
const relayPatience = time.Minute

// haltThroughAgents stops the load of a workspace that this simload has refused to open.
func (w *Workspace) haltThroughAgents(ctx context.Context, reason string, refusal error) (*Halted, error) {
	ctx, cancel := context.WithTimeout(ctx, relayPatience)
	defer cancel()
	switch confirmed, err := store.RelayHalt(ctx, w.backend, whoAmI(), reason); {
	case err != nil:
		return nil, fmt.Errorf("the halt was not recorded: %w\nIts agents were asked to record it instead, but %w", refusal, err)
	case !confirmed:
		return &Halted{}, errors.New("the halt is recorded, but not every agent has confirmed it. One that has not heard it stops by itself within heartbeat_timeout")
	}
	return &Halted{}, nil
}

func (w *Workspace) unrecorded(err error) error {
	heartbeat := "heartbeat_timeout (" + value.FormatDuration(model.SharedTimeout) + " unless set)"
	if w.backend.HeartbeatTimeout > 0 {
		heartbeat = "the heartbeat, " + value.FormatDuration(w.backend.HeartbeatTimeout)
	}
	return fmt.Errorf("the halt was not recorded: %w\nIf the store is down, its agents stop by themselves within %s. If they can reach it they are still sending: halt from another machine, or stop them", err, heartbeat)
}
