package coordinator

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

var (
	epoch   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	options = Options{StartDelay: 30 * time.Millisecond}
)

// thresholds are the two defaults and, unless it is empty, the condition as "mine".
func thresholds(t *testing.T, condition string) []*program.Threshold {
	t.Helper()
	if condition != "" {
		condition = `threshold "mine" { condition = ` + condition + ` }`
	}
	return simulationWith(t, condition).Thresholds
}

// world is a coordinator on virtual time, with what a store would hold of its decisions.
type world struct {
	*Coordinator
	t        *testing.T
	now      time.Time
	specs    []state.RunSpec
	sequence uint64
	stored   map[string]state.Run
	// saves are the elapsed times at which totals were saved.
	saves []time.Duration
}

func newWorld(t *testing.T, earlier ...string) *world {
	w := &world{Coordinator: newCoordinator(options), t: t, now: epoch, stored: map[string]state.Run{}}
	for _, id := range earlier {
		w.ended[id] = true
	}
	w.decide()
	return w
}

func (w *world) decide() {
	for _, d := range w.Decide(w.now) {
		w.stored[d.Run.ID] = *d.Run
		if d.Totals != nil {
			w.saves = append(w.saves, d.Totals.Elapsed)
		}
	}
}

// pass moves time on in ticks, with a keep-alive from these attached applies at each.
func (w *world) pass(d time.Duration, attached ...string) {
	for range d / Tick {
		w.now = w.now.Add(Tick)
		for _, id := range attached {
			w.ObserveAttached(w.now, id)
		}
		w.decide()
	}
}

func (w *world) addRun(run, simulation string, attached ...string) {
	w.specs = append(w.specs, state.RunSpec{
		Run: run, Simulation: simulation, Revision: 1, Attached: attached,
		Declared: state.Declared{Actions: map[string][]string{"users": {"rare", "work"}}},
	})
	w.SetWorkspace(w.now, &state.Workspace{Specs: slices.Clone(w.specs)})
	w.SetThresholds(run, thresholds(w.t, ""))
	w.decide()
}

// edit changes the first spec.
func (w *world) edit(change func(*state.RunSpec)) {
	change(&w.specs[0])
	w.SetWorkspace(w.now, &state.Workspace{Specs: slices.Clone(w.specs)})
	w.decide()
}

func (w *world) requestStop(stop state.Stop) { w.edit(func(o *state.RunSpec) { o.RequestStop(stop) }) }

func (w *world) beat(agent string, ready ...string) {
	w.ObserveAgent(w.now, &state.Agent{ID: agent, Timeout: 3 * time.Second, Ready: ready})
	w.decide()
}

// running returns a world in which agent "a" has begun run "r".
func running(t *testing.T, attached ...string) *world {
	w := newWorld(t)
	w.addRun("r", "main", attached...)
	w.beat("a", "r")
	w.want("r", state.Running)
	return w
}

// sample is agent "a" on run "r", with requests that took 10 ms.
func (w *world) sample(stage state.Stage, ok, failed int64) metrics.Sample {
	s := metrics.Sample{Metrics: new(metrics.Set), Progress: state.Progress{
		Run: "r", Agent: "a", Revision: 1, Stage: stage, Elapsed: w.now.Sub(epoch),
		Populations: map[string]state.Level{"users": {Desired: 5, Active: 4}},
	}}
	series := s.Metrics.Series(metrics.Key{Population: "users", Action: "work"})
	series.OK, series.Failed = ok, failed
	for range failed {
		series.RecordError("status_500", "it broke", time.Second)
	}
	for range ok + failed {
		series.Latency.Record(10 * time.Millisecond)
	}
	s.Metrics.Sessions("users").Started = ok + failed
	return s
}

func (w *world) add(s metrics.Sample) {
	w.sequence++
	w.AddSample(w.sequence, s)
	w.decide()
}

func (w *world) reach(stage state.Stage) { w.add(w.sample(stage, 10, 0)) }

func (w *world) want(run string, phase state.Phase) state.Run {
	w.t.Helper()
	if got := w.stored[run].Phase; got != phase {
		w.t.Fatalf("at %v, run %s is %q, want %q", w.now.Sub(epoch), run, got, phase)
	}
	return w.stored[run]
}
