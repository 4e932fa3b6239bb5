package agent

import (
	"context"
	"errors"
	"time"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/state"
)

const retryPause = 100 * time.Millisecond

// insist repeats a request that is safe to repeat, for as long as the heartbeat
// would last without the store. That outlasts an election among its servers.
func (a *agent) insist(ctx context.Context, request func() error) error {
	if !a.store.Shared() {
		return persist(ctx, request)
	}
	for began := time.Now(); ; {
		err := request()
		if err == nil || keyring.IsKeyError(err) || errors.Is(err, state.ErrFull) || time.Since(began) > a.timeout() || !sleep(ctx, retryPause) {
			return err
		}
	}
}

// badger is insist for a short request that may never be answered, as when it
// went to a frozen keeper. It waits longer each time, in case the answer is only slow.
func (a *agent) badger(ctx context.Context, patience time.Duration, request func(context.Context) error) error {
	if !a.store.Shared() {
		return persist(ctx, func() error { return request(ctx) })
	}
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, time.Second+time.Since(began)/4)
		err := request(attempt)
		if cancel(); err == nil || time.Since(began) > patience || !sleep(ctx, retryPause) {
			return err
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// persist tries a request a few times: one that a freeze overtook times out,
// though nothing is wrong with the store.
func persist(ctx context.Context, request func() error) (err error) {
	for range 3 {
		if err = request(); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}
