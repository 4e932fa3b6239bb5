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

// Leases answers an acquisition or a renewal.
type Leases struct {
	Format
	Leases []Lease `json:"leases"`
}

// Lease is for its holder's eyes alone: Item has the sensitive columns too.
type Lease struct {
	ID      string          `json:"id"`
	Item    json.RawMessage `json:"item"`
	Expires time.Time       `json:"expires"`
}

// Released answers a release.
type Released struct {
	Format
	IDs []string `json:"released"`
}

func newLeases(leases ...pool.Lease) Leases {
	out := Leases{Format: Current}
	for _, l := range leases {
		out.Leases = append(out.Leases, Lease{l.ID, l.Item, l.Expires.UTC()})
	}
	return out
}

// Demand asks for items.
type Demand struct {
	Pool  string
	Count int
	// For is how long the leases last; 0 means the pool's own setting.
	For time.Duration
	// Wait is how long to wait for items, whoever has them. Settle is how long to
	// wait only for those that no other tool holds.
	Wait, Settle time.Duration
	// OnWait, if set, is told once why there is a wait.
	OnWait func(reason error)
}

// Acquire leases all the items asked for, or none.
func Acquire(ctx context.Context, s *store.Store, d Demand) (Leases, error) {
	if d.Count < 1 {
		return Leases{}, refusal{errBadRequest, fmt.Sprintf("the count must be at least 1, not %d", d.Count)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	state, updates, err := s.Watch(ctx)
	for began := time.Now(); err == nil; err = awaitNews(ctx, state, updates, d.Pool) {
		if err := Serves(state.Workspace, d.Pool); err != nil {
			return Leases{}, err
		}
		leases, err := d.ask(ctx, s)
		if !errors.Is(err, pool.ErrExhausted) {
			return leases, err
		}
		if err := d.giveUp(state, time.Since(began), err); err != nil {
			return Leases{}, err
		}
		if d.OnWait != nil && d.Wait > 0 {
			d.OnWait(err)
			d.OnWait = nil
		}
	}
	return Leases{}, err
}

// ask hears the keeper out even if the caller has left, so as to give back what nobody will hold.
func (d Demand) ask(ctx context.Context, s *store.Store) (Leases, error) {
	asking := context.WithoutCancel(ctx)
	leases, err := s.Acquire(asking, d.Pool, d.Count, d.For)
	if err != nil || ctx.Err() == nil {
		return newLeases(leases...), err
	}
	for _, l := range leases {
		_ = s.ReleaseLease(asking, d.Pool, l.ID) // failing that, it expires
	}
	return Leases{}, ctx.Err()
}

// giveUp returns nil while there is reason to wait for an exhausted pool.
func (d Demand) giveUp(state *state.Records, waited time.Duration, exhausted error) error {
	limit := max(d.Wait, d.Settle)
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
func Renew(ctx context.Context, s *store.Store, name, id string, d time.Duration) (Leases, error) {
	lease, err := s.Renew(ctx, name, id, d)
	return newLeases(lease), err
}

// Release gives back leases of the named pool, or of any. One that is refused does not keep the others from it.
func Release(ctx context.Context, s *store.Store, name string, ids ...string) (Released, error) {
	out := Released{Format: Current, IDs: []string{}}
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
