package store

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/state"
)

// usage estimates the bytes in a stream of records, which must never lose one to make room.
type usage struct {
	mu sync.Mutex
	// limit is not positive for a stream without max_bytes. written counts this process's writes since measured.
	limit, measured, written int64
}

func (u *usage) set(info *jetstream.StreamInfo) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.limit, u.measured, u.written = info.Config.MaxBytes, int64(info.State.Bytes), 0
}

func (u *usage) add(size int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.written += int64(size)
}

func (u *usage) stale() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.limit > 0 && float64(u.written) > unmeasuredShare*float64(u.limit)
}

// exceeds reports whether size more bytes would take the stream past a share of its limit.
func (u *usage) exceeds(share float64, size int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.limit > 0 && float64(u.measured+u.written+int64(size)) > share*float64(u.limit)
}

// fetchInfo returns the stream's present state, and brings its usage up to date.
func (st stream) fetchInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	// A handle of its own, since Info writes to the one that it is called on.
	handle, err := ask(ctx, st.store, func(ctx context.Context) (jetstream.Stream, error) { return st.store.js.Stream(ctx, st.name()) })
	if err != nil {
		return nil, err
	}
	if st.usage != nil {
		st.usage.set(handle.CachedInfo())
	}
	return handle.CachedInfo(), nil
}

func (st stream) name() string { return st.CachedInfo().Config.Name }

// checkStreamSpace fails with ErrFull if size more bytes would take a stream of records past a share of its max_bytes.
func (st stream) checkStreamSpace(ctx context.Context, share float64, size int) error {
	if st.usage == nil || !st.usage.stale() && !st.usage.exceeds(share, size) {
		return nil
	}
	// A heartbeat must not wait out an election for this, so the estimate may have to do.
	try, cancel := context.WithTimeout(ctx, quickTry)
	defer cancel()
	info, err := st.fetchInfo(try)
	switch {
	case !st.usage.exceeds(share, size):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: no room for %s more, as %s", state.ErrFull, byteSize(int64(size)), describeUsage(info))
}

// checkAccountSpace fails with ErrFull if a record might not fit the account. NATS 2.9 checks that only after
// it has replaced the old value, and then drops the new one too. 2.10 gets the same care, to be safe.
func (st stream) checkAccountSpace(ctx context.Context, size int) error {
	s := st.store
	if st.usage == nil || !s.accountLimited.Load() {
		return nil
	}
	if version := s.conn.ConnectedServerVersion(); !strings.HasPrefix(version, "2.9.") && !strings.HasPrefix(version, "2.10.") {
		return nil
	}
	try, cancel := context.WithTimeout(ctx, accountInfoTimeout)
	defer cancel()
	account, err := s.js.AccountInfo(try)
	if err != nil {
		return nil //nolint:nilerr // a heartbeat must not wait out an election for this
	}
	if q := s.updateQuota(account); q.limits.MaxStore >= 0 && q.used+int64(size)*q.copies+accountMargin > q.limits.MaxStore {
		return errAccountFull
	}
	return nil
}

func describeUsage(info *jetstream.StreamInfo) string {
	return fmt.Sprintf("stream %s holds %s and its max_bytes is %s; %s",
		info.Config.Name, byteSize(int64(info.State.Bytes)), byteSize(info.Config.MaxBytes), raiseMaxBytes(info.Config.Name))
}

func raiseMaxBytes(stream string) string {
	return fmt.Sprintf("raise that with `nats stream edit %s --max-bytes SIZE`", stream)
}

const raiseAccountStorage = "raise the account's max_file (disk_storage in a JWT), or delete streams that it does not need"

var errAccountFull = fmt.Errorf("%w: the account has used up its storage; %s", state.ErrFull, raiseAccountStorage)

// explainWrite names the limit for which the server refused a write.
func (st stream) explainWrite(err error) error {
	switch code := errorCode(err); {
	case code == codeAccountExceeded:
		return errAccountFull
	case code == codeInsufficientResources:
		return fmt.Errorf("%w: the server has used up its storage; raise its max_file_store", state.ErrFull)
	case code == codeStoreFailed && strings.Contains(err.Error(), "maximum bytes"):
		return fmt.Errorf("%w: stream %s has reached its max_bytes; %s", state.ErrFull, st.name(), raiseMaxBytes(st.name()))
	case code == codeStoreFailed && strings.Contains(err.Error(), "maximum messages"):
		return fmt.Errorf("%w: stream %s has reached its max_msgs; take that limit off", state.ErrFull, st.name())
	case code == codeMessageTooLarge:
		return fmt.Errorf("%w: stream %s has too low a max_msg_size; take that limit off", state.ErrFull, st.name())
	}
	return err
}
