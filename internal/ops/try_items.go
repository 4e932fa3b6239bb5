package ops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/server/api"
)

const (
	// leaseMargin is what a test's leases last beyond its timeout, for on_stop and restoring.
	leaseMargin = 5 * time.Minute
	renewAfter  = time.Minute
)

// lender stands in for the keeper in a trial or a test. It leases each item as any
// other tool would, or, from a pool that has not been applied, takes it from the files.
type lender struct {
	workspace *Workspace
	program   *program.Program
	notice    func(string)
	// term is how long a lease lasts; 0 is the pool's own setting.
	term    time.Duration
	leases  []string
	renewed time.Time
	// unleased counts, by pool, the items that were used without a lease.
	unleased map[string]int
}

// answer gives a trial only what a client is waiting for, since it needs no stock.
func (l *lender) answer(ctx context.Context, requests []pool.Request) (replies []pool.Reply, err error) {
	for _, r := range requests {
		if min(r.Lease, r.Waiting) == 0 {
			continue
		}
		row, _, err := l.item(ctx, l.program.Pool(r.Pool))
		if err != nil {
			return nil, err
		}
		if l.unleased[r.Pool] == 1 {
			l.notice(fmt.Sprintf("pool.%s has not been applied, so its first item is used, unchecked and with no lease.", r.Pool))
		}
		replies = append(replies, pool.Reply{Pool: r.Pool, Leased: []pool.Grant{{Item: row}}})
	}
	return replies, nil
}

// fresh is item, but never gives the same one twice.
func (l *lender) fresh(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if used := l.unleased[p.Name]; used > 0 && used == len(p.Rows) {
		return "", false, fmt.Errorf("pool.%s has no item left for this test", p.Name)
	}
	return l.item(ctx, p)
}

func (l *lender) item(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if l.unleased[p.Name] == 0 {
		got, err := Acquire(ctx, l.workspace, api.AcquireRequest{Pool: p.Name, Count: 1, Duration: l.term, InternalWait: firstChecks})
		if err == nil {
			if l.leases = append(l.leases, got.Leases[0].ID); len(l.leases) == 1 {
				l.renewed = time.Now()
			}
			return string(got.Leases[0].Item), true, nil
		}
		if !errors.Is(err, errNoStore) && !errors.Is(err, pool.ErrUnknown) && !errors.Is(err, pool.ErrClosed) {
			return "", false, err
		}
	}
	if !p.Reuse {
		return "", false, fmt.Errorf("pool.%s has reuse = false, so its items need a record of their use; run `simload apply -target pool.%[1]s` first", p.Name)
	}
	used := l.unleased[p.Name]
	l.unleased[p.Name]++
	return p.Rows[used%len(p.Rows)], false, nil
}

// renew gives the leases their full term again, unless that was lately done.
func (l *lender) renew(ctx context.Context) (err error) {
	if time.Since(l.renewed) < renewAfter {
		return nil
	}
	l.renewed = time.Now()
	for _, id := range l.leases {
		if _, err = Renew(ctx, l.workspace, id, l.term); err != nil {
			break
		}
	}
	return err
}

// release leaves the leases of a halted workspace to lapse, rather than start an agent in it.
func (l *lender) release(ctx context.Context, s *sender) (err error) {
	if len(l.leases) > 0 && !s.wasHalted() {
		_, err = Release(ctx, l.workspace, l.leases)
	}
	return err
}
