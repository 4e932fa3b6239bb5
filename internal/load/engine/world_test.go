package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

const ms = time.Millisecond

// defaultWorkers is what a new world's workers are.
var defaultWorkers func(now time.Duration) int

// TestMain runs every test with one worker, and then with a number that keeps changing, so that clients move.
// That second time, every client that can be parked is.
func TestMain(m *testing.M) {
	if m.Run() != 0 {
		return
	}
	fmt.Println("again, with several workers")
	defaultWorkers = func(now time.Duration) int { return []int{3, 2, 4}[now/(1700*ms)%3] }
	m.Run()
}

// tester is the part of testing.T that rapid.T has too.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it simulates tens of thousands of requests or more")
	}
}

// request is a call as the target saw it.
type request struct {
	at     time.Duration
	action string
	client uint64
	span   call.SpanContext
	Path   string
	JSON   json.RawMessage
}

// answer is what the target does with a request. The zero value succeeds at once.
type answer struct {
	after    time.Duration
	status   call.Status
	result   string
	kind     string
	message  string
	exchange call.Exchange
	counters []int64
	// messages come before the last reply, 100 ms apart.
	messages []string
}

// world is an engine on virtual time, with a provider and a target that keeps its own log.
type world struct {
	t      tester
	engine *Engine
	target func(request) answer
	now    time.Duration
	// ledger answers for the pools, at most once in each roundTrip.
	ledger                func(pool.Request) pool.Reply
	roundTrip, exchangeAt time.Duration
	// workers gives the number of workers at a time. It is nil for one.
	workers func(now time.Duration) int
	// finishing carries on past the end of the run.
	finishing bool

	templates []string
	revision  int
	declared  state.Declared
	pending   []pendingReply
	log       []request
	ended     []uint64
	totals    metrics.Totals
	samples   []metrics.Sample
	added     uint64
	prepared  []PrepareResult
	spans     []span.Span
}

type pendingReply struct {
	sent, at time.Duration
	call.Reply
}

const testRun = "run"

func simulation(t *testing.T, source string) *program.Simulation {
	t.Helper()
	return compiletest.Program(t, `provider "http" { base_url = "http://127.0.0.1:1" }`+"\n"+source).Simulations[0]
}

func start(t *testing.T, source string, target func(request) answer) *world {
	t.Helper()
	return startShare(t, simulation(t, source), traffic.AllShards(), target)
}

func startShare(t tester, sim *program.Simulation, share traffic.Share, target func(request) answer) *world {
	w := &world{t: t, engine: New(Options{Epoch: time.Unix(1e9, 0)}), target: target, workers: defaultWorkers}
	rev := w.bind(sim)
	w.prepare(rev)
	w.engine.Start(w.now, StartOptions{ID: testRun, Start: w.now, Share: share}, rev)
	return w
}

// prepare waits for the run's shared clients.
func (w *world) prepare(rev Revision) {
	w.engine.Prepare(w.now, testRun, 1, rev)
	for w.until(w.now); len(w.prepared) == 0; {
		w.until(w.now + ms)
	}
}

// takes is a target that answers everything after the same time.
func takes(d time.Duration) func(request) answer {
	return func(request) answer { return answer{after: d} }
}

func (w *world) bind(sim *program.Simulation) Revision {
	w.revision++
	w.declared = w.declared.Merge(sim.Declared)
	rev := Revision{Number: w.revision, Simulation: sim}
	for _, a := range sim.Actions {
		rev.Bindings = append(rev.Bindings, Binding{Template: uint32(len(w.templates))})
		w.templates = append(w.templates, a.Name)
	}
	for _, route := range sim.Routes {
		var bindings []Binding
		for _, a := range sim.Actions {
			bindings = append(bindings, Binding{Template: uint32(len(w.templates))})
			w.templates = append(w.templates, a.Name+" by "+route.Name)
		}
		rev.Routes = append(rev.Routes, bindings)
	}
	return rev
}

func (w *world) update(sim *program.Simulation) { w.engine.reviseNow(w.now, testRun, w.bind(sim)) }

// until runs everything that is due up to and including a time.
func (w *world) until(end time.Duration) {
	for {
		due := 0
		for due < len(w.pending) && w.pending[due].at <= w.now {
			due++
		}
		var replies []call.Reply
		for _, p := range w.pending[:due] {
			replies = append(replies, p.Reply)
		}
		w.pending = w.pending[due:]
		next, hasPoolRequests := w.step(replies)
		if hasPoolRequests {
			next = min(next, w.exchange())
		}
		if len(w.pending) > 0 {
			next = min(next, w.pending[0].at)
		}
		if w.done() && !w.finishing {
			return
		}
		if next > end {
			w.now = end
			return
		}
		w.now = max(w.now, next)
	}
}

// step steps the engine and then each of its workers, and returns when to do so again.
func (w *world) step(replies []call.Reply) (next time.Duration, hasPoolRequests bool) {
	if w.workers != nil && w.workers(w.now) != w.engine.activeWorkers {
		w.engine.minTimersToPark = 0
		w.engine.SetWorkers(w.now, w.workers(w.now))
	}
	byWorker := make([][]call.Reply, len(w.engine.workers))
	for _, r := range replies {
		byWorker[call.WorkerOf(r.ID)] = append(byWorker[call.WorkerOf(r.ID)], r)
	}
	out := w.engine.Step(w.now, byWorker[0])
	next = w.take(out)
	for i := 1; i < len(byWorker); i++ {
		next = min(next, w.take(w.engine.Worker(i).Step(w.now, byWorker[i])))
	}
	return next, out.HasPoolRequests
}

