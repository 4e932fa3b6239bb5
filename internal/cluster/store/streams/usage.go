package streams

import (
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

const (
	// SoftLimit is the fraction of max_bytes up to which load may run. The rest is for stopping it and for its result.
	SoftLimit = 3.0 / 4
	// HardLimit is the fraction at which writes are rejected. The server's own check comes too late: NATS 2.9
	// ignores a message's overhead, and then drops the oldest record to get back under max_bytes.
	HardLimit = 15.0 / 16
	// refreshAfter is the fraction that a process may write before it asks how much other processes have written.
	refreshAfter = 1.0 / 64
	// accountReserve is the free storage that load needs in an account. A small account needs 1-HardLimit of its limit.
	accountReserve = 64 << 20
	// accountMargin is the storage that a write must leave free in an account, for concurrent writes.
	accountMargin = 256 << 10
	// minSampleAge is how long samples must be kept, to outlast the saving of their totals and a change of coordinator.
	minSampleAge = 5 * time.Minute

	raiseAccountStorage = "raise the account's max_file (disk_storage in a JWT), or delete streams that it does not need"
)

// ErrAccountFull is the state.ErrFull of an account that has reached its storage limit.
var ErrAccountFull = fmt.Errorf("%w: the account has used up its storage; %s", state.ErrFull, raiseAccountStorage)

// Usage estimates the bytes in a record stream, so that a write can be rejected before the server drops a record.
type Usage struct {
	mu sync.Mutex
	// limit is max_bytes, and not positive if there is none. written counts this process's writes since measured.
	limit, measured, written int64
}

// Reset replaces the estimate by the server's measurement.
func (u *Usage) Reset(info *jetstream.StreamInfo) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.limit, u.measured, u.written = info.Config.MaxBytes, int64(info.State.Bytes), 0
}

// Add counts a write of size bytes.
func (u *Usage) Add(size int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.written += int64(size)
}

// Check reports whether size more bytes fit within a fraction of max_bytes, and whether the estimate is outdated.
func (u *Usage) Check(fraction float64, size int) (fits, stale bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.limit <= 0 {
		return true, false
	}
	limit := float64(u.limit)
	return float64(u.measured+u.written+int64(size)) <= fraction*limit, float64(u.written) > refreshAfter*limit
}

// CheckRecords fails with state.ErrNearlyFull if a record stream is past SoftLimit, or is configured to drop records.
func CheckRecords(info *jetstream.StreamInfo) error {
	config := info.Config
	if config.MaxAge > 0 || config.Discard == jetstream.DiscardOld && (config.MaxBytes > 0 || config.MaxMsgs > 0) {
		return fmt.Errorf("%w: stream %s would drop records to make room; "+
			`give it the discard policy "new" and no max_age`, state.ErrNearlyFull, config.Name)
	}
	if isPastSoftLimit(info) {
		return fmt.Errorf("%w: %s", state.ErrNearlyFull, DescribeUsage(info))
	}
	return nil
}

// CheckSeconds fails with state.ErrNearlyFull if the Seconds stream is so small that it would drop recent samples.
func CheckSeconds(info *jetstream.StreamInfo, now time.Time) error {
	if IsSecondsReduced(info) && isPastSoftLimit(info) && now.Sub(info.State.FirstTime) < minSampleAge {
		return fmt.Errorf("%w: figures come faster than they can be kept, as %s", state.ErrNearlyFull, DescribeUsage(info))
	}
	return nil
}

// IsSecondsReduced reports whether the Seconds stream has less than its full max_bytes.
func IsSecondsReduced(info *jetstream.StreamInfo) bool { return info.Config.MaxBytes < secondsBytes }

func isPastSoftLimit(info *jetstream.StreamInfo) bool {
	return info.Config.MaxBytes > 0 && float64(info.State.Bytes) > SoftLimit*float64(info.Config.MaxBytes)
}

// CheckReserve fails with state.ErrNearlyFull if the account has too little free storage for load to run.
func (q Quota) CheckReserve() error {
	limit := q.limits.MaxStore
	if q.IsLimited() && limit-q.used <= min(accountReserve, int64((1-HardLimit)*float64(limit))) {
		return fmt.Errorf("%w: the account uses %s of its %s; %s",
			state.ErrNearlyFull, FormatBytes(q.used), FormatBytes(limit), raiseAccountStorage)
	}
	return nil
}

// CheckWrite fails with ErrAccountFull if a write of size bytes might not fit in the account.
func (q Quota) CheckWrite(size int) error {
	if q.IsLimited() && q.used+int64(size)*q.copies+accountMargin > q.limits.MaxStore {
		return ErrAccountFull
	}
	return nil
}

// DescribeUsage says how full a stream is, and how to raise its limit.
func DescribeUsage(info *jetstream.StreamInfo) string {
	return fmt.Sprintf("stream %s holds %s and its max_bytes is %s; %s", info.Config.Name,
		FormatBytes(int64(info.State.Bytes)), FormatBytes(info.Config.MaxBytes), MaxBytesAdvice(info.Config.Name))
}

// MaxBytesAdvice says how to raise a stream's max_bytes.
func MaxBytesAdvice(stream string) string {
	return fmt.Sprintf("raise that with `nats stream edit %s --max-bytes SIZE`", stream)
}
