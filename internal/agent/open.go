package agent

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// Open opens a folder's store. If it has no agent, whatever it says is running
// died with the last one, and is recorded as lost, so that no later agent takes
// it up. What it held of the pools goes dirty.
func Open(ctx context.Context, folder datadir.Folder, patience time.Duration) (*store.Store, error) {
	s, err := store.Open(ctx, folder, patience)
	if err != nil || !s.OwnsServer() {
		return s, err
	}
	if err := bury(ctx, s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// settleTerm is how long agents wait for a command that died while it settled.
const settleTerm = 5 * time.Second

func bury(ctx context.Context, s *store.Store) error {
	state, err := s.Read(ctx)
	if err != nil || !unsettled(state) {
		return err
	}
	return asCoordinator(ctx, s, state, func(term *store.LeaderTerm) error { return settle(ctx, s, term, state) })
}

// Settle does for a shared store what Open does for a folder's, if no agent can
// be sending and none has been heard for a time. Otherwise it changes nothing.
func Settle(ctx context.Context, s *store.Store, silentFor time.Duration) error {
	// The clock is read first, so that no silence looks longer than it was.
	now, err := s.Now(ctx)
	if err != nil {
		return err
	}
	stored, err := s.Read(ctx)
	if err != nil || !unsettled(stored) || !estateOf(stored, stored.Lease).Unattended(now, silentFor) {
		return err
	}
	err = asCoordinator(ctx, s, stored, func(term *store.LeaderTerm) error {
		// An agent or an order may have come before the term began.
		state, err := s.Read(ctx)
		if err != nil || !estateOf(state, nil).Unattended(term.StartedAt, silentFor) {
			return err
		}
		if err := settle(ctx, s, term, state); err != nil {
			return err
		}
		term.MarkTakeoverDone()
		return nil
	})
	if errors.Is(err, state.ErrNotLeader) {
		return nil // it is now up to whoever has the lease
	}
	return err
}

// unsettled reports whether the records speak of anything that needs an agent.
func unsettled(state *state.Records) bool {
	for _, p := range state.Pools {
		if p.Busy || p.Outside > 0 {
			return true
		}
	}
	return len(state.Agents)+len(state.Workspace.Schedules) > 0 || !state.RunsEnded()
}

func asCoordinator(ctx context.Context, s *store.Store, state *state.Records, work func(*store.LeaderTerm) error) error {
	term, err := s.Campaign(ctx, "command-"+uuid.NewString()[:8], settleTerm, state.Lease)
	if err != nil {
		return err
	}
	return errors.Join(work(term), term.Resign(ctx))
}

func settle(ctx context.Context, s *store.Store, term *store.LeaderTerm, state *state.Records) error {
	for i := range state.Workspace.Specs {
		order := &state.Workspace.Specs[i]
		if run := state.Run(order); !run.Phase.Ended() {
			if err := lose(ctx, s, term, order, run); err != nil {
				return err
			}
		}
	}
	if err := loseSchedules(ctx, s, state); err != nil {
		return err
	}
	if err := settlePools(ctx, s, term, state); err != nil {
		return err
	}
	for id := range state.Agents {
		if err := s.RemoveAgent(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func lose(ctx context.Context, s *store.Store, term *store.LeaderTerm, order *state.RunSpec, run *state.Run) error {
	// A lost run is stopped whatever its thresholds say, so it can do without them.
	thresholds, _ := appliedThresholds(ctx, s, run.Config, run.Simulation, run.SearchStep)
	totals, err := s.Totals(ctx, run.ID, verdict.Windows(thresholds)...)
	if err != nil {
		return err
	}
	if s.Shared() {
		coordinator.Abandon(time.Now(), order, run, thresholds, totals)
	} else {
		coordinator.MarkLost(time.Now(), run, thresholds, totals)
	}
	if err := saveTotals(ctx, term, run, totals); err != nil {
		return err
	}
	return term.PutRun(ctx, run)
}

// appliedThresholds compiles the thresholds of a simulation as it was applied. trial may be nil.
func appliedThresholds(ctx context.Context, s *store.Store, config, simulation string, trial *state.SearchStep) ([]*program.Threshold, error) {
	thresholds, err := readThresholds(ctx, s, config, simulation)
	if trial != nil {
		for _, t := range thresholds {
			t.Window = trial.Judged
		}
	}
	return thresholds, err
}

// readThresholds needs no key.
func readThresholds(ctx context.Context, s *store.Store, config, simulation string) ([]*program.Threshold, error) {
	sources, err := s.Sources(ctx, config)
	if keyring.IsKeyError(err) {
		o, err := s.Overview(ctx, config)
		return o.Simulations[simulation].CompileThresholds(), err
	} else if err != nil {
		return nil, err
	}
	cfg, diags := sources.Load()
	if diags.HasErrors() {
		return nil, diags
	}
	thresholds, diags := compile.Thresholds(cfg, simulation)
	if diags.HasErrors() {
		return nil, diags
	}
	return thresholds, nil
}
