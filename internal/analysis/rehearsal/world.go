package rehearsal

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// config is the name under which the simulation is applied.
	config = "rehearsal"
	// noTimeout is a heartbeat_timeout that never runs out.
	noTimeout = maxDuration
)

// world is one rehearsal: a node with its engine, on virtual time. The node's store is in memory and answers at once,
// and mocks take the place of the providers.
type world struct {
	Options
	sim    *program.Simulation
	node   *node.Node
	io     *nodeIO
	engine *engine.Engine
	mocks  *mocks

	// now counts from Epoch. nodeDue is when the node's next timer fires.
	now, nodeDue time.Duration
	// events are queued for the node. task is the revision that the engine is preparing.
	events []node.Event
	task   *reconciler.Task
	// engineHasWork is set when the node has given the engine something to do.
	engineHasWork, halted bool

	// record is the coordinator's copy of the run's record, which counts every sample so far.
	record      *state.Run
	steps       int64 // of the engine, for MaxWork
	total       metrics.Set
	peakClients int
}

func newWorld(sim *program.Simulation, o Options) *world {
	if o.Epoch.IsZero() {
		o.Epoch = epochOf(o.Seed)
	}
	if o.Getenv == nil {
		o.Getenv = func(string) (string, bool) { return "", false }
	}
	w := &world{Options: o, sim: o.simulation(sim)}
	w.mocks = &mocks{options: &w.Options, now: &w.now, pending: map[uint64]*exchange{}}
	w.engine = engine.New(engine.Options{
		Epoch: o.Epoch, Getenv: o.Getenv, Observe: o.Observe, ObserveOnly: o.Only,
		Rehearsal: &engine.Rehearsal{OnCall: w.mocks.serve, FavoredEdges: o.edgesByBehavior()},
	})
	w.mocks.engine = w.engine
	w.io = newNodeIO(w)
	w.node = node.New(node.Options{Random: rand.New(rand.NewPCG(uint64(o.Seed), 0))})
	w.apply()
	w.events = append(w.events, node.Start{})
	return w
}

// apply stores what `simload apply` would in a new workspace.
func (w *world) apply() {
	spec := state.RunSpec{
		Run: runID(w.Epoch, w.Seed), Simulation: w.sim.Name, Seed: w.Seed, CreatedAt: w.Epoch, Revision: 1, Config: config,
		Declared: w.sim.Declared, Needs: w.sim.MinFreeItems, Ends: w.sim.Ends(), Grace: w.sim.Grace,
	}
	spec.Declared.Faults = nil // none is injected, and the coordinator would fail the run for that
	workspace := w.io.Records.Workspace
	workspace.Specs, workspace.Pools = []state.RunSpec{spec}, map[string]state.PoolSpec{}
	workspace.HeartbeatTimeout = noTimeout
	for _, p := range w.sim.UsedPools() {
		workspace.Pools[p.Name] = state.PoolSpec{Revision: 1, Opened: 1, Config: config}
	}
	w.record = spec.NewRun()
}

func (w *world) wall() time.Time { return w.Epoch.Add(w.now) }

// startDelay is how long the pools and the shared clients took to get ready, or 0 if the run has not begun.
func (w *world) startDelay() time.Duration {
	if w.record.StartedAt.IsZero() {
		return 0
	}
	return w.record.StartedAt.Sub(w.Epoch)
}

// play advances virtual time until the run has ended and no pool is busy, or until shouldStop returns true.
func (w *world) play(shouldStop func() bool) {
	for w.mocks.err == nil && (w.MaxWork == 0 || w.steps+w.mocks.served < w.MaxWork) {
		w.steps++
		out := w.engine.Step(w.now, w.mocks.due())
		next := out.Next
		w.takeOutput(out)
		if len(w.events) > 0 || w.now >= w.nodeDue {
			w.stopIfOverdue()
			w.stepNode()
			if w.isOver() || shouldStop() || w.Cancelled != nil && w.Cancelled() {
				return
			}
		}
		if w.engineHasWork {
			w.engineHasWork = false
			continue
		}
		w.now = max(w.now, min(next, w.nodeDue, w.mocks.next()))
	}
}

func (w *world) isOver() bool {
	isBusy := func(p state.PoolStatus) bool { return p.Busy }
	return w.record.Phase.Ended() && (w.halted || !slices.ContainsFunc(w.pools(), isBusy))
}

