package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// maxReplicaLag is how long reads may disagree with a watch. A brief mismatch is normal, since a replica can deliver a
// write before the stream's leader, which serves reads, has applied it.
const maxReplicaLag = time.Second

// continuity detects that a store was wiped or rolled back during a watch. It compares the last workspace record that
// the watch delivered with the one that each poll finds.
type continuity struct {
	// delivered is nil until the watch has delivered a workspace record. deliveredAt is on the local clock.
	delivered   *message
	deliveredAt time.Time
	lineage     string
	serial      int64
	// mismatchSince is when the polls began to disagree with the watch. It is zero while they agree.
	mismatchSince time.Time
}

// recordDelivery remembers the workspace record that the watch delivers next. It fails if the history has changed.
func (c *continuity) recordDelivery(now time.Time, m *message, w *state.Workspace) error {
	if c.lineage != "" && (w.Lineage != c.lineage || w.Serial < c.serial) {
		return state.ErrReplaced
	}
	c.delivered, c.deliveredAt, c.lineage, c.serial = m, now, w.Lineage, w.Serial
	return nil
}

// verify reports whether a poll found the record that was last delivered. The watch must have read up to the poll.
func (c *continuity) verify(p poll) (confirmed bool, err error) {
	switch {
	case !p.streamGone && sameMessage(p.workspace, c.delivered):
		c.mismatchSince = time.Time{}
		return true, nil
	case c.deliveredAt.After(p.startedAt):
		return false, nil // the poll began before the latest delivery
	case hasDiverged(p.workspace, c.delivered):
		return false, state.ErrReplaced
	case c.mismatchSince.IsZero():
		c.mismatchSince = p.startedAt
	case p.startedAt.Sub(c.mismatchSince) >= maxReplicaLag:
		return false, state.ErrReplaced
	}
	return false, nil
}

func sameMessage(a, b *message) bool {
	return revisionOf(a) == revisionOf(b) && (a == nil || a.Header.Get(writeHeader) == b.Header.Get(writeHeader))
}

// hasDiverged reports whether m was written later than known, yet has no higher sequence number. That proves a reset.
func hasDiverged(m, known *message) bool {
	return m != nil && known != nil && m.Sequence <= known.Sequence && m.Time.After(known.Time.Add(maxReplicaLag))
}

// Reopen clears what is cached about a shared store, and recreates the workspace if it is gone. Existing watches
// continue only if the store has not lost data.
func (s *Store) Reopen(ctx context.Context) error {
	// Other goroutines are using s's stream handles. Those hold only names, so they also work for recreated streams.
	scratch := newStore(s.conn, s.layout, s.shared)
	if err := scratch.bind(ctx, true); err != nil {
		return err
	}
	s.latestWorkspace.reset()
	s.tails.reset()
	return nil
}

// HeartbeatRolledBack reports whether an agent's stored heartbeat is older than the last one that the store
// acknowledged, which proves a rollback. Call it before Reopen, which forgets that acknowledgement.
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
