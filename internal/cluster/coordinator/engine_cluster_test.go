package coordinator

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

const (
	// timeStep is the resolution of the virtual clock, and agentTimeout the agents' heartbeat timeout.
	timeStep     = 20 * time.Millisecond
	agentTimeout = time.Second
)

// stride is the step of a loop over cases: 1, or short under -short.
func stride(short int) int {
	if testing.Short() {
		return short
	}
	return 1
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it simulates many or long runs with real engines")
	}
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// engineCluster is the real coordinator and real engines on virtual time, with a target that keeps its own log.
type engineCluster struct {
	t      failer
	c      *Coordinator
	now    time.Duration
	spec   state.RunSpec
	sims   []*program.Simulation
	record *state.Run
	peers  []*peer
	// takes is how long the target takes to answer.
	takes    time.Duration
	sequence uint64
	visits   []visit
	// history is every sample, of which the stored totals have the first saved.
	history []metrics.Sample
	saved   uint64
	// peak is the most clients that there have been at once.
	peak int
}

// visit is a request as the target saw it.
type visit struct {
	at            time.Duration
	agent, action string
	id            int64
	path          string
}

// peer is an agent whose every message takes delay.
type peer struct {
	id            string
	cores         int
	engine        *engine.Engine
	delay         time.Duration
	leaving, dead bool
	record        *state.Run
	beat          *state.Agent
	prepared      []engine.Revision
	actions       []string
	inbox         []timed[*state.Run]
	outbox        []timed[metrics.Sample]
	replies       []timed[call.Reply]
	clients       map[uint64]bool
	// slow is how much longer than the others it waits for the target.
	slow time.Duration
}

type timed[T any] struct {
	at time.Duration
	it T
}

func due[T any](queue *[]timed[T], now time.Duration) (all []T) {
	for ; len(*queue) > 0 && (*queue)[0].at <= now; *queue = (*queue)[1:] {
		all = append(all, (*queue)[0].it)
	}
	return all
}

// visitors is a simulation whose requests tell a client's id and a random draw.
func visitors(t *testing.T, blocks, population string) *program.Simulation {
	t.Helper()
	source := `provider "http" { base_url = "http://127.0.0.1:1" }
curve "up" { stages = [{ to = 1, over = "0s" }, { to = 25, over = "10s" }] }
action "http_request" "health" { path = "/0/health" }
`
	for _, name := range []string{"a", "b", "c"} {
		source += fmt.Sprintf(`action "http_request" %[1]q { path = "/${self.id}/${random_int(0, 1000000)}" }
behavior %[1]q {
  step "only" { do = [action.%[1]s] }
}
`, name)
	}
	return compiletest.Program(t, source+fmt.Sprintf(`simulation "main" {
  %s
  population "p" {
    behaviors = { a = 35, b = 55, c = 10 }
    %s
  }
}`, blocks, population)).Simulation("main")
}

func newEngineCluster(t failer, sim *program.Simulation, agents int) *engineCluster {
	f := &engineCluster{
		t: t, c: newCoordinator(Options{SharedStore: true, StartDelay: 200 * time.Millisecond}),
		takes: 100 * time.Millisecond,
	}
	f.spec = state.RunSpec{Run: "r", Simulation: "main", Seed: 7}
	for range agents {
		f.join(timeStep)
	}
	f.apply(sim)
	return f
}

func (f *engineCluster) join(delay time.Duration) *peer {
	p := &peer{
		id: fmt.Sprintf("a%02d", len(f.peers)), engine: engine.New(engine.Options{Epoch: epoch}), delay: delay,
		clients: map[uint64]bool{},
	}
	f.peers = append(f.peers, p)
	return p
}

func (f *engineCluster) apply(sim *program.Simulation) {
	f.sims = append(f.sims, sim)
	f.spec.Revision, f.spec.Declared, f.spec.Config = len(f.sims), sim.Declared, strconv.Itoa(len(f.sims))
	f.publish()
	f.c.SetSimulation("r", sim)
}

func (f *engineCluster) publish() {
	f.c.SetWorkspace(epoch.Add(f.now), &state.Workspace{Specs: []state.RunSpec{f.spec}})
}

func (f *engineCluster) ended() bool { return f.record != nil && f.record.Phase.Ended() }

func (f *engineCluster) pass(d time.Duration) {
	for end := f.now + d; f.now < end && !f.ended(); {
		f.now += timeStep
		heard := f.sequence
		for _, p := range f.peers {
			if !p.dead {
				f.stepPeer(p)
			}
		}
		f.peak = max(f.peak, f.clients())
		if f.sequence == heard && f.now%(5*timeStep) != 0 {
			continue
		}
		f.c.SetCaughtUp(epoch.Add(f.now))
		for _, d := range f.c.Decide(epoch.Add(f.now)) {
			f.store(d.Run)
			if d.Totals != nil {
				f.saved = d.Totals.Sequence
			}
		}
	}
}

