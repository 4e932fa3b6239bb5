package workspace

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

// vigilEvery is how often a waiting command looks for silence.
const vigilEvery = 250 * time.Millisecond

// errNoAgent ends a wait that only an agent could have ended.
var ErrNoAgent = errors.New("no agent is running")

// vigil stands beside a watch of a shared store, and notices what no update
// tells: that the store has gone quiet, or that every agent has.
type vigil struct {
	store   *store.Store
	backend state.Backend
	notice  func(string)
	// ticks is nil for the embedded store, whose watch ends with its agent.
	Ticks <-chan time.Time
	// patience is how long to go on without an agent once every run has ended.
	Patience time.Duration

	// ahead is the store's clock less this machine's; current is when the watch was last known to be complete.
	ahead   time.Duration
	current time.Time
	// silence is counted in ticks, so that a command that was suspended does not blame the store.
	silence time.Duration
	// alone is when no agent was first seen, and settled when the workspace was last settled.
	alone, settled time.Time
	away           bool
}

func (w *Workspace) KeepVigil(ctx context.Context, s *store.Store, notice func(string)) (*vigil, error) {
	v := &vigil{store: s, backend: w.Backend, notice: notice, Patience: state.LostAfter}
	if !s.Shared() {
		return v, nil
	}
	now, err := StoreTime(ctx, s)
	v.current, v.Ticks = time.Now(), time.Tick(vigilEvery)
	v.ahead = now.Sub(v.current)
	return v, err
}

// hear applies an update.
func (v *vigil) Hear(stored *state.Records, u state.Update) error {
	if u.Current.After(v.current) {
		v.current, v.silence = u.Current, 0
	}
	return stored.Apply(u)
}

// look is called on each tick, and fails when there is no use in waiting on.
func (v *vigil) Look(ctx context.Context, stored *state.Records) error {
	v.silence += vigilEvery
	heartbeat, silence := stored.Workspace.Timeout(true), v.silence
	switch refusal := v.store.ConnectionRejection(); {
	case silence > heartbeat && refusal != nil:
		return fmt.Errorf("%s has shut this command out: %w. Agents will drain what it was holding", v.backend, refusal)
	case silence > heartbeat+ElectionTimeout:
		return fmt.Errorf("%s has not answered for %s. Agents that cannot reach it have stopped by themselves; any that can will drain what this command was holding. See `simload status` once it is back",
			v.backend, value.FormatDuration(silence.Round(time.Second)))
	case silence > heartbeat && !v.away:
		v.notice("The store does not answer; waiting for it. Agents that cannot reach it have stopped sending.")
	case silence <= heartbeat && v.away:
		v.notice("The store answers again.")
	}
	if v.away = silence > heartbeat; v.away {
		return nil
	}
	now := v.current.Add(v.ahead)
	if dropExpired(stored, now); len(stored.Agents) > 0 {
		v.alone = time.Time{}
		return nil
	}
	return v.withoutAgents(ctx, stored, now)
}

func (v *vigil) withoutAgents(ctx context.Context, stored *state.Records, now time.Time) error {
	if v.alone.IsZero() {
		v.alone = time.Now()
		if v.Patience > 0 && !hadAgents(stored) {
			v.notice(fmt.Sprintf("No agent is running; waiting up to %s for one. Start it with `simload agent %s`.", value.FormatDuration(state.LostAfter), BackendFlags(v.backend)))
		}
	}
	if time.Since(v.settled) < time.Second || awaitsFirstAgent(stored, now) {
		return nil
	}
	if !v.settled.IsZero() && stored.RunsEnded() && time.Since(v.alone) > v.Patience {
		return ErrNoAgent
	}
	// After any other failure it is tried again, and a store that stays away ends the wait.
	if err := finishOrphanedRuns(ctx, v.store, stored); errors.Is(err, state.ErrFull) {
		return fmt.Errorf("the agents have stopped, and that cannot be recorded: %w", err)
	}
	v.settled = time.Now()
	return nil
}
