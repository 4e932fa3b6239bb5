package agent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/pool"
	"github.com/simload/simload/internal/store"
)

// inherit reads the ledger that an earlier agent left.
func inherit(ctx context.Context, s *store.Store, record model.Pool) (*store.Book, *pool.Ledger, error) {
	book, pages, err := s.OpenBook(ctx, record.Name)
	if err != nil {
		return nil, nil, err
	}
	return book, pool.Load(book.Terms(), pages, record), nil
}

// settlePools makes the ledgers and records true of a store that has no agent.
// An agent that left its heartbeat behind may have died between a page and a record.
func settlePools(ctx context.Context, s *store.Store, term *store.Term, state *store.State) error {
	for name, order := range state.Workspace.Pools {
		record := *cmp.Or(state.Pools[name], &model.Pool{Name: name})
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

func settlePool(ctx context.Context, s *store.Store, order model.PoolOrder, record model.Pool) (model.Pool, error) {
	book, ledger, err := inherit(ctx, s, record)
	if err != nil {
		// One unreadable ledger must not keep every command out of the store.
		record.Error, record.Busy, record.Outside = err.Error(), false, 0
		return record, ctx.Err()
	}
	now := time.Now()
	ledger.ForfeitAll()
	ledger.Advance(now, pool.Circumstances{CloseBy: order.CloseBy})
	return ledger.Record(now), book.Save(ctx, ledger)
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
	if len(expired) == 0 {
		return
	}
	for _, id := range expired {
		k.gone[id] = true
		delete(k.state.Agents, id)
	}
	gone := func(holder string) bool { return k.gone[agentOf(holder)] }
	maps.DeleteFunc(k.exchanges, func(holder string, _ exchange) bool { return gone(holder) })
	for _, p := range k.pools {
		if p.ledger != nil {
			p.ledger.ForfeitIf(now, gone)
		}
	}
}

// departed reports whether a holder in an inherited ledger is past using its items. A
// record is removed only once its agent has expired; the embedded agent has no peers.
func (k *keeper) departed(holder string) bool {
	a := k.state.Agents[agentOf(holder)]
	return !k.store.Shared() || a == nil || a.Gone || k.gone[a.ID]
}

// unheard reports whether a holder's agent has no heartbeat. If it expired in an
// earlier term, nobody would take back what it was lent.
func (k *keeper) unheard(holder string) bool {
	id := agentOf(holder)
	return k.store.Shared() && k.state.Agents[id] == nil && !k.gone[id]
}

func agentOf(holder string) string {
	id, _, _ := strings.Cut(holder, ".")
	return id
}