// exchange talks to the ledger if it is time, and returns when to step next.
func (w *world) exchange() time.Duration {
	if w.now < w.exchangeAt {
		return w.exchangeAt
	}
	var replies []pool.Reply
	for _, r := range w.engine.PoolRequests(w.now, true) {
		replies = append(replies, w.ledger(r))
	}
	w.engine.ApplyPoolReplies(w.now, replies)
	w.exchangeAt = w.now + w.roundTrip
	return w.now
}

func (w *world) take(out *Output) time.Duration {
	for _, b := range out.Batches {
		for _, call := range b.Calls {
			w.serve(call)
		}
		for _, id := range b.Cancel {
			if i := slices.IndexFunc(w.pending, func(p pendingReply) bool { return p.ID == id }); i >= 0 {
				sent := w.pending[i].sent
				w.pending = slices.DeleteFunc(w.pending, func(p pendingReply) bool { return p.ID == id })
				w.reply(sent, w.now, call.Reply{ID: id, Status: call.StatusCancelled})
			}
		}
		w.ended = append(w.ended, b.EndedClients...)
	}
	for _, s := range out.Samples {
		if s.Run == testRun {
			w.added++
			w.samples = append(w.samples, s)
			w.totals.Add(w.added, s)
		}
	}
	w.prepared, w.spans = append(w.prepared, out.Prepared...), append(w.spans, out.Spans...)
	if len(out.Wake) > 0 {
		return w.now
	}
	return out.Next
}

func (w *world) serve(sent call.Call) {
	r := request{at: w.now, action: w.templates[sent.Template], client: sent.Client, span: sent.Span}
	if len(sent.Args) > 0 {
		if err := json.Unmarshal(sent.Args, &r); err != nil {
			w.t.Fatalf("arguments %s: %v", sent.Args, err)
		}
	}
	w.log = append(w.log, r)
	a := w.target(r)
	for i, message := range a.messages {
		w.reply(w.now, w.now+time.Duration(i+1)*100*ms, call.Reply{ID: sent.ID, Status: call.StatusMessage, Result: message})
	}
	if sent.Timeout > 0 && a.after > sent.Timeout {
		a = answer{after: sent.Timeout, status: call.StatusFailed, kind: "timeout"}
	}
	w.reply(w.now, w.now+a.after, call.Reply{
		ID: sent.ID, Status: cmp.Or(a.status, call.StatusOK), Result: a.result, ErrorKind: a.kind, Error: a.message,
		Details: a.exchange.Details(), Counters: a.counters,
	})
}

func (w *world) reply(sent, at time.Duration, r call.Reply) {
	r.ServiceTime = at - sent
	i, _ := slices.BinarySearchFunc(w.pending, at+1, func(p pendingReply, at time.Duration) int {
		return cmp.Compare(p.at, at)
	})
	w.pending = slices.Insert(w.pending, i, pendingReply{sent, at, r})
}

func (w *world) last() state.Progress { return w.samples[len(w.samples)-1].Progress }

func (w *world) done() bool { return len(w.samples) > 0 && w.last().Stage == state.StageDone }

// finish runs to the end of the run, and checks what must hold for every one.
func (w *world) finish() metrics.Summary {
	w.t.Helper()
	w.until(w.now + 24*time.Hour)
	if !w.done() {
		w.t.Fatalf("the run has not ended by %s", w.now)
	}
	sum := w.totals.Metrics.Summarize(w.totals.Elapsed, w.declared)
	if s := sum.Sessions; s.Started != s.Completed+s.Failed+s.Interrupted {
		w.t.Fatalf("every session must end once, but there are %+v", s)
	}
	if timers, calls := w.leftovers(); timers > 0 || calls > 0 {
		w.t.Fatalf("an ended run left %d timers and %d calls", timers, calls)
	}
	if !reflect.ValueOf(*noDetails).IsZero() {
		w.t.Fatalf("the details that parked clients share were changed to %+v", *noDetails)
	}
	return sum
}

// leftovers counts the armed timers and the calls in flight.
func (w *world) leftovers() (timers, calls int) {
	timers = len(w.engine.timers)
	for _, worker := range w.engine.workers {
		timers, calls = timers+len(worker.timers), calls+worker.calls.Len()
	}
	return timers, calls
}

func (w *world) drain() metrics.Summary {
	w.t.Helper()
	w.engine.Drain(w.now, testRun)
	return w.finish()
}

// times returns when the target saw an action.
func (w *world) times(action string) (times []time.Duration) {
	for _, r := range w.log {
		if r.action == action {
			times = append(times, r.at)
		}
	}
	return times
}

func (w *world) paths(action string) (paths []string) {
	for _, r := range w.log {
		if r.action == action {
			paths = append(paths, r.Path)
		}
	}
	return paths
}

func equal[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func same[T comparable](t tester, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s are %v, want %v", what, got, want)
	}
}

func near(t tester, what string, got, want, within float64) {
	t.Helper()
	if got < want-within || got > want+within {
		t.Fatalf("%s is %g, want %g within %g", what, got, want, within)
	}
}
