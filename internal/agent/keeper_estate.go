package agent

import (
	"context"
	"reflect"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// settlePools makes the ledgers and records true of a store that has no agent.
// An agent that left its heartbeat behind may have died between a page and a record.
func settlePools(ctx context.Context, s *store.Store, term *store.LeaderTerm, state *state.Records) error {
	for name, order := range state.Workspace.Pools {
		record := *state.Pool(name)
		if len(state.Agents) == 0 && !record.Busy && record.Outside == 0 {
			continue
		}
		settled, err := settlePool(ctx, s, order, record)
		if err == nil && !reflect.DeepEqual(settled, record) {
			err = term.PutPool(ctx, &settled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func settlePool(ctx context.Context, s *store.Store, order state.PoolSpec, record state.PoolStatus) (state.PoolStatus, error) {
	book, ledger, err := s.OpenLedger(ctx, record)
	if err != nil {
		// One unreadable ledger must not keep every command out of the store.
		record.Error, record.Busy, record.Outside = err.Error(), false, 0
		return record, ctx.Err()
	}
	now := time.Now()
	ledger.ForfeitAll()
	ledger.Advance(now, pool.Conditions{CloseBy: order.CloseBy})
	if err := book.Save(ctx, ledger); err != nil {
		return record, err
	}
	return book.Status(ledger, now), nil
}

// forfeitAgent takes back all that an agent holds, and lends it nothing more.
// It is safe for concurrent use, and does not wait.
func (k *keeper) forfeitAgent(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.expired = append(k.expired, id)
}

func (k *keeper) forfeitExpired(now time.Time) {
	k.mu.Lock()
	expired := k.expired
	k.expired = nil
	k.mu.Unlock()
	for _, id := range expired {
		delete(k.state.Agents, id)
	}
	k.desk.Expire(now, expired)
}

// ledgers yields those that have been read, by pool.
func (k *keeper) ledgers(yield func(string, *pool.Ledger) bool) {
	for name, p := range k.pools {
		if p.ledger != nil && !yield(name, p.ledger) {
			return
		}
	}
}

// survivors are the agents that may still use what an earlier keeper lent them. The embedded agent has no peers.
func (k *keeper) survivors() map[string]*state.Agent {
	if !k.store.Shared() {
		return nil
	}
	return k.state.Agents
}
