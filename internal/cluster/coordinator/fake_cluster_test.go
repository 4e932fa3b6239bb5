package coordinator

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// fakeCluster is a shared store on virtual time, with run "r", its coordinator and its agents.
type fakeCluster struct {
	*Coordinator
	t          testing.TB
	now        time.Time
	simulation *program.Simulation
	// nextMetrics gives an agent's next second, and edit changes its heartbeats.
	nextMetrics func(agent string) *metrics.Set
	edit        func(*state.Agent)
	// leaderless is set while there is no coordinator, and noHistory keeps no history.
	leaderless, noHistory bool

	store   StoredState
	record  []byte
	seen    time.Time
	history []metrics.Sample
	// sentSeconds is how many seconds each agent has sent.
	sentSeconds map[string]int64
	writes      int
	removed     []string
}

func newFakeCluster(t testing.TB, timeout time.Duration, lines ...string) *fakeCluster {
	f := &fakeCluster{
		t: t, now: epoch, simulation: simulationWith(t, lines...), sentSeconds: map[string]int64{},
		edit: func(*state.Agent) {},
	}
	f.requests(10, 0)
	spec := state.RunSpec{
		Run: "r", Simulation: "main", Revision: 1, CreatedAt: epoch,
		Declared: state.Declared{Actions: map[string][]string{"users": {"rare", "work"}}},
	}
	f.store = StoredState{
		Workspace: &state.Workspace{HeartbeatTimeout: timeout, Specs: []state.RunSpec{spec}},
		Agents:    map[string]*state.Agent{}, Totals: map[string]*metrics.Totals{},
	}
	f.failOver()
	return f
}

// requests sets what each agent does in a second.
func (f *fakeCluster) requests(ok, failed int64) {
	f.nextMetrics = func(string) *metrics.Set {
		t := new(metrics.Set)
		s := t.Series(metrics.Key{Population: "users", Action: "work"})
		s.OK, s.Failed = ok, failed
		for range failed {
			s.RecordError("status_500", "it broke", time.Second)
		}
		return t
	}
}

func (f *fakeCluster) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fakeCluster) stored() *state.Run {
	r := &state.Run{Seen: f.seen}
	f.must(json.Unmarshal(f.record, r))
	return r
}

func (f *fakeCluster) copyTotals(t *metrics.Totals) *metrics.Totals {
	c := &metrics.Totals{Sum: metrics.Sum{Sequence: t.Sequence}, Elapsed: t.Elapsed, Progress: maps.Clone(t.Progress)}
	data, err := t.Metrics.MarshalBinary()
	f.must(err)
	if !f.noHistory {
		f.must(c.Metrics.UnmarshalBinary(data))
	}
	return c
}

// failOver begins a term with only what the store holds.
func (f *fakeCluster) failOver() {
	e := f.store
	e.Totals = map[string]*metrics.Totals{}
	if saved := f.store.Totals["r"]; saved != nil {
		e.Totals["r"] = f.copyTotals(saved)
	}
	if f.record != nil {
		e.Runs = map[string]*state.Run{"r": f.stored()}
	}
	var after uint64
	f.Coordinator, after = Resume(Options{SharedStore: true, Epoch: int64(f.writes) + 1}, f.now, f.now, e)
	f.SetThresholds("r", f.simulation.Thresholds)
	f.SetSimulation("r", f.simulation)
	for i, s := range f.history[after:] {
		f.AddSample(after+uint64(i)+1, s)
	}
	f.leaderless = false
	f.SetCaughtUp(f.now)
	f.decide()
}

func (f *fakeCluster) decide() {
	if f.leaderless {
		return
	}
	for _, d := range f.Decide(f.now) {
		if d.Totals != nil {
			f.store.Totals["r"] = f.copyTotals(d.Totals)
		}
		var err error
		f.record, err = json.Marshal(d.Run)
		f.must(err)
		f.seen, f.writes = f.now, f.writes+1
	}
	for _, id := range f.TakeExpired() {
		f.removed = append(f.removed, id)
		delete(f.store.Agents, id)
	}
}

func (f *fakeCluster) beat(ids ...string) {
	for _, id := range ids {
		a := &state.Agent{ID: id, Timeout: f.store.Workspace.HeartbeatTimeout, Ready: []string{"r"}, Seen: f.now}
		f.edit(a)
		f.store.Agents[id] = a
		if !f.leaderless {
			f.ObserveAgent(f.now, a)
		}
	}
}

func (f *fakeCluster) start(ids ...string) {
	f.beat(ids...)
	f.decide()
	f.want(state.Running)
}

// send stores an agent's next second.
func (f *fakeCluster) send(id string, stage state.Stage) {
	second := f.sentSeconds[id]
	f.sentSeconds[id]++
	s := metrics.Sample{Metrics: f.nextMetrics(id), Progress: state.Progress{
		Run: "r", Agent: id, Revision: 1, Stage: stage, Second: second, Elapsed: time.Duration(second+1) * time.Second,
		Populations: map[string]state.Level{"users": {Desired: 5, Active: 5}},
	}}
	f.store.Sequence++
	if !f.noHistory {
		f.history = append(f.history, s)
	}
	if !f.leaderless {
		f.AddSample(f.store.Sequence, s)
	}
	f.decide()
}

// tick moves time on, with heartbeats from these agents and no figures.
func (f *fakeCluster) tick(d time.Duration, ids ...string) {
	for range d / Tick {
		f.now = f.now.Add(Tick)
		f.beat(ids...)
		f.SetCaughtUp(f.now)
		f.decide()
	}
}

// pass moves time on, and these agents send every second that they owe.
func (f *fakeCluster) pass(d time.Duration, ids ...string) {
	for range d / Tick {
		f.tick(Tick, ids...)
		for _, id := range ids {
			for f.sentSeconds[id] < int64(f.now.Sub(epoch)/time.Second) {
				f.send(id, state.StageSettled)
			}
		}
	}
}

// outage is time in which the store answers nobody.
func (f *fakeCluster) outage(d time.Duration) {
	for range d / Tick {
		f.now = f.now.Add(Tick)
		f.decide()
	}
}

func (f *fakeCluster) editSpec(change func(*state.RunSpec)) {
	change(&f.store.Workspace.Specs[0])
	f.SetWorkspace(f.now, f.store.Workspace)
	f.decide()
}

func (f *fakeCluster) want(phase state.Phase) *state.Run {
	f.t.Helper()
	r := f.stored()
	if r.Phase != phase {
		f.t.Fatalf("at %v the run is %s (%s, %+v), want %s", f.now.Sub(epoch), r.Phase, r.Reason, r.Breaches, phase)
	}
	return r
}
