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

// askEvery catches an item that is free before its pool's record says so.
const askEvery = 250 * time.Millisecond

// LeasesResponse answers an acquisition or a renewal.
type LeasesResponse struct {
	Format
	Leases []GrantedLease `json:"leases"`
}

// GrantedLease is for its holder's eyes alone: Item has the sensitive columns too.
type GrantedLease struct {
	ID      string          `json:"id"`
	Item    json.RawMessage `json:"item"`
	Expires time.Time       `json:"expires"`
}

// ReleaseResponse answers a release.
type ReleaseResponse struct {
	Format
	IDs []string `json:"released"`
}

func newLeases(leases ...pool.Lease) LeasesResponse {
	out := LeasesResponse{Format: CurrentFormat}
	for _, l := range leases {
		out.Leases = append(out.Leases, GrantedLease{l.ID, l.Item, l.Expires.UTC()})
	}
	return out
}

// AcquireRequest asks for items.
type AcquireRequest struct {
	Pool  string
	Count int
	// Duration is how long the leases last; 0 means the pool's own setting.
	Duration time.Duration
	// Wait is how long to wait for items, whoever has them. InternalWait is how long to
	// wait only for those that no other tool holds.
	Wait, InternalWait time.Duration
	// OnWait, if set, is told once why there is a wait.
	OnWait func(reason error)
}

// Acquire leases all the items asked for, or none.
func Acquire(ctx context.Context, s *store.Store, d AcquireRequest) (LeasesResponse, error) {
	if d.Count < 1 {
		return LeasesResponse{}, refusal{errBadRequest, fmt.Sprintf("the count must be at least 1, not %d", d.Count)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	state, updates, err := s.Watch(ctx)
	for began := time.Now(); err == nil; err = awaitNews(ctx, state, updates, d.Pool) {
		if err := CheckPoolOpen(state.Workspace, d.Pool); err != nil {
			return LeasesResponse{}, err
		}
		leases, err := d.ask(ctx, s)
		if !errors.Is(err, pool.ErrExhausted) {
			return leases, err
		}
		if err := d.giveUp(state, time.Since(began), err); err != nil {
			return LeasesResponse{}, err
		}
		if d.OnWait != nil && d.Wait > 0 {
			d.OnWait(err)
			d.OnWait = nil
		}
	}
	return LeasesResponse{}, err
}

// ask hears the keeper out even if the caller has left, so as to give back what nobody will hold.
func (d AcquireRequest) ask(ctx context.Context, s *store.Store) (LeasesResponse, error) {
	asking := context.WithoutCancel(ctx)
	leases, err := s.Acquire(asking, d.Pool, d.Count, d.Duration)
	if err != nil || ctx.Err() == nil {
		return newLeases(leases...), err
	}
	for _, l := range leases {
		_ = s.ReleaseLease(asking, d.Pool, l.ID) // failing that, it expires
	}
	return LeasesResponse{}, ctx.Err()
}

// giveUp returns nil while there is reason to wait for an exhausted pool.
func (d AcquireRequest) giveUp(state *state.Records, waited time.Duration, exhausted error) error {
	limit := max(d.Wait, d.InternalWait)
	if r := state.Pools[d.Pool]; r != nil && r.Revision == state.Workspace.Pools[d.Pool].Revision {
		c := r.Counts
		switch usable := c.Free + c.Leased + c.Dirty + c.Restoring; {
		case usable < d.Count && r.Unknown > 0:
			return fmt.Errorf("%w; the pool's ledger was damaged: see `simload pool status`", exhausted)
		case usable < d.Count && usable+c.Quarantined >= d.Count:
			return fmt.Errorf("%w; `simload pool status` says why items are quarantined", exhausted)
		case usable < d.Count:
			return fmt.Errorf("%w; ask for fewer, or add items to the pool", exhausted)
		case usable-r.Outside < d.Count:
			limit = d.Wait
		}
		if problem := state.PoolProblem(d.Pool); waited >= limit && problem != "" {
			return fmt.Errorf("%w; checks get no verdict (%s), and `simload pool restore` tries them again", exhausted, problem)
		}
	}
	if waited >= limit {
		return exhausted
	}
	return nil
}

// awaitNews returns when the pool may have more to give.
func awaitNews(ctx context.Context, state *state.Records, updates <-chan state.Update, name string) error {
	for again := time.After(askEvery); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-again:
			return nil
		case u := <-updates:
			if err := state.Apply(u); err != nil || u.Workspace != nil || u.Pool != nil && u.Pool.Name == name {
				return err
			}
		}
	}
}

// Renew makes a lease last for d from now; 0 means the pool's own setting. An empty name is any pool.
func Renew(ctx context.Context, s *store.Store, name, id string, d time.Duration) (LeasesResponse, error) {
	lease, err := s.Renew(ctx, name, id, d)
	return newLeases(lease), err
}

// Release gives back leases of the named pool, or of any. One that is refused does not keep the others from it.
func Release(ctx context.Context, s *store.Store, name string, ids ...string) (ReleaseResponse, error) {
	out := ReleaseResponse{Format: CurrentFormat, IDs: []string{}}
	var refused []error
	for _, id := range ids {
		if err := s.ReleaseLease(ctx, name, id); err != nil {
			refused = append(refused, fmt.Errorf("%s: %w", id, err))
		} else {
			out.IDs = append(out.IDs, id)
		}
	}
	return out, errors.Join(refused...)
}
