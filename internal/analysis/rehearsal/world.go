package rehearsal

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const agentID = "rehearsal"

// world does an agent's wiring, with no store between the parts.
type world struct {
	Options
	sim         *program.Simulation
	revision    engine.Revision
	engine      *engine.Engine
	coordinator *coordinator.Coordinator
	workspace   state.Workspace
	record      *state.Run
	mocks       *mocks
	pools       pools

	// now counts from Epoch; tick is when the coordinator is next due.
	now, tick time.Duration
	turns     int64
	sequence  uint64
	tally     metrics.Set
	peak      int
	// draining and halted say what the engine has been told.
	draining, halted bool
}

func newWorld(sim *program.Simulation, o Options) *world {
	if o.Epoch.IsZero() {
		o.Epoch = epochOf(o.Seed)
	}
	if o.Getenv == nil {
		o.Getenv = func(string) (string, bool) { return "", false }
	}
	sim = o.simulation(sim)
	w := &world{Options: o, sim: sim, revision: revisionOf(sim), coordinator: coordinator.New(coordinator.Options{}, nil)}
	w.mocks = &mocks{options: &w.Options, now: &w.now, out: map[uint64]*exchange{}}
	w.engine = engine.New(engine.Options{
		Epoch: o.Epoch, Getenv: o.Getenv, Observe: o.Observe, ObserveOnly: o.Only,
		Rehearsal: &engine.Rehearsal{OnCall: w.mocks.serve, FavoredEdges: o.edgesByBehavior()},
	})
	w.mocks.engine = w.engine
	w.apply()
	return w
}

// revisionOf sends every action, by whatever route, to the one stand-in for providers.
func revisionOf(sim *program.Simulation) engine.Revision {
	rev := engine.Revision{Number: 1, Simulation: sim, Bindings: make([]engine.Binding, len(sim.Actions))}
	for range sim.Routes {
		rev.Routes = append(rev.Routes, rev.Bindings)
	}
	return rev
}

func (w *world) apply() {
	id := runID(w.Epoch, w.Seed)
	declared := w.sim.Declared
	declared.Faults = nil // none is injected, and the coordinator would fail the run for that
	w.workspace.Specs = []state.RunSpec{{
		Run: id, Simulation: w.sim.Name, Seed: w.Seed, CreatedAt: w.Epoch, Revision: 1,
		Declared: declared, Needs: w.sim.MinFreeItems, Ends: w.sim.Ends(), Grace: w.sim.Grace,
	}}
	w.record = w.order().NewRun()
	w.coordinator.SetWorkspace(w.Epoch, &w.workspace)
	// A window that would begin after For has nothing to judge.
	w.coordinator.SetThresholds(id, slices.DeleteFunc(slices.Clone(w.sim.Thresholds), w.endsBefore))
	w.coordinator.SetSimulation(id, w.sim)
	windows := map[state.Window]*metrics.Sum{}
	for _, window := range verdict.Windows(w.sim.Thresholds) {
		windows[window] = new(metrics.Sum)
	}
	w.coordinator.AddWindows(id, windows)
	w.coordinator.ObserveAgent(w.Epoch, &state.Agent{ID: agentID})
	w.openPools()
	w.engine.Prepare(0, id, w.Seed, w.revision)
}

func (w *world) order() *state.RunSpec { return &w.workspace.Specs[0] }

func (w *world) wall() time.Time { return w.Epoch.Add(w.now) }

// lead is how long the pools and the shared clients took, or 0 if the run has not begun.
func (w *world) lead() time.Duration {
	if w.record.StartedAt.IsZero() {
		return 0
	}
	return w.record.StartedAt.Sub(w.Epoch)
}

// play goes from one thing that is due to the next, until the run has ended and its pools are at rest,
// or until that is enough.
func (w *world) play(enough func() bool) {
	for w.mocks.err == nil && (w.MaxWork == 0 || w.turns+w.mocks.served < w.MaxWork) {
		w.turns++
		out := w.engine.Step(w.now, w.mocks.due())
		next, borrowing := out.Next, out.HasPoolRequests
		if w.take(out) || w.now >= w.tick {
			if w.decide(); w.over() || enough() || w.Abandon != nil && w.Abandon() {
				return
			}
			next, borrowing = w.now, true
		}
		if borrowing && w.lend() {
			next = w.now
		}
		w.now = max(w.now, min(next, w.tick, w.mocks.next()))
	}
}

