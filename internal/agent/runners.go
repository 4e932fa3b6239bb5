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

type agentRunner struct {
	*runner.Runner
	// ctx ends when the runner is stopped.
	ctx    context.Context
	cancel context.CancelFunc
	// poolEventPending is set from a PoolRequestsReady event until the next command. The node follows each such event with
	// a command, so further events would only wake it needlessly. The field belongs to the runner's loop.
	poolEventPending bool
	// queueEventPending is the same for QueueTrafficReady.
	queueEventPending bool
}

func (a *agent) startRunner(id node.RunnerID) {
	r := new(agentRunner)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.Runner = runner.New(runner.Options{
		SocketDir: a.programs.socketDir, Log: a.log.Writer(), Deadline: &a.deadline, Workers: a.workers,
		OnSample: func(s metrics.Sample) {
			s.Export = a.otlp.Status(s.Progress)
			a.post(node.Sample{Sample: s})
		},
		OnSpans:  a.otlp.AddSpans,
		OnChecks: a.checks.add,
		OnPoolRequests: func() {
			if !r.poolEventPending {
				r.poolEventPending = true
				a.post(node.PoolRequestsReady{Runner: id})
			}
		},
		RemoteQueues: a.store.Shared(),
		OnQueueTraffic: func() {
			if !r.queueEventPending {
				r.queueEventPending = true
				a.post(node.QueueTrafficReady{Runner: id})
			}
		},
	})
	a.runners[id] = r
}

func (a *agent) command(r *agentRunner, c node.Command) {
	r.Do(func(e *engine.Engine, now time.Duration) {
		r.poolEventPending, r.queueEventPending = false, false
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
	changedProvider := program.ChangedDestination(sim.UsedProviders(), c.destinations, c.program.Destinations(c.getenv))
	if changedProvider != "" && !shared {
		return fmt.Errorf("in the agent's environment, env() gives provider.%s another host than was applied; "+
			"run `simload apply`, or `simload destroy` with the values that were applied", changedProvider)
	}
	if sim.Sealed {
		if err := a.store.LoadSealingKey(r.ctx); err != nil {
			a.log.Printf("samples may lack their URLs and replies, since their key could not be read or stored: %v", err)
		}
	}
	err = r.Prepare(runner.PrepareOptions{Run: t.ID, Seed: t.Seed, Serial: t.Serial, Binaries: c.binaries}, &t.Revision)
	if err != nil && len(reads) > 0 {
		// The error is logged and stored, and a provider may quote a secret value that it rejects.
		return errors.New(reads.Mask(err.Error(), c.getenv))
	}
	return err
}

// checkEnvironment fails if a revision reads an environment variable that this agent lacks.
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
	problem := "the agent's environment lacks what env() reads: " + strings.Join(slices.Compact(missing), ", ")
	switch {
	case !shared:
		return fmt.Errorf("%s; set it, and run `simload apply` or `simload destroy`", problem)
	case t.Spec == nil:
		return fmt.Errorf("%s; set it for every agent", problem)
	}
	return fmt.Errorf("%w: %s", reconciler.ErrCannotRun, problem)
}
