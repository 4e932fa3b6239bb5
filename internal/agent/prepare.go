package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func (m *member) startRunner(ctx context.Context) {
	m.runner = runner.New(runner.Options{
		SocketDir: m.private, Log: m.log.Writer(), Deadline: &m.pulse.permit,
		OnSample: func(s metrics.Sample) {
			if s.IsRun() {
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

func (h dutyHost) Prepare(t *reconciler.Task) reconciler.Runner {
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

func (h dutyHost) prepare(r *runner.Runner, t *reconciler.Task) error {
	a, err := h.applied(h.ctx, t.Config)
	if err != nil {
		return err
	}
	if t.Order != nil {
		if t.Revision.Simulation, err = Ordered(a.program, t.Order.Simulation, t.Order.SearchStep); err != nil {
			return err
		}
	} else if t.Pool = a.program.Pool(t.Restores); t.Pool != nil {
		t.Revision.Simulation = t.Pool.Restoration
	} else {
		return fmt.Errorf("the applied configuration has no pool %q", t.Restores)
	}
	reads := t.Revision.Simulation.EnvReads(a.getenv)
	if err := h.checkEnvironment(t, reads); err != nil {
		return err
	}
	// A command in another shell may have started this agent, to restore a pool that was applied earlier.
	moved := program.ChangedDestination(t.Revision.Simulation.UsedProviders(), a.destinations, a.program.Destinations(a.getenv))
	if moved != "" && !h.store.Shared() {
		return fmt.Errorf("in the agent's environment, env() gives provider.%s another host than was applied; "+
			"run `simload apply`, or `simload destroy` with the values that were applied", moved)
	}
	err = r.Prepare(runner.PrepareOptions{Run: t.Run, Seed: t.Seed, Serial: t.Serial, Binaries: a.binaries}, &t.Revision)
	if err != nil && len(reads) > 0 {
		// The error is logged and stored, and a provider may quote what it refuses.
		return errors.New(reads.Mask(err.Error(), a.getenv))
	}
	return err
}

// checkEnvironment refuses a revision that reads a variable that this agent lacks, before anything is sent.
func (h dutyHost) checkEnvironment(t *reconciler.Task, reads program.EnvReads) error {
	var missing []string
	for _, read := range reads {
		if read.Missing {
			missing = append(missing, fmt.Sprintf("%s (%s)", reads.Label(read.Name), syntax.Location(read.Range)))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	lacks := "the agent's environment lacks what env() reads: " + strings.Join(slices.Compact(missing), ", ")
	switch {
	case !h.store.Shared():
		return fmt.Errorf("%s; set it, and run `simload apply` or `simload destroy`", lacks)
	case t.Order == nil:
		return fmt.Errorf("%s; set it for every agent", lacks)
	}
	return fmt.Errorf("%w: %s", reconciler.ErrUnable, lacks)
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
	h.courier.send(metrics.Sample{Progress: state.Progress{Run: run, Stage: state.StageDone}, Metrics: new(metrics.Set)})
}

func (dutyHost) NewID() string { return uuid.NewString()[:8] }
