package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/state"
)

var (
	errOutrun     = errors.New("another agent won the lease")
	errLeaseEnded = errors.New("its lease was not renewed in time")
)

// leader does, for one term, all that only one agent of a workspace may.
type leader struct {
	*agent
	member *member
	term   *store.LeaderTerm
	// mandate runs as long as the lease.
	mandate runner.Deadline
	quit    context.CancelCauseFunc

	coordination *coordination
	keeper       *keeper
	notices      *notices
}

// lead campaigns over a lease, and returns why it did not win or leads no longer.
func (c *candidate) lead(ctx context.Context, over *state.LeaderLease) error {
	began, timeout := time.Now(), c.timeout()
	term, err := c.store.Campaign(ctx, c.id, timeout, over)
	if errors.Is(err, state.ErrNotLeader) {
		return errOutrun
	} else if err != nil {
		return fmt.Errorf("campaigning: %w", err)
	}
	l := &leader{agent: c.agent, member: c.member, term: term}
	l.mandate.Set(began.Add(timeout))
	defer l.resign(ctx)
	ctx, l.quit = context.WithCancelCause(ctx)
	defer l.quit(nil)

	group, duties := errgroup.WithContext(ctx)
	if c.store.Shared() {
		c.log.Printf("agent %s coordinates, in term %d", c.id, term.Epoch)
		group.Go(func() error { return l.renew(duties) })
	}
	group.Go(func() error {
		if err := l.listen(duties, over); err != nil {
			return err
		}
		if err := c.seated(l); err != nil {
			return err
		}
		l.start(duties, group)
		return nil
	})
	if err = group.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// listen readies the duties. None has acted yet, so none misses what another does.
func (l *leader) listen(ctx context.Context, over *state.LeaderLease) (err error) {
	if l.keeper, err = l.newKeeper(ctx, l.term, l.holds); err != nil {
		return err
	}
	if l.notices, err = l.newNotices(ctx, over); err != nil {
		return err
	}
	if l.coordination, err = l.newCoordination(ctx, l.term); err != nil {
		return err
	}
	l.coordination.program, l.coordination.forfeit = l.program, l.keeper.forfeitAgent
	return nil
}

func (l *leader) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return l.notices.run(ctx) })
	group.Go(func() error { return l.coordination.run(ctx) })
	group.Go(func() error { return l.keeper.run(ctx, l.program) })
	group.Go(func() error { return l.keepSchedules(ctx) })
	group.Go(func() error { return l.upkeep(ctx) })
}

// holds reports whether the leader may act. The embedded agent has no rival.
func (l *leader) holds() bool { return !l.store.Shared() || l.mandate.Overdue() < 0 }

func (l *leader) renew(ctx context.Context) error {
	for pause := retryPause; sleep(ctx, min(pause, -l.mandate.Overdue())); {
		if refused := l.member.pulse.standing().Refused; refused != "" {
			return errors.New(refused)
		}
		timeout := l.timeout()
		until, left := time.Now().Add(timeout), -l.mandate.Overdue()
		if left <= 0 {
			return errLeaseEnded
		} else if left > timeout {
			l.mandate.Set(until) // others may act on a shorter timeout as soon as it lands
		}
		attempt, cancel := context.WithTimeout(ctx, min(left, timeout, longestBeat))
		err := l.term.Renew(attempt, timeout)
		cancel()
		if pause = retryPause; errors.Is(err, state.ErrNotLeader) {
			return err
		} else if err == nil && l.holds() {
			l.mandate.Set(until)
			pause = membership.BeatEvery(timeout)
		}
	}
	return nil
}

// resign spares a successor the wait. Should it fail, the lease runs out.
func (l *leader) resign(ctx context.Context) {
	if l.store.Shared() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestBeat)
		defer cancel()
		_ = l.term.Resign(ctx)
	}
}

// program is the member's. If it is beyond this agent and may not be beyond
// another, the term ends before any duty can record a failure.
func (l *leader) program(ctx context.Context, config string) (*program.Program, error) {
	program, err := l.member.program(ctx, config)
	if errors.Is(err, reconciler.ErrUnable) && l.store.Shared() && !l.irreplaceable(ctx, config) {
		l.quit(fmt.Errorf("it gives way, as %w", err))
	}
	return program, err
}

func (l *leader) irreplaceable(ctx context.Context, config string) bool {
	state, err := l.store.Read(ctx)
	if err != nil || state.Agents[l.id] == nil {
		return false
	}
	return !membership.PeersOf(state.Agents[l.id], state.Agents).CanLead(append(configsInUse(state), config))
}
