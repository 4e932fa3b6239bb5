package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
	"github.com/simload/simload/internal/store"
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
	failed chan error
	// parts are by run, or by the address of a pool that is being restored.
	parts map[string]*part

	// One preparation runs at a time, so that providers get settings in the
	// order in which they were applied.
	preparing bool
	prepared  chan preparation
	programs  programs
}

// part is how far this agent has come with one run.
type part struct {
	id     string
	runner *runner.Runner
	// asked is the newest revision whose preparing has begun; prepared, the
	// newest that is ready; running, the newest that the engine has been given.
	asked    int
	prepared revision
	running  int
	// revisions are those that are ready and may yet be needed; followed is the record that the engine last had.
	revisions []engine.Revision
	followed  *model.Run
	failure   string
	// unable is set if the failure is this agent's, and not the plan's.
	unable  bool
	stopped bool
	dropped bool
}

// revision is an engine's, with the pool that it restores, if it does.
type revision struct {
	engine.Revision
	pool *compile.Pool
}

type preparation struct {
	part     *part
	revision revision
	err      error
}

func (a *agent) newMember() *member {
	return &member{
		agent: a, pulse: a.newPulse(), courier: &courier{agent: a, waiting: make(chan struct{}, 1)},
		parts: map[string]*part{}, prepared: make(chan preparation, 1), failed: make(chan error, 1),
	}
}

func (m *member) run(ctx context.Context) error {
	defer m.closing.Wait()
	defer m.halt()
	state, updates, err := m.store.WatchOrders(ctx)
	for err == nil {
		m.reconcile(ctx, state)
		select {
		case <-ctx.Done():
			m.linger(ctx)
			return nil
		case err = <-m.failed:
		case u := <-updates:
			err = state.Apply(u)
			m.hear(u)
		case p := <-m.prepared:
			m.finishPreparing(p)
		}
	}
	return err
}

// hear passes on what an update means to the pulse and the borrower.
func (m *member) hear(u store.Update) {
	if !u.Current.IsZero() {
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
	for key := range m.parts {
		m.drop(key)
	}
	m.runner.AwaitIdle(model.EmbeddedTimeout / 2)
}

func (m *member) reconcile(ctx context.Context, state *store.State) {
	if state.Workspace.Halted() {
		m.halt()
	}
	m.share(state.Workspace.WatchToken)
	m.reconcileExport(state.Workspace)
	for i := range state.Workspace.Orders {
		order := &state.Workspace.Orders[i]
		run, p := state.Run(order), m.parts[order.Run]
		if !run.Holds(m.id) {
			// An agent that cannot run the plan goes on saying so, until there is another.
			if p != nil && (p.failure == "" || p.asked < order.Revision) {
				m.drop(order.Run)
			}
			continue
		}
		if p == nil {
			p = &part{id: order.Run}
			m.parts[order.Run] = p
		}
		if order.Stop != nil || run.Phase == model.Draining {
			m.stop(p, order, run)
		} else {
			m.advance(ctx, p, order, run)
		}
	}
	for key := range m.parts {
		if run := state.Runs[key]; run != nil && run.Phase.Ended() {
			m.drop(key)
		}
	}
	m.reconcilePools(ctx, state)
}

// drop forgets a part, and has the runner let go of it.
func (m *member) drop(key string) {
	p := m.parts[key]
	if p == nil {
		return
	}
	delete(m.parts, key)
	if p.dropped = true; p.runner != nil {
		p.runner.Drain(p.id)
	}
	m.tell()
}

func (m *member) advance(ctx context.Context, p *part, order *model.Order, run *model.Run) {
	if p.asked < order.Revision && p.failure == "" && !m.preparing {
		m.prepareRun(ctx, p, *order)
	}
	if !run.Phase.Going() || p.prepared.Number == 0 || run == p.followed && p.running == p.prepared.Number {
		return
	}
	// A shared run may still have a turn to make to a revision that is not the newest.
	p.revisions = slices.DeleteFunc(slices.Clone(p.revisions), func(rev engine.Revision) bool {
		return rev.Number < p.prepared.Number && (!run.Sharing.Shared || rev.Number < run.Sharing.Heading.Revision)
	})
	p.followed, p.running = run, p.prepared.Number
	p.runner.Follow(engine.Part{Record: run, Agent: m.id, Prepared: p.revisions})
}

func (m *member) stop(p *part, order *model.Order, run *model.Run) {
	if order.Stop != nil && order.Stop.Halt && p.runner == m.runner {
		m.halt()
	}
	// A run that is draining by itself has no Stop, and other agents may be further on than this one.
	if p.stopped || run.Phase == model.Starting || order.Stop == nil && run.Stop == nil {
		return
	}
	if p.stopped = true; p.running > 0 {
		p.runner.Drain(run.ID)
		return
	}
	m.courier.send(metrics.Sample{Progress: model.Progress{Run: run.ID, Stage: model.StageDone}, Tally: new(metrics.Tally)})
}

// halt retires the runner. A later apply gets a new one, with new providers.
func (m *member) halt() {
	if r := m.runner; r != nil {
		m.runner, m.borrower = nil, nil
		r.Halt()
		m.closing.Go(r.Close)
		maps.DeleteFunc(m.parts, func(key string, p *part) bool { return key != p.id }) // the pools'
	}
}
