package agent

import (
	"context"
	"sync"

	"github.com/simload/simload/internal/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/traffic"
)

// member runs this agent's share of each run, as the store's records say.
// Whatever may be slow happens in other goroutines, so a halt is seen at once.
type member struct {
	*agent
	pulse   *pulse
	courier *courier
	// runner is nil until it is needed, and again after a halt.
	runner  *runner.Runner
	closing sync.WaitGroup
	parts   map[string]*part

	// One preparation runs at a time, so that providers get settings in the
	// order in which they were applied.
	preparing bool
	prepared  chan preparation
	programs  programs
}

// part is how far this agent has come with one run.
type part struct {
	runner *runner.Runner
	// prepared is the newest revision that is ready; running, the engine's.
	prepared engine.Revision
	running  int
	failure  string
	stopped  bool
}

type preparation struct {
	part     *part
	revision engine.Revision
	err      error
}

func (a *agent) newMember() *member {
	return &member{
		agent: a, pulse: a.newPulse(), courier: &courier{agent: a, waiting: make(chan struct{}, 1)},
		parts: map[string]*part{}, prepared: make(chan preparation, 1),
	}
}

func (m *member) run(ctx context.Context) error {
	defer m.closing.Wait()
	defer m.halt()
	state, updates, err := m.store.Watch(ctx)
	for err == nil {
		m.reconcile(ctx, state)
		select {
		case <-ctx.Done():
			return nil
		case u := <-updates:
			err = state.Apply(u)
		case p := <-m.prepared:
			m.finishPreparing(p)
		}
	}
	return err
}

func (m *member) reconcile(ctx context.Context, state *store.State) {
	for i := range state.Workspace.Orders {
		order := &state.Workspace.Orders[i]
		run, p := state.Run(order), m.parts[order.Run]
		if _, dealt := run.Shares[m.id]; !dealt || run.Phase.Ended() {
			continue
		}
		if p == nil {
			p = &part{}
			m.parts[order.Run] = p
		}
		if order.Stop != nil || run.Phase == model.Draining {
			m.stop(p, order, run)
		} else {
			m.advance(ctx, p, order, run)
		}
	}
	for id, p := range m.parts {
		if state.Runs[id].Phase.Ended() {
			if delete(m.parts, id); p.runner != nil {
				p.runner.Drain(id)
			}
			m.tell()
		}
	}
}

func (m *member) advance(ctx context.Context, p *part, order *model.Order, run *model.Run) {
	if p.prepared.Number < order.Revision && p.failure == "" && !m.preparing {
		m.prepare(ctx, p, *order)
	}
	if run.Phase != model.Running || p.running == p.prepared.Number {
		return
	}
	if p.running == 0 {
		share := traffic.Share{Words: run.Shares[m.id]}
		p.runner.Start(runner.Run{ID: run.ID, StartAt: run.StartedAt, Share: share}, p.prepared)
	} else {
		p.runner.Update(run.ID, p.prepared)
	}
	p.running = p.prepared.Number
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
		m.runner = nil
		r.Halt()
		m.closing.Go(r.Close)
	}
}

func (m *member) prepare(ctx context.Context, p *part, order model.Order) {
	if m.runner == nil {
		m.runner = runner.New(runner.Options{
			SocketDir: m.socket.Dir(), Log: m.log.Writer(), Permit: &m.pulse.permit,
			OnSample: func(s metrics.Sample) {
				m.pulse.note(s.Progress)
				m.courier.send(s)
			},
		})
	}
	r := m.runner
	p.runner, m.preparing = r, true
	go func() {
		revision := engine.Revision{Number: order.Revision, Generations: order.Generations}
		var err error
		if revision.Simulation, err = m.simulation(ctx, &order); err == nil {
			err = r.Prepare(runner.Preparation{Run: order.Run, Seed: order.Seed, Serial: order.Serial}, &revision)
		}
		m.prepared <- preparation{p, revision, err}
	}()
}

func (m *member) finishPreparing(done preparation) {
	if m.preparing = false; done.err != nil {
		m.log.Print(done.err)
		done.part.failure = done.err.Error()
	} else {
		done.part.prepared = done.revision
	}
	m.tell()
}

func (m *member) tell() {
	var ready []string
	failures := map[string]string{}
	for id, p := range m.parts {
		if p.failure != "" {
			failures[id] = p.failure
		} else if p.prepared.Number > 0 {
			ready = append(ready, id)
		}
	}
	m.pulse.tell(ready, failures)
}
