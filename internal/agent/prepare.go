package agent

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/duty"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
)

func (m *member) startRunner(ctx context.Context) {
	m.runner = runner.New(runner.Options{
		SocketDir: m.private, Log: m.log.Writer(), Permit: &m.pulse.permit,
		OnSample: func(s metrics.Sample) {
			if s.OfARun() {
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

// dutyHost carries out what a member's duties ask, for as long as ctx lasts.
type dutyHost struct {
	*member
	ctx context.Context
}

func (h dutyHost) Prepare(t *duty.Task) duty.Runner {
	if h.runner == nil {
		h.startRunner(h.ctx)
	}
	r := h.runner
	go func() {
		t.Err = h.prepare(r, t)
		h.prepared <- t
	}()
	return r
}

func (h dutyHost) prepare(r *runner.Runner, t *duty.Task) error {
	a, err := h.applied(h.ctx, t.Config)
	if err != nil {
		return err
	}
	if t.Order != nil {
		if t.Revision.Simulation, err = Ordered(a.program, t.Order.Simulation, t.Order.Trial); err != nil {
			return err
		}
	} else if t.Pool = a.program.Pool(t.Restores); t.Pool != nil {
		t.Revision.Simulation = t.Pool.Restoration
	} else {
		return fmt.Errorf("the applied configuration has no pool %q", t.Restores)
	}
	return r.Prepare(runner.Preparation{Run: t.Run, Seed: t.Seed, Serial: t.Serial, Binaries: a.binaries}, &t.Revision)
}

func (h dutyHost) Halt() {
	r := h.runner
	h.runner, h.borrower = nil, nil
	r.Halt()
	h.closing.Go(r.Close)
}

func (h dutyHost) Tell(ready []string, failures, unable map[string]string) {
	h.pulse.tell(ready, failures, unable)
}

func (h dutyHost) Skip(run string) {
	h.courier.send(metrics.Sample{Progress: model.Progress{Run: run, Stage: model.StageDone}, Tally: new(metrics.Tally)})
}

func (dutyHost) NewID() string { return uuid.NewString()[:8] }
