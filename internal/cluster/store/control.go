package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

// The keys in the control stream, which holds the records. A prefix is followed by an id.
const (
	workspaceKey   = streams.WorkspaceKey
	leaderLeaseKey = "lease"
	runKeyPrefix   = "run/"
	poolKeyPrefix  = "pool/"
	// nonHeartbeatFilter matches the keys above, but not those below, which have a dot. NATS 2.9 allows only one filter.
	nonHeartbeatFilter = "*"
	agentKeyPrefix     = "agent."
	applyKeyPrefix     = "holder." // for an apply command's heartbeat; keeps the spelling of stored format 1
	clockKey           = "clock.now"
)

const (
	// writeTimeHeader holds the original write time of a record that was rewritten unchanged.
	writeTimeHeader = "Simload-Seen"
	// changesHeader lists the ids of the workspace's last maxChanges writes, newest first, so that a writer whose
	// acknowledgement was lost can find its write even after others have followed it.
	changesHeader = "Simload-Changes"
	maxChanges    = 128
)

// record is a type that the control stream holds, as JSON.
type record interface {
	state.Workspace | state.Run | state.Agent | state.PoolStatus | state.LeaderLease
}

func encodeRecord[R record](s *Store, key string, r *R) (*nats.Msg, error) {
	data, err := json.Marshal(r)
	return pack(s.control.prefix+key, data), err
}

// decodeRecord returns nil for no message, and for the empty placeholder that a new leader or a recovery may write.
func decodeRecord[R record](m *message) (*R, error) {
	if m == nil || len(m.Data) == 0 {
		return nil, nil
	}
	r := new(R)
	if err := unpackInto(m.Header, m.Data, r); err != nil {
		return nil, fmt.Errorf("the store's record %q is damaged (%w); run `simload repair`", m.Subject, err)
	}
	switch r := any(r).(type) {
	case *state.Run:
		r.Seen = writtenAt(m)
	case *state.Agent:
		r.Seen = writtenAt(m)
	case *state.LeaderLease:
		r.Seen = writtenAt(m)
	}
	return r, nil
}

func writtenAt(m *message) time.Time {
	if first, err := time.Parse(time.RFC3339Nano, m.Header.Get(writeTimeHeader)); err == nil {
		return first
	}
	return m.Time.UTC()
}

func getRecord[R record](ctx context.Context, s *Store, key string) (*R, *message, error) {
	m, err := s.control.latest(ctx, s.control.prefix+key)
	if err != nil {
		return nil, nil, err
	}
	r, err := decodeRecord[R](m)
	return r, m, err
}

func decodeWorkspace(m *message) (*state.Workspace, error) {
	if m == nil || len(m.Data) == 0 {
		return &state.Workspace{}, nil
	}
	var header struct {
		FormatVersion int `json:"format_version"`
	}
	_ = unpackInto(m.Header, m.Data, &header) // decodeRecord reports damage
	if err := state.CheckFormat("the store", header.FormatVersion, state.StoreFormatVersion); err != nil {
		return nil, err
	}
	return decodeRecord[state.Workspace](m)
}

// Workspace reads the current workspace record.
func (s *Store) Workspace(ctx context.Context) (*state.Workspace, error) {
	w, _, err := s.readWorkspace(ctx)
	return w, err
}

func (s *Store) readWorkspace(ctx context.Context) (*state.Workspace, *message, error) {
	m, err := s.control.latest(ctx, s.layout.WorkspaceSubject)
	if err != nil {
		return nil, nil, err
	}
	m = s.latestWorkspace.observe(m)
	w, err := decodeWorkspace(m)
	return w, m, err
}

// UpdateWorkspace modifies the workspace by compare-and-set, and applies the change exactly once. It calls edit again
// on a fresh copy after each conflict, and writes nothing if edit fails.
func (s *Store) UpdateWorkspace(ctx context.Context, edit func(*state.Workspace) error) (*state.Workspace, error) {
	for {
		w, old, err := s.readWorkspace(ctx)
		if err != nil {
			return nil, err
		}
		if err := edit(w); err != nil {
			return nil, err
		}
		w.FormatVersion = state.StoreFormatVersion
		w.Lineage = cmp.Or(w.Lineage, uuid.NewString())
		if err := s.replaceWorkspace(ctx, old, w); !errors.Is(err, errConflict) {
			return w, err
		}
	}
}

// replaceWorkspace replaces old by compare-and-set. It fails with errConflict only if the write was not made.
func (s *Store) replaceWorkspace(ctx context.Context, old *message, w *state.Workspace) error {
	m, err := encodeRecord(s, workspaceKey, w)
	if err != nil {
		return err
	}
	id, previousIDs := newID(), changeIDs(old)
	m.Header.Set(changesHeader, strings.Join(prepend(id, previousIDs, maxChanges), " "))
	_, found, err := s.control.compareAndSwap(ctx, m, revisionOf(old))
	switch storedIDs := changeIDs(found); {
	case slices.Contains(storedIDs, id):
		return nil
	case len(storedIDs) == maxChanges && (len(previousIDs) == 0 || !slices.Contains(storedIDs, previousIDs[0])):
		return errors.New("the store was changed too often to tell whether this change was made: see `simload status`")
	}
	return err
}

func changeIDs(m *message) []string {
	if m == nil {
		return nil
	}
	return strings.Fields(m.Header.Get(changesHeader))
}

// PutAgent stores an agent's heartbeat. It fails with state.ErrReplaced if the previous heartbeat is missing: either
// the store lost data, or the agent was removed, which is only done after its send deadline has passed.
func (s *Store) PutAgent(ctx context.Context, a *state.Agent) error {
	m, err := encodeRecord(s, agentKeyPrefix+a.ID, a)
	if err != nil {
		return err
	}
	return s.control.appendOnce(ctx, m, newID(), func(found *message, lastRevision uint64) error {
		if found == nil && lastRevision > 0 {
			return state.ErrReplaced
		}
		return nil
	})
}

// RemoveAgent deletes the heartbeat of an agent that has left or died.
func (s *Store) RemoveAgent(ctx context.Context, id string) error {
	return s.deleteKey(ctx, agentKeyPrefix+id)
}

// PutApplyHeartbeat signals that an apply command that stays attached to its runs is still alive.
func (s *Store) PutApplyHeartbeat(ctx context.Context, id string) error {
	_, err := s.control.publish(ctx, nats.NewMsg(s.control.prefix+applyKeyPrefix+id))
	return err
}

// RemoveApplyHeartbeat deletes the heartbeat of an attached apply command.
func (s *Store) RemoveApplyHeartbeat(ctx context.Context, id string) error {
	return s.deleteKey(ctx, applyKeyPrefix+id)
}

// deleteKey purges a key, because a key-value delete would leave a permanent tombstone.
func (s *Store) deleteKey(ctx context.Context, key string) error {
	return s.control.purge(ctx, s.control.prefix+key, 0)
}

// keyHash turns a name of any length and characters into a valid token of a subject.
func keyHash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// Now returns the time on the store's clock, as it was at some moment during the call.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	if !s.shared {
		return time.Now(), nil
	}
	subject := s.control.prefix + clockKey
	if _, err := s.control.publish(ctx, nats.NewMsg(subject)); err != nil {
		return time.Time{}, err
	}
	m, err := s.control.latest(ctx, subject)
	if m == nil {
		return time.Time{}, errors.Join(fmt.Errorf("the clock of %s could not be read", s.layout.Name), err)
	}
	return m.Time, nil
}
