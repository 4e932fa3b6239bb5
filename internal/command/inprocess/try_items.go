package inprocess

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/server/api"
)

const (
	// leaseMargin is what a test's leases last beyond its timeout, for on_stop and restoring.
	LeaseMargin = 5 * time.Minute
	renewAfter  = time.Minute
)

// lender stands in for the keeper in a trial or a test. It leases each item as any
// other tool would, or, from a pool that has not been applied, takes it from the files.
type Leaser struct {
	Workspace *workspace.Workspace
	Program   *program.Program
	Notice    func(string)
	// term is how long a lease lasts; 0 is the pool's own setting.
	Duration time.Duration
	leases   []string
	renewed  time.Time
	// unleased counts, by pool, the items that were used without a lease.
	Unleased map[string]int
}

// answer gives a trial only what a client is waiting for, since it needs no stock.
func (l *Leaser) Answer(ctx context.Context, requests []pool.Request) (replies []pool.Reply, err error) {
	for _, r := range requests {
		if min(r.Lease, r.Waiting) == 0 {
			continue
		}
		row, _, err := l.acquire(ctx, l.Program.Pool(r.Pool))
		if err != nil {
			return nil, err
		}
		if l.Unleased[r.Pool] == 1 {
			l.Notice(fmt.Sprintf("pool.%s has not been applied, so its first item is used, unchecked and with no lease.", r.Pool))
		}
		replies = append(replies, pool.Reply{Pool: r.Pool, Leased: []pool.Grant{{Item: row}}})
	}
	return replies, nil
}

// fresh is item, but never gives the same one twice.
func (l *Leaser) Next(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if used := l.Unleased[p.Name]; used > 0 && used == len(p.Rows) {
		return "", false, fmt.Errorf("pool.%s has no item left for this test", p.Name)
	}
	return l.acquire(ctx, p)
}

func (l *Leaser) acquire(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if l.Unleased[p.Name] == 0 {
		got, err := poolctl.Acquire(ctx, l.Workspace, api.AcquireRequest{Pool: p.Name, Count: 1, Duration: l.Duration, InternalWait: poolctl.FirstCheckTimeout})
		if err == nil {
			if l.leases = append(l.leases, got.Leases[0].ID); len(l.leases) == 1 {
				l.renewed = time.Now()
			}
			return string(got.Leases[0].Item), true, nil
		}
		if !errors.Is(err, workspace.ErrNoStore) && !errors.Is(err, pool.ErrUnknown) && !errors.Is(err, pool.ErrClosed) {
			return "", false, err
		}
	}
	if !p.Reuse {
		return "", false, fmt.Errorf("pool.%s has reuse = false, so its items need a record of their use; run `simload apply -target pool.%[1]s` first", p.Name)
	}
	used := l.Unleased[p.Name]
	l.Unleased[p.Name]++
	return p.Rows[used%len(p.Rows)], false, nil
}

// renew gives the leases their full term again, unless that was lately done.
func (l *Leaser) Renew(ctx context.Context) (err error) {
	if time.Since(l.renewed) < renewAfter {
		return nil
	}
	l.renewed = time.Now()
	for _, id := range l.leases {
		if _, err = poolctl.Renew(ctx, l.Workspace, id, l.Duration); err != nil {
			break
		}
	}
	return err
}

// release leaves the leases of a halted workspace to lapse, rather than start an agent in it.
func (l *Leaser) Release(ctx context.Context, s *Runner) (err error) {
	if len(l.leases) > 0 && !s.WasHalted() {
		_, err = poolctl.Release(ctx, l.Workspace, l.leases)
	}
	return err
}
