package agent

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// settleTimeout is the timeout of the leader lease that a command takes to settle a store, that is, to clean up after
// dead agents. Agents wait this long if the command dies.
const settleTimeout = 5 * time.Second

// Open opens a data folder's store. If the folder has no agent, Open settles it: whatever the records say is running
// died with the last agent. Its runs are recorded as lost, so that no later agent resumes them, and the items that it
// held become dirty.
func Open(ctx context.Context, folder datadir.Folder, timeout time.Duration) (*store.Store, error) {
	s, err := store.Open(ctx, folder, timeout)
	if err != nil || !s.OwnsServer() {
		return s, err
	}
	records, err := s.Read(ctx)
	if err == nil && needsSettling(records) {
		err = asLeader(ctx, s, records, func(term *store.LeaderTerm) error { return settle(ctx, s, term, records) })
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Settle does for a shared store what Open does for a folder's, if no agent can be sending and none has sent a
// heartbeat for silentFor. Otherwise it changes nothing.
func Settle(ctx context.Context, s *store.Store, silentFor time.Duration) error {
	// The clock is read first, so that no silence looks longer than it was.
	now, err := s.Now(ctx)
	if err != nil {
		return err
	}
	records, err := s.Read(ctx)
	if err != nil || !needsSettling(records) || !node.StoredStateOf(records, records.Lease).Unattended(now, silentFor) {
		return err
	}
	err = asLeader(ctx, s, records, func(term *store.LeaderTerm) error {
		// An agent or a spec may have come before the term began.
		records, err := s.Read(ctx)
		if err != nil || !node.StoredStateOf(records, nil).Unattended(term.StartedAt, silentFor) {
			return err
		}
		if err := settle(ctx, s, term, records); err != nil {
			return err
		}
		term.MarkTakeoverDone()
		return nil
	})
	if errors.Is(err, state.ErrNotLeader) {
		return nil // the new leader will do it
	}
	return err
}

// needsSettling reports whether the records describe anything that needs an agent.
func needsSettling(records *state.Records) bool {
	for _, p := range records.Pools {
		if p.Busy || p.Outside > 0 {
			return true
		}
	}
	return len(records.Agents)+len(records.Workspace.Schedules) > 0 || !records.RunsEnded()
}

func asLeader(ctx context.Context, s *store.Store, records *state.Records, work func(*store.LeaderTerm) error) error {
	term, err := s.Campaign(ctx, "command-"+uuid.NewString()[:8], settleTimeout, records.Lease)
	if err != nil {
		return err
	}
	return errors.Join(work(term), term.Resign(ctx))
}

func settle(ctx context.Context, s *store.Store, term *store.LeaderTerm, records *state.Records) error {
	for _, spec := range records.Workspace.Specs {
		if run := records.Run(&spec); !run.Phase.Ended() {
			if err := settleRun(ctx, s, term, &spec, run); err != nil {
				return err
			}
		}
	}
	if len(records.Workspace.Schedules) > 0 {
		_, err := s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
			w.LoseSchedules()
			return nil
		})
		if err != nil {
			return err
		}
	}
	for name, spec := range records.Workspace.Pools {
		// An agent that left its heartbeat behind may have died between saving a ledger and writing its record.
		if status := *records.Pool(name); len(records.Agents) > 0 || status.Busy || status.Outside > 0 {
			if err := settlePool(ctx, s, term, spec, status); err != nil {
				return err
			}
		}
	}
	for id := range records.Agents {
		if err := s.RemoveAgent(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func settleRun(ctx context.Context, s *store.Store, term *store.LeaderTerm, spec *state.RunSpec, run *state.Run) error {
	// A lost run is stopped whatever its thresholds say, so an error in reading them is ignored.
	thresholds, _ := appliedThresholds(ctx, s, run.Config, run.Simulation, run.SearchStep)
	totals, err := s.Totals(ctx, run.ID, verdict.Windows(thresholds)...)
	if err != nil {
		return err
	}
	if s.Shared() {
		coordinator.Abandon(time.Now(), spec, run, thresholds, totals)
	} else {
		coordinator.MarkLost(time.Now(), run, thresholds, totals)
	}
	if err := node.TolerateUnsavedTotals(run, term.PutTotals(ctx, run.ID, totals)); err != nil {
		return err
	}
	return term.PutRun(ctx, run)
}

// settlePool takes back the items of a pool that agents held, and corrects its record.
func settlePool(
	ctx context.Context, s *store.Store, term *store.LeaderTerm, spec state.PoolSpec, old state.PoolStatus,
) error {
	status := old
	ledgerStore, ledger, err := s.OpenLedger(ctx, old)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		// One unreadable ledger must not keep every command out of the store.
		status.Error, status.Busy, status.Outside = err.Error(), false, 0
	default:
		now := time.Now()
		ledger.ForfeitAll()
		ledger.Advance(now, pool.Conditions{CloseBy: spec.CloseBy})
		if err := ledgerStore.Save(ctx, ledger); err != nil {
			return err
		}
		status = ledgerStore.Status(ledger, now)
	}
	if reflect.DeepEqual(status, old) {
		return nil
	}
	return term.PutPool(ctx, &status)
}

// appliedThresholds compiles the thresholds of a simulation as it was applied. step may be nil.
func appliedThresholds(
	ctx context.Context, s *store.Store, config, simulation string, step *state.SearchStep,
) ([]*program.Threshold, error) {
	thresholds, err := readThresholds(ctx, s, config, simulation)
	if step != nil {
		for _, t := range thresholds {
			t.Window = step.Judged
		}
	}
	return thresholds, err
}

// readThresholds needs no key: if the sources cannot be unsealed, it uses their unencrypted overview.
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
