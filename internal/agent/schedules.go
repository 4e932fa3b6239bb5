package agent

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

var errNothingDue = errors.New("no firing is due")

// DrawRun returns an id and a seed for a new run.
func DrawRun(now time.Time) (id string, seed int64) {
	return now.UTC().Format("20060102-150405-") + uuid.NewString()[:6], rand.Int64N(1e9) // short enough to type
}

// keepSchedules claims each firing as it falls due.
func (a *agent) keepSchedules(ctx context.Context) error {
	state, updates, err := a.store.WatchWithoutHeartbeats(ctx)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case u := <-updates:
			err = state.Apply(u)
		case <-alarm(state.Workspace):
			err = a.insist(ctx, func() error { return a.claim(ctx, state) })
		}
	}
	return err
}

// alarm rings at the next firing, or within a second: a timer does not notice a
// machine's sleep, or its clock being set. It never rings if nothing is armed.
func alarm(w *state.Workspace) <-chan time.Time {
	if len(w.Schedules) == 0 {
		return nil
	}
	wait := time.Second
	for _, s := range w.Schedules {
		wait = min(wait, time.Until(s.Next))
	}
	return time.After(wait)
}

func (a *agent) claim(ctx context.Context, stored *state.Records) error {
	ended := func(o *state.RunSpec) bool { return stored.Run(o).Phase.Ended() }
	var firings []node.Firing
	w, err := a.store.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		if firings = node.Claim(w, node.Occasion{Now: time.Now(), Ended: ended, Draw: DrawRun}); len(firings) == 0 {
			stored.Workspace = w
			return errNothingDue
		}
		return nil
	})
	if errors.Is(err, errNothingDue) {
		return nil
	} else if err != nil {
		return err
	}
	stored.Workspace = w
	maps.DeleteFunc(stored.Runs, func(id string, _ *state.Run) bool {
		return !slices.ContainsFunc(w.Specs, func(o state.RunSpec) bool { return o.Run == id })
	})
	for _, f := range firings {
		if at := f.At.Format(cron.Layout); f.Skipped != "" {
			a.log.Printf("schedule of %s: skipped the firing of %s, as %s", f.Simulation, at, f.Skipped)
		} else {
			a.log.Printf("schedule of %s: the firing of %s is run %s", f.Simulation, at, f.Run)
		}
	}
	return nil
}

// loseSchedules disarms what a dead agent left, so that no later one takes it up.
func loseSchedules(ctx context.Context, s *store.Store, stored *state.Records) (err error) {
	if len(stored.Workspace.Schedules) > 0 {
		_, err = s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			w.LoseSchedules()
			return nil
		})
	}
	return err
}
