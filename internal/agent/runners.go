package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/metrics"
)

// agentRunner is a runner that works for the node.
type agentRunner struct {
	*runner.Runner
	// ctx ends when the runner is stopped.
	ctx    context.Context
	cancel context.CancelFunc
	// announced is set from a PoolRequestsReady event until the next command. The node follows each such event with
	// a command, so more of them would only wake it for nothing. It belongs to the runner's loop.
	announced bool
}

func (a *agent) startRunner(id node.RunnerID) {
	r := new(agentRunner)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.Runner = runner.New(runner.Options{
		SocketDir: a.programs.socketDir, Log: a.log.Writer(), Deadline: &a.deadline,
		OnSample: func(s metrics.Sample) { a.post(node.Sample{Sample: s}) },
		OnPoolRequests: func() {
			if !r.announced {
				r.announced = true
				a.post(node.PoolRequestsReady{Runner: id})
			}
		},
	})
	a.runners[id] = r
}

func (a *agent) command(r *agentRunner, c node.Command) {
	r.Do(func(e *engine.Engine, now time.Duration) {
		r.announced = false
		a.post(c.Apply(e, now, r.WallTime(now)))
	})
}

func (a *agent) stopRunner(e node.StopRunner) {
	r := a.runners[e.Runner]
	delete(a.runners, e.Runner)
	r.cancel()
	if e.Grace == 0 {
		r.Halt()
	}
	a.background.Go(func() {
		if e.Grace > 0 {
			r.AwaitIdle(e.Grace)
			r.Halt()
		}
		halted, now := r.Close()
		a.post(node.RunnerStopped{Runner: e.Runner, Engine: halted, Now: now})
	})
}

func (a *agent) prepare(r *agentRunner, t *reconciler.Task) {
	a.background.Go(func() {
		t.Err = a.prepareTask(r, t)
		a.post(node.Prepared{Task: t})
	})
}

func (a *agent) prepareTask(r *agentRunner, t *reconciler.Task) error {
	c, err := a.programs.load(r.ctx, t.Config)
	if err != nil {
		return err
	}
	sim, shared := t.Revision.Simulation, a.store.Shared()
	reads := sim.EnvReads(c.getenv)
	if err := checkEnvironment(t, reads, shared); err != nil {
		return err
	}
	// A command in another shell may have started this agent, to restore a pool that was applied earlier.
	changed := program.ChangedDestination(sim.UsedProviders(), c.destinations, c.program.Destinations(c.getenv))
	if changed != "" && !shared {
		return fmt.Errorf("in the agent's environment, env() gives provider.%s another host than was applied; "+
			"run `simload apply`, or `simload destroy` with the values that were applied", changed)
	}
	err = r.Prepare(runner.PrepareOptions{Run: t.ID, Seed: t.Seed, Serial: t.Serial, Binaries: c.binaries}, &t.Revision)
	if err != nil && len(reads) > 0 {
		// The error is logged and stored, and a provider may quote what it refuses.
		return errors.New(reads.Mask(err.Error(), c.getenv))
	}
	return err
}

// checkEnvironment refuses a revision that reads a variable which this agent lacks, before anything is sent.
func checkEnvironment(t *reconciler.Task, reads program.EnvReads, shared bool) error {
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
	case !shared:
		return fmt.Errorf("%s; set it, and run `simload apply` or `simload destroy`", lacks)
	case t.Spec == nil:
		return fmt.Errorf("%s; set it for every agent", lacks)
	}
	return fmt.Errorf("%w: %s", reconciler.ErrCannotRun, lacks)
}
