package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

const (
	// accountInfoTimeout is how long a write waits to learn the account's usage.
	accountInfoTimeout = 250 * time.Millisecond
	// rejectedWriteTTL is how long CheckCapacity fails after a write was rejected for lack of space.
	rejectedWriteTTL = 10 * time.Second
	// How long the result of CheckCapacity is cached, for a store with limits and for one without.
	limitedCapacityTTL   = 5 * time.Second
	unlimitedCapacityTTL = time.Minute
)

// The server's error codes that the library has no name for.
const (
	codeNoPeers               jetstream.ErrorCode = 10005
	codeInsufficientResources jetstream.ErrorCode = 10023
	codeStorageExceeded       jetstream.ErrorCode = 10047
	codeAccountExceeded       jetstream.ErrorCode = 10002
	codeStoreFailed           jetstream.ErrorCode = 10077
	codeTooManyStreams        jetstream.ErrorCode = 10027
	codeMessageTooLarge       jetstream.ErrorCode = 10054
	codeNoReplicas            jetstream.ErrorCode = 10074
	codeStreamOffline         jetstream.ErrorCode = 10118
	codeNotLeader             jetstream.ErrorCode = 10009 // the cluster is between leaders
	codeWriteInFlight         jetstream.ErrorCode = 10164 // an earlier write has not been committed yet
)

// errorCode returns 0 for an error that is not a reply of the JetStream API.
func errorCode(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

// nearlyFullError matches state.ErrNearlyFull, and has the message of a rejected write.
type nearlyFullError struct{ error }

func (nearlyFullError) Is(target error) bool { return target == state.ErrNearlyFull }

// capacityCache holds the latest result of CheckCapacity.
type capacityCache struct {
	mu      sync.Mutex
	err     error
	expires time.Time
}

func (c *capacityCache) set(err error, ttl time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err, c.expires = err, time.Now().Add(ttl)
}

func (c *capacityCache) get() (fresh bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.expires), c.err
}

// CheckCapacity fails with state.ErrNearlyFull if a shared store is so near a limit that
// it might fail to record a halt or a result. The result is cached, so it may be called often.
func (s *Store) CheckCapacity(ctx context.Context) error {
	if fresh, err := s.capacity.get(); fresh || !s.shared {
		return err
	}
	limited, err := s.measureCapacity(ctx)
	if errors.Is(err, state.ErrNearlyFull) || err == nil && limited {
		s.capacity.set(err, limitedCapacityTTL)
	} else if err == nil {
		s.capacity.set(nil, unlimitedCapacityTTL)
	}
	return err
}

func (s *Store) measureCapacity(ctx context.Context) (limited bool, err error) {
	var problem error
	for _, st := range []stream{s.control, s.ledgers, s.objects} {
		info, err := st.fetchInfo(ctx)
		if err != nil {
			return false, err
		}
		limited = limited || info.Config.MaxBytes > 0
		problem = cmp.Or(problem, streams.CheckRecordStream(info))
	}
	seconds, err := s.seconds.fetchInfo(ctx)
	if err != nil {
		return false, err
	}
	account, err := retryRead(ctx, s, s.js.AccountInfo)
	if err != nil {
		return false, err
	}
	quota := s.updateQuota(account)
	problem = cmp.Or(problem, streams.CheckSecondsStream(seconds, time.Now()), quota.CheckFreeStorage())
	return limited || quota.IsLimited() || streams.IsSecondsReduced(seconds), problem
}

// updateQuota returns the account's quota for this workspace, and sets accountLimited.
func (s *Store) updateQuota(account *jetstream.AccountInfo) streams.AccountQuota {
	quota, _ := streams.QuotaOf(account, s.control.replicas())
	s.accountLimited.Store(quota.IsLimited())
	return quota
}

// fetchInfo returns the stream's current state, and updates its usage.
func (st stream) fetchInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	handle, err := st.store.lookUpStream(ctx, st.name())
	if err != nil {
		return nil, err
	}
	if st.usage != nil {
		st.usage.Reset(handle.CachedInfo())
	}
	return handle.CachedInfo(), nil
}

