package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/state"
)

// borrower carries one runner's requests to the pools' keeper, one exchange at a
// time: whatever gathers meanwhile makes the next block.
type borrower struct {
	*agent
	runner   *runner.Runner
	holder   string
	sequence uint64
	// changed has a signal in it when a ledger may have what it lacked before.
	changed chan struct{}
}

func (a *agent) newBorrower(r *runner.Runner) *borrower {
	return &borrower{agent: a, runner: r, holder: pool.HolderID(a.id, uuid.NewString()[:8]), changed: make(chan struct{}, 1)}
}

// run returns when the runner is closed and has given everything back.
func (b *borrower) run(working context.Context) error {
	ctx, cancel := b.outlast(working)
	defer cancel()
	for {
		all, last := false, false
		select {
		case <-ctx.Done():
			return nil
		case <-b.runner.PoolRequestsReady():
		case <-b.changed:
			all = true
		case <-b.runner.Closed():
			all, last = true, true
		}
		requests := b.runner.PoolRequests(all)
		if len(requests) == 0 && last {
			if working.Err() != nil {
				return nil // all that an agent holds is forfeited once it has gone
			}
			// Whatever a halt left unaccounted for has been used, for all anyone knows.
			return b.ask(working, func(ctx context.Context) error { return b.store.Forfeit(ctx, b.holder) })
		}
		if err := b.exchange(ctx, requests); err != nil {
			return fmt.Errorf("halted, because the pools could not be reached: %w", err)
		}
	}
}

func (b *borrower) exchange(ctx context.Context, requests []pool.Request) error {
	if len(requests) == 0 {
		return nil
	}
	b.sequence++
	return b.ask(ctx, func(ctx context.Context) error {
		replies, err := b.store.Borrow(ctx, b.holder, b.sequence, requests)
		if err == nil {
			b.runner.ApplyPoolReplies(replies)
		}
		return err
	})
}

// ask waits out a dead keeper's lease and the election after it.
func (b *borrower) ask(ctx context.Context, request func(context.Context) error) error {
	return b.badger(ctx, b.timeout()+state.LostAfter, request)
}

// outlast gives an agent that leaves a cluster in good order the time to give back its unused items.
func (b *borrower) outlast(working context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(working))
	stop := context.AfterFunc(working, func() {
		if b.store.Shared() && errors.Is(context.Cause(working), errIdle) {
			time.AfterFunc(lastWords, cancel)
		} else {
			cancel()
		}
	})
	return ctx, func() { stop(); cancel() }
}
