package ops

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

func TestADestroyFailsIfLeasedItemsCouldNotBeGivenBack(t *testing.T) {
	for ledgerError, fails := range map[string]bool{"": false, "the store is full": true} {
		record := &model.Pool{Error: ledgerError}
		record.Counts.Leased = 1
		state := &store.State{Pools: map[string]*model.Pool{"users": record}}
		state.Workspace = &model.Workspace{Pools: map[string]model.PoolOrder{"users": {CloseBy: time.Unix(1, 0)}}}
		_, err := (&follower{pools: []string{"users"}}).poolOutcome(state)
		if (err != nil) != fails {
			t.Errorf("with the error %q, the outcome is %v", ledgerError, err)
		}
	}
}