// checkStreamSpace fails with state.ErrFull if size more bytes would take the stream past a fraction of its max_bytes.
func (st stream) checkStreamSpace(ctx context.Context, fraction float64, size int) error {
	if st.usage == nil {
		return nil
	}
	if fits, stale := st.usage.Check(fraction, size); fits && !stale {
		return nil
	}
	// A heartbeat must not wait for an election here, so on a timeout the estimate is used.
	ctx, cancel := context.WithTimeout(ctx, shortAttemptTimeout)
	defer cancel()
	info, err := st.fetchInfo(ctx)
	if fits, _ := st.usage.Check(fraction, size); fits {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%w: no room for %s more, as %s",
		state.ErrFull, streams.FormatBytes(int64(size)), streams.DescribeUsage(info))
}

// checkAccountSpace fails with state.ErrFull if a record might not fit in the account. NATS 2.9 checks that only
// after it has replaced the old value, and then drops the new one too. 2.10 is treated the same, to be safe.
func (st stream) checkAccountSpace(ctx context.Context, size int) error {
	s := st.store
	if st.usage == nil || !s.accountLimited.Load() {
		return nil
	}
	if v := s.conn.ConnectedServerVersion(); !strings.HasPrefix(v, "2.9.") && !strings.HasPrefix(v, "2.10.") {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, accountInfoTimeout)
	defer cancel()
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return nil //nolint:nilerr // a heartbeat must not wait for an election here
	}
	return s.updateQuota(account).CheckWrite(size)
}

// checkMaxPayload rejects a server on which the record of a large run would not fit.
func (s *Store) checkMaxPayload() error {
	if limit := s.conn.MaxPayload(); limit < minMaxPayload {
		return fmt.Errorf("the max_payload of the server, account or user is %s: raise that to %s or more",
			streams.FormatBytes(limit), streams.FormatBytes(minMaxPayload))
	}
	return nil
}

// explainWrite names the limit that made the server reject a write.
func (st stream) explainWrite(err error) error {
	switch code := errorCode(err); {
	case code == codeAccountExceeded:
		return streams.ErrAccountFull
	case code == codeInsufficientResources:
		return fmt.Errorf("%w: the server has used up its storage; raise its max_file_store", state.ErrFull)
	case code == codeStoreFailed && strings.Contains(err.Error(), "maximum bytes"):
		advice := streams.MaxBytesAdvice(st.name())
		return fmt.Errorf("%w: stream %s has reached its max_bytes; %s", state.ErrFull, st.name(), advice)
	case code == codeStoreFailed && strings.Contains(err.Error(), "maximum messages"):
		return fmt.Errorf("%w: stream %s has reached its max_msgs; remove that limit", state.ErrFull, st.name())
	case code == codeMessageTooLarge:
		return fmt.Errorf("%w: the max_msg_size of stream %s is too low; remove that limit", state.ErrFull, st.name())
	}
	return err
}

// explainOpenStreams adds the remedy to a failure to find or create a workspace's streams.
func explainOpenStreams(err error) error {
	code, size := errorCode(err), streams.FormatBytes(streams.WorkspaceBytes)
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return errors.New("JetStream is turned off on this NATS server, or for this account: " +
			"start nats-server with --jetstream, or for a leaf node without it, name the hub's servers")
	case code == codeTooManyStreams:
		return fmt.Errorf("the account can have no more streams (%w): a workspace takes %d, so raise its max_streams",
			err, streams.PerWorkspace)
	case code == codeStorageExceeded, code == codeAccountExceeded,
		code == codeNoPeers && strings.Contains(err.Error(), "storage"):
		return fmt.Errorf("the server or the account has too little storage (%w): "+
			"a workspace reserves up to %s on each node, so free some disk, "+
			"or raise the server's max_file_store or the account's max_file (disk_storage in a JWT)", err, size)
	case code == codeNoPeers, code == codeInsufficientResources:
		return fmt.Errorf("the cluster cannot hold a new workspace (%w): "+
			"that takes three running nodes, each with up to %s of storage to spare", err, size)
	}
	return err
}
