package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

const (
	// lowShare of a stream's max_bytes is the most with which load runs. The rest is for stopping it and storing its result.
	lowShare = 3.0 / 4
	// fullShare is where writes are refused. The server's own check comes too late: that of NATS 2.9
	// leaves out a message's overhead, and then drops the oldest record to get back under max_bytes.
	fullShare = 15.0 / 16
	// unmeasuredShare is how much a process writes before it asks what the others have written.
	unmeasuredShare = 1.0 / 64
	// accountReserve is the free storage that load needs in an account, unless that is over 1-fullShare of its limit.
	accountReserve = 64 << 20
	// accountMargin is what a write leaves free in an account, for others that are under way.
	accountMargin = 256 << 10
	// accountInfoTimeout is how long a write waits to learn that.
	accountInfoTimeout = 250 * time.Millisecond
	// leastSampleAge is how long samples must be kept, to outlast the saving of their totals and a change of coordinator.
	leastSampleAge = 5 * time.Minute
	// rejectedWriteTTL is how long a write that was refused counts against running load.
	rejectedWriteTTL = 10 * time.Second

	// Room's answer is good for this long, on a store with limits and on one without.
	limitedCapacityTTL   = 5 * time.Second
	unlimitedCapacityTTL = time.Minute
)

// nearlyFullError is ErrNoRoom in the words of a write that was refused.
type nearlyFullError struct{ error }

func (nearlyFullError) Is(target error) bool { return target == state.ErrNearlyFull }

// capacityCache is the latest answer of Room.
type capacityCache struct {
	mu    sync.Mutex
	err   error
	until time.Time
}

func (r *capacityCache) set(err error, goodFor time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err, r.until = err, time.Now().Add(goodFor)
}

func (r *capacityCache) get() (current bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().Before(r.until), r.err
}

// CheckCapacity fails with ErrNoRoom if a shared store is so near a limit that it might fail to
// record a halt or a result. It may be called often, and asks the servers only now and then.
func (s *Store) CheckCapacity(ctx context.Context) error {
	if current, err := s.capacity.get(); current || !s.shared {
		return err
	}
	limited, err := s.measureCapacity(ctx)
	switch {
	case err != nil && !errors.Is(err, state.ErrNearlyFull):
	case limited:
		s.capacity.set(err, limitedCapacityTTL)
	default:
		s.capacity.set(err, unlimitedCapacityTTL)
	}
	return err
}

func (s *Store) measureCapacity(ctx context.Context) (limited bool, err error) {
	var problems []error
	for _, st := range []stream{s.control, s.ledgers, s.objects} {
		info, err := st.fetchInfo(ctx)
		if err != nil {
			return false, err
		}
		limited = limited || info.Config.MaxBytes > 0
		problems = append(problems, roomForRecords(info))
	}
	seconds, err := s.seconds.fetchInfo(ctx)
	if err != nil {
		return false, err
	}
	account, err := ask(ctx, s, s.js.AccountInfo)
	if err != nil {
		return false, err
	}
	q := s.updateQuota(account)
	problem := cmp.Or(append(problems, roomForSeconds(seconds, time.Now()), roomInAccount(q))...)
	return limited || problem != nil || q.limits.MaxStore >= 0 || seconds.Config.MaxBytes < secondsBytes, problem
}

// updateQuota returns the limits that the workspace is under.
func (s *Store) updateQuota(account *jetstream.AccountInfo) quota {
	q, _ := quotaOf(account, s.control.replicas()) // without its tier, the account has a limit of 0
	s.accountLimited.Store(q.limits.MaxStore >= 0)
	return q
}

func roomForRecords(info *jetstream.StreamInfo) error {
	config := info.Config
	if config.MaxAge > 0 || config.Discard == jetstream.DiscardOld && (config.MaxBytes > 0 || config.MaxMsgs > 0) {
		return fmt.Errorf("%w: stream %s would drop records to make room; give it the discard policy \"new\" and no max_age", state.ErrNearlyFull, config.Name)
	}
	if isLow(info) {
		return fmt.Errorf("%w: %s", state.ErrNearlyFull, describeUsage(info))
	}
	return nil
}

func roomForSeconds(info *jetstream.StreamInfo, now time.Time) error {
	if info.Config.MaxBytes < secondsBytes && isLow(info) && now.Sub(info.State.FirstTime) < leastSampleAge {
		return fmt.Errorf("%w: figures come faster than they can be kept, as %s", state.ErrNearlyFull, describeUsage(info))
	}
	return nil
}

func isLow(info *jetstream.StreamInfo) bool {
	return info.Config.MaxBytes > 0 && float64(info.State.Bytes) > lowShare*float64(info.Config.MaxBytes)
}

func roomInAccount(q quota) error {
	limit := q.limits.MaxStore
	if limit >= 0 && limit-q.used <= min(accountReserve, int64((1-fullShare)*float64(limit))) {
		return fmt.Errorf("%w: the account uses %s of its %s; %s", state.ErrNearlyFull, byteSize(q.used), byteSize(limit), raiseAccountStorage)
	}
	return nil
}
