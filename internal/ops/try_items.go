package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/pool"
	"github.com/simload/simload/internal/web"
)

// lender stands in for the keeper in a trial. It leases each item as any other
// tool would, or, from a pool that has not been applied, takes it unchecked.
type lender struct {
	workspace *Workspace
	program   *compile.Program
	notice    func(string)
	leases    []string
	// unleased counts, by pool, the items that were used without a lease.
	unleased map[string]int
}

// answer gives only what a client is waiting for, since a trial needs no stock.
func (l *lender) answer(ctx context.Context, requests []pool.Request) (replies []pool.Reply, err error) {
	for _, r := range requests {
		if min(r.Lease, r.Waiting) == 0 {
			continue
		}
		row, err := l.item(ctx, l.program.Pool(r.Pool))
		if err != nil {
			return nil, err
		}
		replies = append(replies, pool.Reply{Pool: r.Pool, Leased: []pool.Grant{{Item: row}}})
	}
	return replies, nil
}

func (l *lender) item(ctx context.Context, p *compile.Pool) (row string, err error) {
	leased, err := l.workspace.Acquire(ctx, web.Demand{Pool: p.Name, Count: 1})
	if err == nil {
		l.leases = append(l.leases, leased.Leases[0].ID)
		return string(leased.Leases[0].Item), nil
	}
	if !errors.Is(err, errNoStore) && !errors.Is(err, pool.ErrUnknown) && !errors.Is(err, pool.ErrClosed) {
		return "", err
	}
	if !p.Reuse {
		return "", fmt.Errorf("pool.%s has reuse = false, so its items need a record of their use; run `simload apply -target pool.%[1]s` first", p.Name)
	}
	used := l.unleased[p.Name]
	if l.unleased[p.Name]++; used == 0 {
		l.notice(fmt.Sprintf("pool.%s has not been applied, so its first item is used, unchecked and with no lease.", p.Name))
	}
	return p.Rows[used%len(p.Rows)], nil
}

func (l *lender) release(ctx context.Context) (err error) {
	if len(l.leases) > 0 {
		_, err = l.workspace.Release(ctx, l.leases)
	}
	return err
}
