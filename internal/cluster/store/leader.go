package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/state"
)

// LeaderTerm is one agent's time as the coordinator. Its methods may be called at once, for different records.
type LeaderTerm struct {
	Epoch int64
	// StartedAt is on the store's clock.
	StartedAt time.Time
	// Previous is the lease that the term replaced, or nil.
	Previous *state.LeaderLease

	store *Store
	agent string

	mu sync.Mutex
	// previousLeader is the lease's Former.
	previousLeader string
	// revisions are by key. Each was the key's at a time when the lease was still this term's.
	revisions map[string]uint64
}

// Campaign takes the lease if it is still the one that was seen, or if over is nil and there is
// none. Once it has returned, an earlier term can change no pool and no run that is unfinished.
func (s *Store) Campaign(ctx context.Context, agent string, timeout time.Duration, over *state.LeaderLease) (*LeaderTerm, error) {
	lease, found, err := getRecord[state.LeaderLease](ctx, s, leaseKey)
	if err != nil {
		return nil, err
	}
	if (lease == nil) != (over == nil) || lease != nil && (lease.Epoch != over.Epoch || !lease.Seen.Equal(over.Seen)) {
		return nil, state.ErrNotLeader
	}
	t := &LeaderTerm{Epoch: 1, Previous: lease, store: s, agent: agent, revisions: map[string]uint64{}}
	if lease != nil {
		t.Epoch = lease.Epoch + 1
	}
	if lease != nil && s.shared {
		t.previousLeader = lease.LastLeader()
	}
	m, err := encodeRecord(s, leaseKey, t.newLease(timeout))
	if err != nil {
		return nil, err
	}
	if t.revisions[leaseKey], _, err = s.control.compareAndSwap(ctx, m, revisionOf(found)); errors.Is(err, errConflict) {
		return nil, state.ErrNotLeader
	} else if err != nil {
		return nil, err
	}
	if lease, err = t.checkLease(ctx); err != nil {
		return nil, err
	}
	if t.StartedAt = lease.Seen; over != nil {
		if err := t.fence(ctx); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *LeaderTerm) newLease(timeout time.Duration) *state.LeaderLease {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &state.LeaderLease{Agent: t.agent, Epoch: t.Epoch, Timeout: timeout, PreviousLeader: t.previousLeader}
}

// MarkTakeoverDone notes that the term has ended all that earlier agents lost. The lease says so from its next write on.
func (t *LeaderTerm) MarkTakeoverDone() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.previousLeader = ""
}

// checkLease returns the stored lease, or ErrDeposed if this term is over.
func (t *LeaderTerm) checkLease(ctx context.Context) (*state.LeaderLease, error) {
	lease, _, err := getRecord[state.LeaderLease](ctx, t.store, leaseKey)
	if err == nil && (lease == nil || lease.Epoch != t.Epoch || lease.Agent != t.agent || lease.Resigned) {
		return nil, state.ErrNotLeader
	}
	return lease, err
}

// fence gives a new revision to each record that an earlier term may be about to write.
func (t *LeaderTerm) fence(ctx context.Context) error {
	state := state.NewRecords()
	if err := t.store.control.each(ctx, t.store.control.prefix+nonHeartbeatFilter, t.store.applyTo(state)); err != nil {
		return err
	}
	keys := map[string]bool{}
	for _, o := range state.Workspace.Specs {
		keys[runKey+o.Run] = true
	}
	for id, r := range state.Runs {
		keys[runKey+id] = !r.Phase.Ended()
	}
	for name := range state.Workspace.Pools {
		keys[poolKey+keyHash(name)] = true
	}
	for name := range state.Pools {
		keys[poolKey+keyHash(name)] = true
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWrites)
	for key, open := range keys {
		if open {
			group.Go(func() error {
				return t.write(ctx, key, func(old *message) *nats.Msg { return t.store.unchangedCopy(key, old) })
			})
		}
	}
	return group.Wait()
}

// unchangedCopy is a record as it is, with the time at which it was written. A missing one is left empty.
func (s *Store) unchangedCopy(key string, old *message) *nats.Msg {
	m := nats.NewMsg(s.control.prefix + key)
	if old != nil {
		m.Data = old.Data
		m.Header.Set(seenHeader, writtenAt(old).Format(time.RFC3339Nano))
		if encoding := old.Header.Get(encodingHeader); encoding != "" {
			m.Header.Set(encodingHeader, encoding)
		}
	}
	return m
}

// write replaces a record with what is made from it. It learns a revision first
// and checks the lease afterwards, so that a later campaign is sure to outdate it.
func (t *LeaderTerm) write(ctx context.Context, key string, from func(old *message) *nats.Msg) error {
	control := t.store.control
	revision, known := t.takeRevision(key)
	for old := (*message)(nil); ; known = false {
		if !known {
			var err error
			if old, err = control.latest(ctx, control.prefix+key); err != nil {
				return err
			}
			if _, err := t.checkLease(ctx); err != nil {
				return err
			}
			revision = revisionOf(old)
		}
		written, _, err := control.compareAndSwap(ctx, from(old), revision)
		if err == nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.revisions[key] = written
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}

// takeRevision forgets the revision that it returns.
func (t *LeaderTerm) takeRevision(key string) (uint64, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	revision, known := t.revisions[key]
	delete(t.revisions, key)
	return revision, known
}

func putInTerm[R record](ctx context.Context, t *LeaderTerm, key string, r *R) error {
	m, err := encodeRecord(t.store, key, r)
	if err != nil {
		return err
	}
	return t.write(ctx, key, func(*message) *nats.Msg { return m })
}

// Renew shows that the coordinator is alive, and says how long to wait for it from now.
func (t *LeaderTerm) Renew(ctx context.Context, timeout time.Duration) error {
	return putInTerm(ctx, t, leaseKey, t.newLease(timeout))
}

// Resign ends the term, so that another can begin at once.
func (t *LeaderTerm) Resign(ctx context.Context) error {
	lease := t.newLease(0)
	lease.Resigned = true
	err := putInTerm(ctx, t, leaseKey, lease)
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.revisions)
	return err
}

// ResignFor ends the term of an agent that has stopped, if its lease is still the latest.
func (s *Store) ResignFor(ctx context.Context, agent string) error {
	lease, _, err := getRecord[state.LeaderLease](ctx, s, leaseKey)
	if err != nil || lease == nil || lease.Agent != agent || lease.Resigned {
		return err
	}
	t := &LeaderTerm{Epoch: lease.Epoch, store: s, agent: agent, previousLeader: lease.PreviousLeader, revisions: map[string]uint64{}}
	if err := t.Resign(ctx); !errors.Is(err, state.ErrNotLeader) {
		return err
	}
	return nil
}

// PutRun records a run, with the term's epoch.
func (t *LeaderTerm) PutRun(ctx context.Context, r *state.Run) error {
	stamped := *r
	stamped.Epoch = t.Epoch
	err := putInTerm(ctx, t, runKey+r.ID, &stamped)
	if r.Phase.Ended() {
		t.takeRevision(runKey + r.ID) // no campaign would outdate it
	}
	return err
}

// PutPool records how a pool stands.
func (t *LeaderTerm) PutPool(ctx context.Context, p *state.PoolStatus) error {
	return putInTerm(ctx, t, poolKey+keyHash(p.Name), p)
}