// store passes a record through JSON, as all that agents know must survive that.
func (f *engineCluster) store(r *state.Run) {
	text, err := json.Marshal(r)
	f.record = new(state.Run)
	if err != nil || json.Unmarshal(text, f.record) != nil {
		f.t.Fatalf("the record cannot be stored: %v", err)
	}
	for _, p := range f.peers {
		p.inbox = append(p.inbox, timed[*state.Run]{f.now + p.delay, f.record})
	}
}

func (f *engineCluster) stepPeer(p *peer) {
	records := due(&p.inbox, f.now)
	if len(records) > 0 {
		p.record = records[len(records)-1]
	}
	if r := p.record; r != nil && r.HasAssignment(p.id) {
		news := len(records) > 0
		if len(p.prepared) == 0 || p.prepared[len(p.prepared)-1].Number < len(f.sims) {
			f.prepare(p)
			news = true
		}
		if r.Stop != nil {
			p.engine.Drain(f.now, r.ID)
		} else if news {
			p.engine.Sync(f.now, r.StartedAt.Sub(epoch), engine.RunView{Record: r, Agent: p.id, Prepared: p.prepared})
		}
	}
	for busy := true; busy; {
		busy = f.take(p, p.engine.Step(f.now, due(&p.replies, f.now))) <= f.now
	}
	for _, s := range due(&p.outbox, f.now) {
		f.sequence, f.history = f.sequence+1, append(f.history, s)
		f.c.AddSample(f.sequence, s)
	}
	beat := &state.Agent{ID: p.id, Timeout: agentTimeout, Leaving: p.leaving, Cores: p.cores}
	if len(p.prepared) > 0 {
		beat.Ready = []string{"r"}
	}
	p.dead = p.leaving && p.record != nil && !p.record.HasAssignment(p.id)
	beat.Gone, beat.Seen, p.beat = p.dead, epoch.Add(f.now), beat
	f.c.ObserveAgent(epoch.Add(f.now), beat)
}

func (f *engineCluster) prepare(p *peer) {
	rev := engine.Revision{Number: len(f.sims), Simulation: f.sims[len(f.sims)-1], Generations: f.spec.Generations}
	for _, a := range rev.Simulation.Actions {
		rev.Bindings = append(rev.Bindings, engine.Binding{Template: uint32(len(p.actions))})
		p.actions = append(p.actions, a.Name)
	}
	p.engine.Prepare(f.now, "r", f.spec.Seed, rev)
	p.prepared = append(slices.Clone(p.prepared), rev)
}

func (f *engineCluster) take(p *peer, out *engine.Output) time.Duration {
	for _, b := range out.Batches {
		for _, call := range b.Calls {
			f.serve(p, call)
		}
		for _, client := range b.EndedClients {
			delete(p.clients, client)
		}
	}
	for _, s := range out.Samples {
		s.Agent = p.id
		p.outbox = append(p.outbox, timed[metrics.Sample]{f.now + p.delay, s})
	}
	return out.Next
}

func (f *engineCluster) serve(p *peer, sent call.Call) {
	v := visit{at: f.now, agent: p.id, action: p.actions[sent.Template]}
	if v.action != "health" {
		var args struct{ Path string }
		if err := json.Unmarshal(sent.Args, &args); err != nil {
			f.t.Fatalf("arguments %s: %v", sent.Args, err)
		}
		if _, err := fmt.Sscanf(args.Path, "/%d/", &v.id); err != nil {
			f.t.Fatalf("path %s: %v", args.Path, err)
		}
		v.path, p.clients[sent.Client] = args.Path, true
	}
	f.visits = append(f.visits, v)
	p.replies = append(p.replies, timed[call.Reply]{f.now + f.takes + p.slow, call.Reply{
		ID: sent.ID, Status: call.StatusOK, Result: `{"status":200}`,
	}})
}

func (f *engineCluster) clients() (n int) {
	for _, p := range f.peers {
		if !p.dead {
			n += len(p.clients)
		}
	}
	return n
}

// finish runs to the end, and returns the requests in no order of time.
func (f *engineCluster) finish() []string {
	f.t.Helper()
	f.pass(3 * time.Minute)
	if f.record.Phase != state.Finished {
		f.t.Fatalf("the run is %s at %s: %+v", f.record.Phase, f.now, f.record.Assignments)
	}
	var all []string
	for _, v := range f.visits {
		all = append(all, v.action+v.path)
	}
	slices.Sort(all)
	return all
}

// wantUniqueIDs fails if two agents have used one id.
func (f *engineCluster) wantUniqueIDs() {
	f.t.Helper()
	users := map[int64]string{}
	for _, v := range f.visits {
		if other := users[v.id]; other != "" && other != v.agent {
			f.t.Fatalf("id %d was used by %s and by %s", v.id, other, v.agent)
		}
		users[v.id] = v.agent
	}
}

func wantSame(t failer, got, want []string) {
	t.Helper()
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Fatalf("the target saw %d requests, which are not the %d of one agent", len(got), len(want))
	}
}
