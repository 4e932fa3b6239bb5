package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/state"
)

// member runs this agent's share of each run, as the store's records say.
// Whatever may be slow happens in other goroutines, so a halt is seen at once.
type member struct {
	*agent
	pulse   *pulse
	courier *courier
	// runner is nil until it is needed, and again after a halt.
	runner   *runner.Runner
	borrower *borrower
	closing  sync.WaitGroup
	// failed gets the first error of a borrower.
	failed   chan error
	duties   *reconciler.Member
	prepared chan *reconciler.Task
	programs programs
	// served is signalled when the proxies have news.
	served chan struct{}
	// workspace is the latest that it followed, and confirmed when it last knew that to be current.
	// Others may read them once run has returned.
	workspace *state.Workspace
	confirmed time.Time
}

func (a *agent) newMember() *member {
	return &member{
		agent: a, pulse: a.newPulse(), courier: &courier{agent: a, waiting: make(chan struct{}, 1)},
		prepared: make(chan *reconciler.Task, 1), failed: make(chan error, 1), served: make(chan struct{}, 1),
	}
}

func (m *member) run(ctx context.Context) error {
	m.duties = reconciler.New(m.id, dutyHost{m, ctx})
	defer m.closing.Wait()
	defer m.duties.Halt()
	defer m.proxies.unfollow()
	state, updates, err := m.store.WatchWithoutHeartbeats(ctx)
	for err == nil {
		m.reconcile(state)
		select {
		case <-ctx.Done():
			m.linger(ctx)
			return nil
		case err = <-m.failed:
		case <-m.served:
		case u := <-updates:
			err = state.Apply(u)
			m.hear(u)
		case t := <-m.prepared:
			if t.Err != nil && t.Wanted() {
				m.log.Print(t.Err)
			}
			m.duties.Prepared(t)
		}
	}
	return err
}

// hear passes on what an update means to the pulse and the borrower.
func (m *member) hear(u state.Update) {
	if !u.Current.IsZero() {
		m.confirmed = u.Current
		m.pulse.current(u.Current)
	}
	if m.borrower == nil || u.Pool == nil {
		return
	}
	if u.Pool.Counts.Free == 0 {
		m.runner.Scarce(u.Pool.Name)
	}
	notify(m.borrower.changed)
}

// linger gives the shared clients of an idle agent a moment for their on_stop.
func (m *member) linger(ctx context.Context) {
	if m.runner == nil || !errors.Is(context.Cause(ctx), errIdle) {
		return
	}
	m.duties.DropAll()
	m.runner.AwaitIdle(state.EmbeddedTimeout / 2)
}

func (m *member) reconcile(state *state.Records) {
	m.workspace = state.Workspace
	m.proxies.follow(m, state)
	m.duties.Reconcile(reconciler.Records{Workspace: state.Workspace, Runs: state.Runs, Pools: state.Pools, Unserved: m.unserved(state.Workspace)})
	m.share(state.Workspace)
	m.reconcileExport(state.Workspace)
}

func (m *member) start(ctx context.Context, group *errgroup.Group) {
	group.Go(func() error { return m.pulse.run(ctx) })
	group.Go(func() error { return m.courier.run(ctx, &m.pulse.gauges) })
	group.Go(func() error { return m.run(ctx) })
}
