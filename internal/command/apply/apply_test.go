package apply

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestVerdictOnAnEndedRun(t *testing.T) {
	const passed, failed, stopped = state.ResultPassed, state.ResultFailed, state.ResultStopped
	first, second := runWait{changedByUs: true, revision: 1}, runWait{changedByUs: true, revision: 2}
	destroyed, broken := &state.Stop{Reason: "destroyed"}, &state.Stop{Reason: "no provider", Early: true, Error: true}
	unmet := []state.ThresholdResult{{Verdict: state.Failed}}
	for _, c := range []struct {
		name    string
		wait    runWait
		run     state.Run
		result  state.Result
		failure string
	}{
		{"it passed", first, state.Run{Revision: 1, Result: passed}, passed, ""},
		{"it failed", second, state.Run{Revision: 2, Result: failed}, failed, ""},
		{"another apply changed it", first, state.Run{Revision: 2, Result: passed}, passed, ""},
		{"the change came too late", second, state.Run{Revision: 1, Result: passed}, passed, "before the change reached it"},
		{"destroyed under its apply", first, state.Run{Revision: 1, Result: passed, Stop: destroyed}, stopped, ""},
		{"destroyed by this command", runWait{}, state.Run{Revision: 1, Result: failed, Stop: destroyed}, failed, ""},
		{"cut short by this command", runWait{}, state.Run{Result: stopped, Stop: destroyed}, passed, ""},
		{"cut short while failing", runWait{}, state.Run{Result: stopped, Stop: destroyed, Thresholds: unmet}, failed, ""},
		{"cut short with a gap", runWait{}, state.Run{Result: stopped, Stop: destroyed, Gaps: []state.Gap{{}}}, stopped, ""},
		{"found stopped", runWait{alreadyEnded: true}, state.Run{Result: stopped, Stop: broken}, stopped, ""},
		{"it could not start", first, state.Run{Result: stopped, Stop: broken}, stopped, "no provider"},
	} {
		result, failure := c.wait.result(&c.run)
		if result != c.result || (failure == nil) != (c.failure == "") ||
			failure != nil && !strings.Contains(failure.Error(), c.failure) {
			t.Errorf("%s: got %q and %v, want %q and %q", c.name, result, failure, c.result, c.failure)
		}
	}
}

func TestADestroyFailsIfLeasedItemsCouldNotBeGivenBack(t *testing.T) {
	for ledgerError, fails := range map[string]bool{"": false, "the store is full": true} {
		record := &state.PoolStatus{Error: ledgerError}
		record.Counts.Leased = 1
		stored := &state.Records{Pools: map[string]*state.PoolStatus{"users": record}}
		stored.Workspace = &state.Workspace{Pools: map[string]state.PoolSpec{"users": {CloseBy: time.Unix(1, 0)}}}
		_, err := (&follower{pending: pending{pools: []string{"users"}}}).poolOutcome(stored)
		if (err != nil) != fails {
			t.Errorf("with the error %q, the outcome is %v", ledgerError, err)
		}
	}
}
