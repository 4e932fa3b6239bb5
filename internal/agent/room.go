package agent

import (
	"context"
	"errors"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// watchRoom drains every run and disarms every schedule while a shared store is short of room. If the store is
// too full to record even that, no guardrail could stop the load either, so the agent halts without the store.
func (a *agent) watchRoom(ctx context.Context) error {
	for said := false; sleep(ctx, diskEvery); {
		low := a.store.CheckCapacity(ctx)
		if !errors.Is(low, state.ErrNearlyFull) {
			said = false
			continue
		}
		if !said {
			said = true
			a.log.Printf("no load may run: %v", low)
		}
		// After any other failure, the next round tries again.
		if err := a.drainAll(ctx, low.Error()); errors.Is(err, state.ErrFull) && a.brakes.Load() == 0 {
			_, _ = a.haltAsked("agent "+a.id, low.Error()) // it goes on trying, and logs that
		}
	}
	return nil
}

// saveTotals lets a run end although the store has no room for its totals. Its figures
// then last only as long as its seconds, so it does not count as passed.
func saveTotals(ctx context.Context, term *store.LeaderTerm, run *state.Run, totals *metrics.Totals) error {
	err := term.PutTotals(ctx, run.ID, totals)
	if !errors.Is(err, state.ErrFull) {
		return err
	}
	if !run.Phase.Ended() {
		return nil // watchRoom drains it
	}
	reason := "its totals could not be saved, because " + err.Error()
	run.Gaps = append(run.Gaps, state.Gap{At: run.Elapsed, Reason: reason})
	if run.Result == state.ResultPassed {
		run.Result, run.Reason = state.ResultStopped, "incomplete: "+reason
	}
	return nil
}