func (w *world) pools() (statuses []state.PoolStatus) {
	for _, p := range w.sim.UsedPools() {
		if ledger := w.io.Ledger(p.Name); ledger != nil {
			statuses = append(statuses, ledger.Status(w.wall()))
		}
	}
	return statuses
}

// takeOutput turns the output of the engine into cancellations for the mocks and events for the node.
func (w *world) takeOutput(out *engine.Output) {
	for i := range out.Batches {
		for _, id := range out.Batches[i].Cancel {
			w.mocks.cancel(id)
		}
	}
	for _, s := range out.Samples {
		if s.Run == w.record.ID {
			w.addSample(s)
		}
	}
	for _, p := range out.Prepared {
		w.task.Err = p.Err
		w.events = append(w.events, node.Prepared{Task: w.task})
	}
	if out.HasPoolRequests {
		w.events = append(w.events, node.PoolRequestsReady{Runner: 1})
	}
}

func (w *world) addSample(s metrics.Sample) {
	w.events = append(w.events, node.Sample{Sample: s})
	w.total.Merge(s.Metrics)
	active := 0
	for _, level := range s.Populations {
		active += level.Active
	}
	w.peakClients = max(w.peakClients, active)
	if w.OnSample != nil {
		w.OnSample(s)
	}
}

// stopIfOverdue asks for the end of a run that has gone on for as long as it may.
func (w *world) stopIfOverdue() {
	var stop state.Stop
	switch limit := maxLength(w.sim, w.For); {
	case w.io.Records.Workspace.Specs[0].Stop != nil:
		return
	case w.record.Phase == state.Starting && w.now >= overtime:
		stop = state.Stop{Reason: "it had not started after " + value.FormatDuration(overtime), Early: true}
	case w.record.Phase.Active() && w.now-w.startDelay() >= limit:
		stop = state.Stop{Reason: "rehearsed for " + value.FormatDuration(limit), Early: w.For == 0 && !Endless(w.sim)}
	default:
		return
	}
	_, _ = w.io.UpdateWorkspace(context.Background(), func(workspace *state.Workspace) error { // it cannot fail
		workspace.StopAll(stop)
		return nil
	})
}

// stepNode gives the node its queued events, and the events that its effects cause, until none is left.
func (w *world) stepNode() {
	if len(w.events) == 0 {
		w.events = append(w.events, node.Tick{})
	}
	now := w.wall()
	for i := 0; i < len(w.events); i++ {
		for _, effect := range w.node.Step(now, w.events[i]) {
			w.carryOut(effect)
		}
	}
	w.events = w.events[:0]
	w.nodeDue = traffic.Never
	if next, ok := w.node.NextTimer(); ok {
		w.nodeDue = next.Sub(w.Epoch)
	}
}

// carryOut ignores the effects that a rehearsal has no use for, such as notices and the send deadline.
func (w *world) carryOut(effect node.Effect) {
	switch e := effect.(type) {
	case node.Request:
		w.io.Post(e.Do(e.Context, w.io))
		return
	case node.Reply:
		e.Send()
		return
	case node.Prepare:
		w.task = e.Task
		bindToMocks(&e.Task.Revision)
		w.engine.Prepare(w.now, e.Task.ID, w.Seed, e.Task.Revision)
	case node.Command:
		w.io.Post(e.Apply(w.engine, w.now, w.wall()))
	case node.Drain:
		w.engine.Drain(w.now, e.Run)
	case node.StopRunner:
		w.halted = true
		w.engine.Halt(w.now)
	case node.Exit:
		w.mocks.err = e.Err
	default:
		return
	}
	w.engineHasWork = true
}

// bindToMocks binds every action, on every route, to provider 0, which the mocks stand in for.
func bindToMocks(rev *engine.Revision) {
	rev.Bindings = make([]engine.Binding, len(rev.Simulation.Actions))
	for range rev.Simulation.Routes {
		rev.Routes = append(rev.Routes, rev.Bindings)
	}
}

func (w *world) result() Result {
	clientFailure := w.firstClientFailure()
	return Result{
		Run: w.judgedRun(clientFailure), Metrics: &w.total, Truncated: !w.record.Phase.Ended(),
		PeakClients: w.peakClients, PeakLeased: w.io.peakLeased, Pools: w.pools(),
		ClientFailure: clientFailure, EvalFailure: w.engine.FirstEvalFailure(), Err: w.mocks.err,
	}
}
