package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/state"
)

// LeaderTerm is one agent's term as the leader. Its writes are fenced: they fail with state.ErrNotLeader once another
// term has begun. Its methods may be called concurrently for different records.
type LeaderTerm struct {
	Epoch     int64              // counts the terms, from 1
	StartedAt time.Time          // on the store's clock
	Previous  *state.LeaderLease // the leader lease that the term replaced, or nil

	store *Store
	agent string

	mu sync.Mutex
	// previousLeader names the last leader that ended the runs of lost agents. It is "" once this term has done so.
	previousLeader string
	// revisions holds the NATS sequence number of each key, as read or written while this term held the leader lease.
	revisions map[string]uint64
}

// Campaign takes the leader lease, provided that the stored lease still equals expected, where nil means no lease. Once
// it has returned, an earlier term cannot change any pool or any unfinished run.
func (s *Store) Campaign(
	ctx context.Context, agent string, timeout time.Duration, expected *state.LeaderLease,
) (*LeaderTerm, error) {
	lease, found, err := getRecord[state.LeaderLease](ctx, s, leaderLeaseKey)
	if err != nil {
		return nil, err
	}
	if (lease == nil) != (expected == nil) ||
		lease != nil && (lease.Epoch != expected.Epoch || !lease.Seen.Equal(expected.Seen)) {
		return nil, state.ErrNotLeader
	}
	t := &LeaderTerm{Epoch: 1, Previous: lease, store: s, agent: agent, revisions: map[string]uint64{}}
	if lease != nil {
		t.Epoch = lease.Epoch + 1
	}
	if lease != nil && s.shared {
		t.previousLeader = lease.LastLeader()
	}
	m, err := encodeRecord(s, leaderLeaseKey, t.newLease(timeout))
	if err != nil {
		return nil, err
	}
	t.revisions[leaderLeaseKey], _, err = s.control.compareAndSwap(ctx, m, revisionOf(found))
	if errors.Is(err, errConflict) {
		return nil, state.ErrNotLeader
	} else if err != nil {
		return nil, err
	}
	if lease, err = t.checkLease(ctx); err != nil {
		return nil, err
	}
	t.StartedAt = lease.Seen
	if expected != nil {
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

// MarkTakeoverDone records, from the lease's next write on, that the runs and schedules of lost agents have been ended.
func (t *LeaderTerm) MarkTakeoverDone() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.previousLeader = ""
}

// checkLease returns the stored lease, or state.ErrNotLeader if this term is over.
func (t *LeaderTerm) checkLease(ctx context.Context) (*state.LeaderLease, error) {
	lease, _, err := getRecord[state.LeaderLease](ctx, t.store, leaderLeaseKey)
	if err == nil && (lease == nil || lease.Epoch != t.Epoch || lease.Agent != t.agent || lease.Resigned) {
		return nil, state.ErrNotLeader
	}
	return lease, err
}

// fence rewrites each record that an earlier term may be about to write, so that its compare-and-set fails.
func (t *LeaderTerm) fence(ctx context.Context) error {
	records, err := t.store.read(ctx, nonHeartbeatFilter)
	if err != nil {
		return err
	}
	keys := map[string]bool{}
	for _, spec := range records.Workspace.Specs {
		keys[runKeyPrefix+spec.Run] = true
	}
	for id, r := range records.Runs {
		keys[runKeyPrefix+id] = !r.Phase.Ended()
	}
	for _, name := range poolNames(records) {
		keys[poolKeyPrefix+keyHash(name)] = true
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWrites)
	for key, mayBeWritten := range keys {
		if mayBeWritten {
			group.Go(func() error {
				return t.write(ctx, key, func(old *message) *nats.Msg { return t.store.unchangedCopy(key, old) })
			})
		}
	}
	return group.Wait()
}

// poolNames returns the names of the pools that have a spec or a status, possibly with duplicates.
func poolNames(records *state.Records) []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(records.Pools)), maps.Keys(records.Workspace.Pools))
}

// unchangedCopy copies a record, with its original write time. For a missing record it returns an empty placeholder.
func (s *Store) unchangedCopy(key string, old *message) *nats.Msg {
	m := nats.NewMsg(s.control.prefix + key)
	if old != nil {
		m.Data = old.Data
		m.Header.Set(writeTimeHeader, writtenAt(old).Format(time.RFC3339Nano))
		for _, name := range []string{encodingHeader, viewHeader} {
			if value := old.Header.Get(name); value != "" {
				m.Header.Set(name, value)
			}
		}
	}
	return m
}

// write replaces a record by the result of build. It reads the revision first and checks the lease afterwards, so that
// a later term's fence is sure to invalidate that revision.
func (t *LeaderTerm) write(ctx context.Context, key string, build func(old *message) *nats.Msg) error {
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
		newRevision, _, err := control.compareAndSwap(ctx, build(old), revision)
		if err == nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.revisions[key] = newRevision
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}

// takeRevision removes a key's revision from the cache, and returns it.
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

// Renew extends the leader lease until timeout from now.
func (t *LeaderTerm) Renew(ctx context.Context, timeout time.Duration) error {
	return putInTerm(ctx, t, leaderLeaseKey, t.newLease(timeout))
}

// Resign ends the term, so that another can begin at once.
func (t *LeaderTerm) Resign(ctx context.Context) error {
	lease := t.newLease(0)
	lease.Resigned = true
	err := putInTerm(ctx, t, leaderLeaseKey, lease)
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.revisions)
	return err
}

// ResignFor ends the term of an agent that has stopped, if its lease is still the latest.
func (s *Store) ResignFor(ctx context.Context, agent string) error {
	lease, _, err := getRecord[state.LeaderLease](ctx, s, leaderLeaseKey)
	if err != nil || lease == nil || lease.Agent != agent || lease.Resigned {
		return err
	}
	t := &LeaderTerm{Epoch: lease.Epoch, store: s, agent: agent, revisions: map[string]uint64{}}
	t.previousLeader = lease.PreviousLeader
	return ignore(t.Resign(ctx), state.ErrNotLeader)
}

// PutRun stores a run's record, with the term's epoch.
func (t *LeaderTerm) PutRun(ctx context.Context, r *state.Run) error {
	stamped := *r
	stamped.Epoch = t.Epoch
	m, err := encodeRecord(t.store, runKeyPrefix+r.ID, &stamped)
	if err != nil {
		return err
	}
	if err := t.store.views.offer(m, r); err != nil {
		return err
	}
	err = t.write(ctx, runKeyPrefix+r.ID, func(*message) *nats.Msg { return m })
	if r.Phase.Ended() {
		t.takeRevision(runKeyPrefix + r.ID) // a later term does not fence a run that has ended
	}
	return err
}

// PutPool stores a pool's status.
func (t *LeaderTerm) PutPool(ctx context.Context, p *state.PoolStatus) error {
	return putInTerm(ctx, t, poolKeyPrefix+keyHash(p.Name), p)
}
