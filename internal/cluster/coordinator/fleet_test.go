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

// fleet is a shared store on virtual time, with run "r", its coordinator and its agents.
type fleet struct {
	*Coordinator
	t          testing.TB
	now        time.Time
	simulation *program.Simulation
	// tally gives an agent's next second, and edit changes its heartbeats.
	tally func(agent string) *metrics.Set
	edit  func(*state.Agent)
	// vacant is set while there is no coordinator, and forgetful keeps no history.
	vacant, forgetful bool

	estate  StoredState
	record  []byte
	seen    time.Time
	history []metrics.Sample
	// told is how many seconds each agent has sent.
	told    map[string]int64
	writes  int
	removed []string
}

func newFleet(t testing.TB, timeout time.Duration, lines ...string) *fleet {
	f := &fleet{t: t, now: epoch, simulation: simulationWith(t, lines...), told: map[string]int64{}, edit: func(*state.Agent) {}}
	f.requests(10, 0)
	order := state.RunSpec{
		Run: "r", Simulation: "main", Revision: 1, CreatedAt: epoch,
		Declared: state.Declared{Actions: map[string][]string{"users": {"rare", "work"}}},
	}
	f.estate = StoredState{
		Workspace: &state.Workspace{HeartbeatTimeout: timeout, Specs: []state.RunSpec{order}},
		Agents:    map[string]*state.Agent{}, Totals: map[string]*metrics.Totals{},
	}
	f.succeed()
	return f
}

// requests sets what each agent does in a second.
func (f *fleet) requests(ok, failed int64) {
	f.tally = func(string) *metrics.Set {
		t := new(metrics.Set)
		s := t.Series(metrics.Key{Population: "users", Action: "work"})
		s.OK, s.Failed = ok, failed
		for range failed {
			s.RecordError("status_500", "it broke")
		}
		return t
	}
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) stored() *state.Run {
	r := &state.Run{Seen: f.seen}
	f.must(json.Unmarshal(f.record, r))
	return r
}

func (f *fleet) copyTotals(t *metrics.Totals) *metrics.Totals {
	c := &metrics.Totals{Sum: metrics.Sum{Sequence: t.Sequence}, Elapsed: t.Elapsed, Progress: maps.Clone(t.Progress)}
	data, err := t.Metrics.MarshalBinary()
	f.must(err)
	if !f.forgetful {
		f.must(c.Metrics.UnmarshalBinary(data))
	}
	return c
}

// succeed begins a term with only what the store holds.
func (f *fleet) succeed() {
	e := f.estate
	e.Totals = map[string]*metrics.Totals{}
	if saved := f.estate.Totals["r"]; saved != nil {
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
	f.vacant = false
	f.SetCaughtUp(f.now)
	f.decide()
}

func (f *fleet) decide() {
	if f.vacant {
		return
	}
	for _, d := range f.Decide(f.now) {
		if d.Totals != nil {
			f.estate.Totals["r"] = f.copyTotals(d.Totals)
		}
		var err error
		f.record, err = json.Marshal(d.Run)
		f.must(err)
		f.seen, f.writes = f.now, f.writes+1
	}
	for _, id := range f.TakeExpired() {
		f.removed = append(f.removed, id)
		delete(f.estate.Agents, id)
	}
}

func (f *fleet) beat(ids ...string) {
	for _, id := range ids {
		a := &state.Agent{ID: id, Timeout: f.estate.Workspace.HeartbeatTimeout, Ready: []string{"r"}, Seen: f.now}
		f.edit(a)
		f.estate.Agents[id] = a
		if !f.vacant {
			f.ObserveAgent(f.now, a)
		}
	}
}

func (f *fleet) start(ids ...string) {
	f.beat(ids...)
	f.decide()
	f.want(state.Running)
}

// send stores an agent's next second.
func (f *fleet) send(id string, stage state.Stage) {
	second := f.told[id]
	f.told[id]++
	s := metrics.Sample{Metrics: f.tally(id), Progress: state.Progress{
		Run: "r", Agent: id, Revision: 1, Stage: stage, Second: second, Elapsed: time.Duration(second+1) * time.Second,
		Populations: map[string]state.Level{"users": {Desired: 5, Active: 5}},
	}}
	f.estate.Sequence++
	if !f.forgetful {
		f.history = append(f.history, s)
	}
	if !f.vacant {
		f.AddSample(f.estate.Sequence, s)
	}
	f.decide()
}

// tick moves time on, with heartbeats from these agents and no figures.
func (f *fleet) tick(d time.Duration, ids ...string) {
	for range d / Tick {
		f.now = f.now.Add(Tick)
		f.beat(ids...)
		f.SetCaughtUp(f.now)
		f.decide()
	}
}

// pass moves time on, and these agents send every second that they owe.
func (f *fleet) pass(d time.Duration, ids ...string) {
	for range d / Tick {
		f.tick(Tick, ids...)
		for _, id := range ids {
			for f.told[id] < int64(f.now.Sub(epoch)/time.Second) {
				f.send(id, state.StageSettled)
			}
		}
	}
}

// outage is time in which the store answers nobody.
func (f *fleet) outage(d time.Duration) {
	for range d / Tick {
		f.now = f.now.Add(Tick)
		f.decide()
	}
}

func (f *fleet) ask(change func(*state.RunSpec)) {
	change(&f.estate.Workspace.Specs[0])
	f.SetWorkspace(f.now, f.estate.Workspace)
	f.decide()
}

func (f *fleet) want(phase state.Phase) *state.Run {
	f.t.Helper()
	r := f.stored()
	if r.Phase != phase {
		f.t.Fatalf("at %v the run is %s (%s, %+v), want %s", f.now.Sub(epoch), r.Phase, r.Reason, r.Breaches, phase)
	}
	return r
}