func (w *world) over() bool { return w.record.Phase.Ended() && (w.halted || !w.poolsBusy()) }

// take passes on what the engine has put out, and reports whether the coordinator has news.
func (w *world) take(out *engine.Output) bool {
	for i := range out.Batches {
		for _, id := range out.Batches[i].Cancel {
			w.mocks.cancel(id)
		}
	}
	for _, s := range out.Samples {
		if s.Run == w.record.ID {
			w.add(s)
		}
	}
	for _, p := range out.Prepared {
		w.primed(p)
	}
	return len(out.Samples)+len(out.Prepared) > 0
}

func (w *world) add(s metrics.Sample) {
	s.Agent = agentID
	w.sequence++
	w.coordinator.AddSample(w.sequence, s)
	w.tally.Merge(s.Metrics)
	active := 0
	for _, level := range s.Populations {
		active += level.Active
	}
	if w.peak = max(w.peak, active); w.OnSample != nil {
		w.OnSample(s)
	}
}

func (w *world) primed(p engine.PrepareResult) {
	switch {
	case p.Run != w.record.ID:
		w.keep(p)
	case p.Err != nil:
		w.coordinator.ObserveAgent(w.wall(), &state.Agent{ID: agentID, Failures: map[string]string{p.Run: p.Err.Error()}})
	default:
		w.coordinator.ObserveAgent(w.wall(), &state.Agent{ID: agentID, Ready: []string{p.Run}})
	}
}

// decide has the coordinator move the run on, and the engine do as its record says.
func (w *world) decide() {
	w.tick = w.now.Truncate(coordinator.Tick) + coordinator.Tick
	w.bound()
	w.reportPools()
	for _, d := range w.coordinator.Decide(w.wall()) {
		if w.record = d.Run; d.Halt != nil {
			w.workspace.Latch(*d.Halt)
		}
		w.follow()
	}
	w.advancePools()
}

// bound asks for the end of a run that has gone on for as long as it may.
func (w *world) bound() {
	switch limit := length(w.sim, w.For); {
	case w.order().Stop != nil:
	case w.record.Phase == state.Starting && w.now >= overtime:
		w.order().RequestStop(state.Stop{Reason: "it had not started after " + value.FormatDuration(overtime), Early: true})
	case w.record.Phase.Active() && w.wall().Sub(w.record.StartedAt) >= limit:
		w.order().RequestStop(state.Stop{Reason: "rehearsed for " + value.FormatDuration(limit), Early: w.For == 0 && !Endless(w.sim)})
	}
}

func (w *world) follow() {
	switch r := w.record; {
	case w.halted:
	case w.workspace.Halted():
		w.halted = true
		w.engine.Halt(w.now)
	case w.draining:
	case r.Stop != nil:
		w.draining = true
		w.engine.Drain(w.now, r.ID)
	case r.Phase.Active():
		stored := *r // the coordinator goes on writing to its own
		stored.TargetClients = maps.Clone(r.TargetClients)
		w.engine.Sync(w.now, r.StartedAt.Sub(w.Epoch), engine.RunView{Record: &stored, Agent: agentID, Prepared: []engine.Revision{w.revision}})
	}
}

func (w *world) result() Result {
	r := Result{Tally: &w.tally, Cut: !w.record.Phase.Ended(), PeakClients: w.peak, PeakLeased: map[string]int{}, Blamed: w.blame(), Err: w.mocks.err}
	r.Run, r.Mistake = w.verdict(r.Blamed), w.engine.FirstEvalFailure()
	for _, p := range w.pools {
		r.PeakLeased[p.Name], r.Pools = p.peak, append(r.Pools, p.ledger.Status(w.wall()))
	}
	return r
}
