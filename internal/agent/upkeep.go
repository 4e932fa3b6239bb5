package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	// upkeepDelay keeps the first round out of the way of a run's start.
	upkeepDelay = 2 * time.Second
	rollEvery   = time.Minute
	expireEvery = time.Hour
	diskEvery   = time.Second
)

// upkeep keeps the history within its caps. A failure stops no load: the next round tries again.
func (a *agent) upkeep(ctx context.Context) error {
	archivist := a.store.NewCompactor()
	var expired time.Time
	for pause := upkeepDelay; ; pause = rollEvery {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		now := time.Now()
		var err error
		if now.Sub(expired) >= expireEvery {
			expired, err = now, a.store.Expire(ctx, now)
		}
		if err = errors.Join(err, archivist.Compact(ctx, now)); err != nil && ctx.Err() == nil {
			a.log.Printf("history: %v", err)
		}
	}
}

// watchDisk drains every run and disarms every schedule while room says that
// the disk is low. It is apart from upkeep, whose rounds may be long.
func (a *agent) watchDisk(ctx context.Context, room func() error) error {
	for {
		if low := room(); errors.Is(low, state.ErrDiskLow) {
			if err := a.drainAll(ctx, low.Error()); err != nil && ctx.Err() == nil {
				a.log.Printf("%v, and draining failed: %v", low, err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(diskEvery):
		}
	}
}

func (a *agent) drainAll(ctx context.Context, reason string) error {
	// The store does not answer a write for which the disk has no room.
	ctx, cancel := context.WithTimeout(ctx, state.EmbeddedTimeout)
	defer cancel()
	w, err := a.store.Workspace(ctx)
	if err != nil || len(w.Schedules) == 0 && !slices.ContainsFunc(w.Specs, func(o state.RunSpec) bool { return o.Stop == nil }) {
		return err
	}
	_, err = a.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.DisarmAll(reason)
		w.StopAll(state.Stop{Reason: reason, Early: true})
		return nil
	})
	return err
}
