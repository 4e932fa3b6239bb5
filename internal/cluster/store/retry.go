package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A NATS cluster drops requests silently during an election, so a request is sent again after shortAttemptTimeout.
	// After electionTime the store is taken to be slow, and each attempt gets longAttemptTimeout.
	shortAttemptTimeout = time.Second
	longAttemptTimeout  = 5 * time.Second
	electionTime        = 15 * time.Second
	// minBandwidth, in bytes a second, gives a large request more time.
	minBandwidth = 256 << 10
	retryPause   = 50 * time.Millisecond
	// defaultRetryTime is how long a request whose context has no deadline is tried for.
	defaultRetryTime = 20 * time.Second
)

// retry repeats an idempotent request of size bytes until a shared store answers it.
func (s *Store) retry(ctx context.Context, size int, request func(context.Context) error) error {
	if !s.shared {
		return request(ctx)
	}
	_, hasDeadline := ctx.Deadline()
	for began := time.Now(); ; {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout(began)+time.Duration(size)*time.Second/minBandwidth)
		err := s.conn.UnlessDenied(attemptCtx, request)
		cancel()
		if !isTransient(err) && !s.isNewStreamMissing(err) {
			return err
		}
		interrupted := s.sleep(ctx, retryPause)
		if errors.Is(interrupted, context.Canceled) || errors.Is(interrupted, errDisconnected) {
			return interrupted
		}
		if interrupted != nil || !hasDeadline && time.Since(began) > defaultRetryTime {
			return s.noAnswerError(err)
		}
	}
}

// attemptTimeout is how long to wait for one answer, when there has been none since a given time.
func attemptTimeout(since time.Time) time.Duration {
	if time.Since(since) > electionTime {
		return longAttemptTimeout
	}
	return shortAttemptTimeout
}

// retryRead is like retry, for a small request that returns a value.
func retryRead[T any](ctx context.Context, s *Store, request func(context.Context) (T, error)) (answer T, err error) {
	err = s.retry(ctx, 0, func(ctx context.Context) (err error) {
		answer, err = request(ctx)
		return err
	})
	return answer, err
}

func (s *Store) noAnswerError(last error) error {
	if rejection := s.ConnectionRejection(); rejection != nil {
		return fmt.Errorf("%w (%w): %w", errDisconnected, context.DeadlineExceeded, rejection)
	}
	if s.Disconnected() {
		return fmt.Errorf("%w: no NATS server answers (%w)", errDisconnected, context.DeadlineExceeded)
	}
	if !errors.Is(last, context.DeadlineExceeded) {
		last = fmt.Errorf("%s: %w", last.Error(), context.DeadlineExceeded)
	}
	return fmt.Errorf("the store does not answer (%w): a cluster needs most of its nodes running", last)
}

// isTransient reports whether an error may be gone once the store has a leader and a connection again.
func isTransient(err error) bool {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch apiErr.ErrorCode {
		case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount,
			codeInsufficientResources, codeStoreFailed:
			return false
		}
		return apiErr.Code == http.StatusServiceUnavailable || apiErr.ErrorCode == codeNotLeader ||
			apiErr.ErrorCode == codeStreamOffline
	}
	_, isNetworkErr := errors.AsType[*net.OpError](err)
	return isNetworkErr || slices.ContainsFunc(transientErrors, func(target error) bool { return errors.Is(err, target) })
}

var transientErrors = []error{
	context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse,
	nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrDisconnected, nats.ErrHeadersNotSupported,
}

// isNewStreamMissing reports whether a stream may only seem to be missing: one NATS server can serve a new stream
// before the cluster's leader lists it.
func (s *Store) isNewStreamMissing(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) && time.Since(s.controlOpenedAt) < longAttemptTimeout
}

func (s *Store) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.conn.Done():
		return errDisconnected
	case <-time.After(d):
		return nil
	}
}
