package apply

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestADestroyFailsIfLeasedItemsCouldNotBeGivenBack(t *testing.T) {
	for ledgerError, fails := range map[string]bool{"": false, "the store is full": true} {
		record := &state.PoolStatus{Error: ledgerError}
		record.Counts.Leased = 1
		stored := &state.Records{Pools: map[string]*state.PoolStatus{"users": record}}
		stored.Workspace = &state.Workspace{Pools: map[string]state.PoolSpec{"users": {CloseBy: time.Unix(1, 0)}}}
		_, err := (&follower{pools: []string{"users"}}).poolOutcome(stored)
		if (err != nil) != fails {
			t.Errorf("with the error %q, the outcome is %v", ledgerError, err)
		}
	}
}
