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
	// runs are sorted by their simulations' names. main is that of the rehearsed one, whose clock a trace shows.
	runs    []*playedRun
	main    *playedRun
	program *program.Program

	node   *node.Node
	io     *nodeIO
	engine *engine.Engine
	mocks  *mocks

	// now counts from Epoch. nodeDue is when the node's next timer fires.
	now, nodeDue time.Duration
	// events are queued for the node. tasks are the revisions that the engine is preparing, by their ids.
	events []node.Event
	tasks  map[string]*reconciler.Task
	// engineHasWork is set when the node has given the engine something to do.
	engineHasWork, halted bool

	steps int64 // of the engine, for MaxWork
}

func newWorld(sim *program.Simulation, o Options) *world {
	if o.Epoch.IsZero() {
		o.Epoch = epochOf(o.Seed)
	}
	if o.Getenv == nil {
		o.Getenv = func(string) (string, bool) { return "", false }
	}
	w := &world{Options: o, program: new(program.Program), tasks: map[string]*reconciler.Task{}}
	for _, s := range withPartners(sim, o.Partners) {
		r := &playedRun{sim: o.simulation(s)}
		w.runs, w.program.Simulations = append(w.runs, r), append(w.program.Simulations, r.sim)
		if s == sim {
			w.main = r
		}
	}
	w.program.Pools = usedPools(w.program.Simulations)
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
	workspace := w.io.Records.Workspace
	workspace.Pools, workspace.HeartbeatTimeout = map[string]state.PoolSpec{}, noTimeout
	for i, r := range w.runs {
		spec := state.RunSpec{
			Run: runID(w.Epoch, w.Seed, i), Simulation: r.sim.Name, Seed: w.Seed, CreatedAt: w.Epoch, Revision: 1,
			Config: config, Declared: r.sim.Declared, Needs: r.sim.MinFreeItems, Ends: r.sim.Ends(), Grace: r.sim.Grace,
		}
		spec.Declared.Faults = nil // none is injected, and the coordinator would fail the run for that
		workspace.Specs, r.record = append(workspace.Specs, spec), spec.NewRun()
	}
	for _, p := range w.program.Pools {
		workspace.Pools[p.Name] = state.PoolSpec{Revision: 1, Opened: 1, Config: config}
	}
}

// run returns the run with an id, or nil.
func (w *world) run(id string) *playedRun {
	for _, r := range w.runs {
		if r.record.ID == id {
			return r
		}
	}
	return nil
}

func (w *world) wall() time.Time { return w.Epoch.Add(w.now) }

func (w *world) startDelay() time.Duration { return w.main.startDelay(w.Epoch) }

func (w *world) allEnded() bool {
	return !slices.ContainsFunc(w.runs, func(r *playedRun) bool { return !r.record.Phase.Ended() })
}

// play advances virtual time until every run has ended and no pool is busy, or until shouldStop returns true.
func (w *world) play(shouldStop func() bool) {
	for w.mocks.err == nil && (w.MaxWork == 0 || w.steps+w.mocks.served < w.MaxWork) {
		w.steps++
		out := w.engine.Step(w.now, w.mocks.due())
		next := out.Next
		w.takeOutput(out)
		if len(w.events) > 0 || w.now >= w.nodeDue {
			w.stopOverdueRuns()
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
	return w.allEnded() && (w.halted || !slices.ContainsFunc(w.pools(), isBusy))
}

func (w *world) pools() (statuses []state.PoolStatus) {
	for _, p := range w.program.Pools {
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
		if r := w.run(s.Run); r != nil {
			w.addSample(r, s)
		}
	}
	for _, p := range out.Prepared {
		w.tasks[p.Run].Err = p.Err
		w.events = append(w.events, node.Prepared{Task: w.tasks[p.Run]})
	}
	if out.HasPoolRequests {
		w.events = append(w.events, node.PoolRequestsReady{Runner: 1})
	}
}

func (w *world) addSample(r *playedRun, s metrics.Sample) {
	w.events = append(w.events, node.Sample{Sample: s})
	r.add(s)
	if w.OnSample != nil && r == w.main {
		w.OnSample(s)
	}
}

// stopOverdueRuns asks for the end of each run that has gone on for as long as it may.
func (w *world) stopOverdueRuns() {
	for i, r := range w.runs {
		stop, overdue := w.stopFor(r)
		if !overdue || w.io.Records.Workspace.Specs[i].Stop != nil {
			continue
		}
		_, _ = w.io.UpdateWorkspace(context.Background(), func(workspace *state.Workspace) error { // it cannot fail
			workspace.Specs[i].RequestStop(stop)
			return nil
		})
	}
}

func (w *world) stopFor(r *playedRun) (stop state.Stop, overdue bool) {
	limit, elapsed := maxLength(r.sim, w.For), w.now-r.startDelay(w.Epoch)
	willEnd := func(other *playedRun) bool { return !Endless(other.sim) && !other.record.Phase.Ended() }
	switch {
	case r.record.Phase == state.Starting && w.now >= overtime:
		return state.Stop{Reason: "it had not started after " + value.FormatDuration(overtime), Early: true}, true
	case !r.record.Phase.Active() || elapsed < limit:
		return stop, false
	case w.For > 0 || !Endless(r.sim):
		return state.Stop{Reason: "rehearsed for " + value.FormatDuration(limit), Early: w.For == 0}, true
	}
	// A run without an end goes on for as long as its partners with one do.
	stop = state.Stop{Reason: "rehearsed for " + value.FormatDuration(elapsed.Truncate(time.Second))}
	return stop, !slices.ContainsFunc(w.runs, willEnd)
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
		w.tasks[e.Task.ID] = e.Task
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
	result := Result{
		Truncated: !w.allEnded(), PeakLeased: w.io.peakLeased, Pools: w.pools(),
		ClientFailure: w.firstClientFailure(w.runs...), EvalFailure: w.engine.FirstEvalFailure(), Err: w.mocks.err,
	}
	for _, r := range w.runs {
		played := RunResult{Simulation: r.sim, Run: w.judgedRun(r), Metrics: &r.total, PeakClients: r.peakClients}
		if r == w.main {
			result.RunResult = played
		} else {
			result.Partners = append(result.Partners, played)
		}
	}
	return result
}
