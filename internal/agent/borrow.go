package agent

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/pool"
	"github.com/simload/simload/internal/runner"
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
	return &borrower{agent: a, runner: r, holder: a.id + "." + uuid.NewString()[:8], changed: make(chan struct{}, 1)}
}

// run returns when the runner is closed and has given everything back.
func (b *borrower) run(ctx context.Context) error {
	for {
		all, last := false, false
		select {
		case <-ctx.Done():
			return nil
		case <-b.runner.Borrowing():
		case <-b.changed:
			all = true
		case <-b.runner.Closed():
			all, last = true, true
		}
		requests := b.runner.Borrow(all)
		if len(requests) == 0 && last {
			// Whatever a halt left unaccounted for has been used, for all anyone knows.
			return persist(ctx, func() error { return b.store.Forfeit(ctx, b.holder) })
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
	return persist(ctx, func() error {
		replies, err := b.store.Borrow(ctx, b.holder, b.sequence, requests)
		if err == nil {
			b.runner.Lend(replies)
		}
		return err
	})
}
