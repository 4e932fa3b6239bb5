package agent

import (
	"context"
	"errors"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
)

func (m *member) startRunner(ctx context.Context) {
	m.runner = runner.New(runner.Options{
		SocketDir: m.private, Log: m.log.Writer(), Permit: &m.pulse.permit,
		OnSample: func(s metrics.Sample) {
			if s.Revision > 0 || s.Hand > 0 { // else it was never to start, or only restored a pool
				m.pulse.note(s.Progress)
				m.courier.send(s)
			}
		},
	})
	b := m.newBorrower(m.runner)
	m.borrower = b
	m.closing.Go(func() {
		if err := b.run(ctx); err != nil {
			select {
			case m.failed <- err:
			default:
			}
		}
	})
}

func (m *member) prepareRun(ctx context.Context, p *part, order model.Order) {
	purpose := runner.Preparation{Run: order.Run, Seed: order.Seed, Serial: order.Serial}
	m.prepare(ctx, p, purpose, order.Revision, order.Config, func(program *compile.Program, r *revision) (err error) {
		r.Generations = order.Generations
		r.Simulation, err = Ordered(program, order.Simulation, order.Trial)
		return err
	})
}

// prepare readies a revision in the background. choose fills it in from its program.
func (m *member) prepare(ctx context.Context, p *part, purpose runner.Preparation, number int, config string,
	choose func(*compile.Program, *revision) error,
) {
	if m.runner == nil {
		m.startRunner(ctx)
	}
	r := m.runner
	p.runner, p.asked, m.preparing = r, number, true
	go func() {
		rev := revision{Revision: engine.Revision{Number: number}}
		a, err := m.applied(ctx, config)
		if err == nil {
			purpose.Binaries, err = a.binaries, choose(a.program, &rev)
		}
		if err == nil {
			err = r.Prepare(purpose, &rev.Revision)
		}
		m.prepared <- preparation{p, rev, err}
	}()
}

func (m *member) finishPreparing(done preparation) {
	p := done.part
	switch m.preparing = false; {
	case p.dropped:
		p.runner.Drain(p.id)
	case done.err != nil:
		m.log.Print(done.err)
		p.failure, p.unable = done.err.Error(), errors.Is(done.err, errUnable)
	default:
		if p.prepared = done.revision; done.revision.pool == nil {
			p.revisions = append(p.revisions, done.revision.Revision)
		}
	}
	m.tell()
}

func (m *member) tell() {
	var ready []string
	failures, unable := map[string]string{}, map[string]string{}
	for key, p := range m.parts {
		switch {
		case p.unable:
			unable[key] = p.failure
		case p.failure != "":
			failures[key] = p.failure
		case p.prepared.Number > 0:
			ready = append(ready, key)
		}
	}
	m.pulse.tell(ready, failures, unable)
}
