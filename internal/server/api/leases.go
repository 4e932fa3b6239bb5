package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// retryInterval is how often Acquire retries. An item can be free before its pool's record says so.
const retryInterval = 250 * time.Millisecond

// LeasesResponse is the response to acquiring or renewing leases.
type LeasesResponse struct {
	Format
	Leases []GrantedLease `json:"leases"`
}

// GrantedLease is a lease with its item. Only its holder may see it, since Item includes the sensitive columns.
type GrantedLease struct {
	ID      string          `json:"id"`
	Item    json.RawMessage `json:"item"`
	Expires time.Time       `json:"expires"`
}

// ReleaseResponse lists the leases that were released.
type ReleaseResponse struct {
	Format
	IDs []string `json:"released"`
}

func newLeasesResponse(leases ...pool.Lease) LeasesResponse {
	out := LeasesResponse{Format: CurrentFormat}
	for _, l := range leases {
		out.Leases = append(out.Leases, GrantedLease{l.ID, l.Item, l.Expires.UTC()})
	}
	return out
}

// AcquireRequest asks for leases on a pool's items.
type AcquireRequest struct {
	Pool  string
	Count int
	// Duration is how long the leases last; 0 means the pool's own setting.
	Duration time.Duration
	// Wait is how long to wait for items, whoever holds them. InternalWait is how long to wait for items that simload
	// itself is using or restoring, as opposed to items leased to other tools.
	Wait, InternalWait time.Duration
	// OnWait, if set, is called once with the reason for waiting.
	OnWait func(reason error)
}

// Acquire leases all the items requested, or none.
func Acquire(ctx context.Context, s *store.Store, req AcquireRequest) (LeasesResponse, error) {
	if req.Count < 1 {
		return LeasesResponse{}, detailedError{errBadRequest, fmt.Sprintf("the count must be at least 1, not %d", req.Count)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	records, updates, err := s.Watch(ctx)
	for began := time.Now(); err == nil; err = awaitPoolChange(ctx, records, updates, req.Pool) {
		if err := CheckPoolOpen(records.Workspace, req.Pool); err != nil {
			return LeasesResponse{}, err
		}
		leases, err := req.tryAcquire(ctx, s)
		if !errors.Is(err, pool.ErrExhausted) {
			return leases, err
		}
		if err := req.checkWait(records, time.Since(began), err); err != nil {
			return LeasesResponse{}, err
		}
		if req.OnWait != nil && req.Wait > 0 {
			req.OnWait(err)
			req.OnWait = nil
		}
	}
	return LeasesResponse{}, err
}

// tryAcquire asks the allocator once. It waits for the reply even if ctx is canceled, and then releases the leases.
func (req AcquireRequest) tryAcquire(ctx context.Context, s *store.Store) (LeasesResponse, error) {
	detached := context.WithoutCancel(ctx)
	leases, err := s.Acquire(detached, req.Pool, req.Count, req.Duration)
	if err != nil || ctx.Err() == nil {
		return newLeasesResponse(leases...), err
	}
	for _, l := range leases {
		_ = s.ReleaseLease(detached, req.Pool, l.ID) // if this fails, the lease expires
	}
	return LeasesResponse{}, ctx.Err()
}

// checkWait returns nil if Acquire should keep waiting for an exhausted pool, and otherwise the error to return.
func (req AcquireRequest) checkWait(records *state.Records, waited time.Duration, exhausted error) error {
	limit := max(req.Wait, req.InternalWait)
	if r := records.Pools[req.Pool]; r != nil && r.Revision == records.Workspace.Pools[req.Pool].Revision {
		c := r.Counts
		switch usable := c.Free + c.Leased + c.Dirty + c.Restoring; {
		case usable < req.Count && r.Unknown > 0:
			return fmt.Errorf("%w; the pool's ledger was damaged: see `simload pool status`", exhausted)
		case usable < req.Count && usable+c.Quarantined >= req.Count:
			return fmt.Errorf("%w; `simload pool status` says why items are quarantined", exhausted)
		case usable < req.Count:
			return fmt.Errorf("%w; ask for fewer, or add items to the pool", exhausted)
		case usable-r.Outside < req.Count:
			limit = req.Wait
		}
		if problem := records.PoolProblem(req.Pool); waited >= limit && problem != "" {
			return fmt.Errorf("%w; checks get no verdict (%s), and `simload pool restore` tries them again", exhausted, problem)
		}
	}
	if waited >= limit {
		return exhausted
	}
	return nil
}

// awaitPoolChange applies updates to records until one may affect the pool, or retryInterval has passed.
func awaitPoolChange(ctx context.Context, records *state.Records, updates <-chan state.Update, name string) error {
	for retry := time.After(retryInterval); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-retry:
			return nil
		case u := <-updates:
			if err := records.Apply(u); err != nil || u.Workspace != nil || u.Pool != nil && u.Pool.Name == name {
				return err
			}
		}
	}
}

// Renew extends a lease to d from now; 0 means the pool's own setting. An empty name matches any pool.
func Renew(ctx context.Context, s *store.Store, name, id string, d time.Duration) (LeasesResponse, error) {
	lease, err := s.Renew(ctx, name, id, d)
	return newLeasesResponse(lease), err
}

// Release releases leases of the named pool, or of any pool if name is empty. It continues after an error.
func Release(ctx context.Context, s *store.Store, name string, ids ...string) (ReleaseResponse, error) {
	out := ReleaseResponse{Format: CurrentFormat, IDs: []string{}}
	var errs []error
	for _, id := range ids {
		if err := s.ReleaseLease(ctx, name, id); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, err))
		} else {
			out.IDs = append(out.IDs, id)
		}
	}
	return out, errors.Join(errs...)
}
