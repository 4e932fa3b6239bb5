package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// maxReplicaLag is how long a store's answers may contradict a watch. For a moment that is normal,
// since a replica can deliver a write before the leader, which serves reads, has applied it.
const maxReplicaLag = time.Second

// continuity holds the workspace record that a watch has delivered against the one that the store has.
type continuity struct {
	// delivered is nil while the watch has met no workspace record. deliveredAt is a local time.
	delivered   *message
	deliveredAt time.Time
	lineage     string
	serial      int64
	// mismatchSince is when the checks began to disagree with the watch. It is zero while they agree.
	mismatchSince time.Time
}

// recordDelivery takes in a workspace record that the watch is about to pass on.
func (c *continuity) recordDelivery(now time.Time, m *message, w *state.Workspace) error {
	if c.lineage != "" && (w.Lineage != c.lineage || w.Serial < c.serial) {
		return state.ErrReplaced
	}
	c.delivered, c.deliveredAt, c.lineage, c.serial = m, now, w.Lineage, w.Serial
	return nil
}

// verify reports whether a check found the very record that was delivered.
// The watch must have reached the check's sequence number.
func (c *continuity) verify(k poll) (confirmed bool, err error) {
	switch {
	case !k.streamGone && sameMessage(k.workspace, c.delivered):
		c.mismatchSince = time.Time{}
		return true, nil
	case c.deliveredAt.After(k.startedAt):
		return false, nil // the check is older than the watch's news
	case hasDiverged(k.workspace, c.delivered):
		return false, state.ErrReplaced
	case c.mismatchSince.IsZero():
		c.mismatchSince = k.startedAt
	case k.startedAt.Sub(c.mismatchSince) >= maxReplicaLag:
		return false, state.ErrReplaced
	}
	return false, nil
}

func sameMessage(a, b *message) bool {
	return revisionOf(a) == revisionOf(b) && (a == nil || a.Header.Get(writeHeader) == b.Header.Get(writeHeader))
}

// hasDiverged reports whether a message is from another history of its stream than one that was known:
// it is not among the writes that led to that one, yet its sequence number is no higher.
func hasDiverged(m, known *message) bool {
	return m != nil && known != nil && m.Sequence <= known.Sequence && m.Time.After(known.Time.Add(maxReplicaLag))
}

// Reopen forgets all that was learnt from a shared store, and creates the workspace again if it is gone.
// Watches from before go on by themselves only if the store is still the same.
func (s *Store) Reopen(ctx context.Context) error {
	// Others are using this store's handles. They hold nothing but names, so they serve for new streams too.
	scratch := newStore(s.conn, s.layout, s.shared)
	if err := scratch.bind(ctx, true); err != nil {
		return err
	}
	s.latestWorkspace.reset()
	s.tails.reset()
	return nil
}

// HeartbeatRolledBack reports whether the store has an earlier heartbeat of an agent than the
// last one that it acknowledged, which proves a rollback. It must be asked before Reopen.
func (s *Store) HeartbeatRolledBack(ctx context.Context, agent string) (bool, error) {
	subject := s.control.prefix + agentKey + agent
	acknowledged := s.tails.get(subject).revision
	for began := time.Now(); time.Since(began) < maxReplicaLag; {
		found, err := s.control.latest(ctx, subject)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return false, nil
		}
		if err != nil || found == nil || found.Sequence >= acknowledged {
			return false, err
		}
		if err := s.pause(ctx, retryPause); err != nil {
			return false, err
		}
	}
	return true, nil
}
