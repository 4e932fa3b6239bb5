// Package engine steps clients through their behaviors. Time and replies go in; calls, samples and the next due time
// come out. It reads no clock and does no I/O, so the same code runs on real and on virtual time.
//
// An Engine has runs, and a run has populations. A population adds and removes clients as its load model says. A client
// runs tasks: one for its sessions, and one for each tick of a background block. A task invokes actions, and each
// invocation makes one or more attempts, which are calls to a provider. Whatever waits for a time has a timer.
//
// "Load" is the traffic of a simulation's populations. Shared clients, probes and pool checks are "auxiliary" traffic,
// which is counted separately.
//
// Clients live on workers, which can be stepped in parallel: see Worker. The Engine itself is used from one goroutine,
// and its Step includes that of the first worker.
//
// "The engine's clock" counts from Options.Epoch, and "the run's clock" from
// the start of a run. Times are on the engine's clock unless a comment says otherwise.
package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/inflight"
	"github.com/simload/simload/internal/load/mailbox"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/load/timers"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// workPerStep bounds the steps and timers of one Step, so that a halt or a heartbeat never waits long behind a backlog.
const workPerStep = 4096

// Options configure an engine.
type Options struct {
	// Epoch is the wall time at the engine's time zero.
	Epoch time.Time
	// Getenv serves the env function.
	Getenv func(name string) (string, bool)
	// Observe, if set, is called for everything that clients do. It is far too slow for load, and needs one worker.
	Observe func(trace.Event)
	// ObserveOnly, if set, limits Observe to one client. The other clients then cost little.
	ObserveOnly *trace.ClientRef
	// Rehearsal is nil when calls go to real providers.
	Rehearsal *Rehearsal
	// SkipThinking makes think times take no time.
	SkipThinking bool
	// RemoteQueues is set if a cluster keeps the values of queues, through CollectQueues and DeliverQueue.
	RemoteQueues bool
}

// Engine runs all the load of one agent.
type Engine struct {
	options    Options
	epochNanos int64
	now        time.Duration

	runs []*run
	// finished holds the runs whose assignment ran to its end, until Drain is called for them.
	finished         map[string]bool
	timers           timers.Heap[timerOwner]
	lastClientHandle uint64
	outages          map[int]bool
	shared           []*sharedClient
	caches           map[string]*itemCache
	// hasPoolRequests is set while any cache has something to send to the allocator.
	hasPoolRequests bool
	queues          *queue.Set

	// workers begins with first. Clients are spread over the first activeWorkers of them.
	workers       []*Worker
	first         *Worker
	activeWorkers int
	// locked is set from lockWorkers, and paused from pauseWorkers, until releaseWorkers.
	locked, paused bool
	// holdingCalls makes attempts wait in the backlog.
	holdingCalls bool
	notices      mailbox.Mailbox[notice]
	callLimit    *inflight.Limit
	// minTimersToPark is the constant of that name, except in tests.
	minTimersToPark int

	// formerSecrets are secrets that observed clients once held. They stay masked after they are replaced.
	formerSecrets []string
	evalFailure   *trace.EvalFailure
	// envValues holds what the env function has returned, in a rehearsal.
	envValues []string

	// These collect what the next Step returns.
	samples  []metrics.Sample
	checks   []CheckExemplars
	prepared []PrepareResult
}

// Output is the work that a Step leaves for its caller. It is valid until the next Step of the same worker, except for
// the samples, which the caller may keep. A Worker's Step leaves out the samples and what follows.
type Output struct {
	// Batches are indexed by Binding.Provider.
	Batches []call.Batch
	// Wake numbers the workers that must be stepped now. Worker 0 is stepped by the engine's Step.
	Wake []int
	// InFlight counts the worker's calls that have no reply yet.
	InFlight int
	// Next is when to call Step again if no reply comes first, or traffic.Never.
	Next  time.Duration
	Spans []span.Span

	Samples  []metrics.Sample
	Checks   []CheckExemplars
	Prepared []PrepareResult
	// These say that PoolRequests, or CollectQueues, should be called.
	HasPoolRequests, HasQueueTraffic bool
}

// New returns an engine with one worker and nothing to run.
func New(o Options) *Engine {
	e := &Engine{
		options: o, epochNanos: o.Epoch.UnixNano(), activeWorkers: 1, minTimersToPark: minTimersToPark,
		callLimit: inflight.NewLimit(maxInFlight), queues: queue.NewSet(o.RemoteQueues),
		outages: map[int]bool{}, finished: map[string]bool{}, caches: map[string]*itemCache{},
	}
	if e.options.Rehearsal != nil {
		e.trackEnvValues()
	}
	e.first = newWorker(e, 0)
	e.workers = []*Worker{e.first}
	return e
}

// Step advances the clock to now, fires the timers that are due, and processes the replies to the first worker's calls.
func (e *Engine) Step(now time.Duration, replies []call.Reply) *Output {
	e.advanceClock(now)
	w := e.first
	e.readNotices()
	w.readOrders()
	e.fireTimers()
	w.receiveAll(replies)

	next := e.updateRuns()
	e.releaseWorkers()
	e.postOrders()
	out := w.finishStep()
	out.Samples, out.Checks, out.Prepared, out.HasPoolRequests = e.samples, e.checks, e.prepared, e.hasPoolRequests
	out.Next, out.HasQueueTraffic = min(out.Next, next, e.timers.Next()), e.queues.HasTraffic()
	e.samples, e.checks, e.prepared = nil, nil, nil
	return out
}

// fireTimers fires the due timers of the engine and of its first worker, in the order of their times.
func (e *Engine) fireTimers() {
	for w := e.first; w.stepWork < workPerStep; {
		own, workers := e.timers.Next(), w.timers.Next()
		switch {
		case min(own, workers) > e.now:
			return
		case own <= workers:
			w.stepWork++
			t, at := e.timers.Pop()
			t.Owner.wake(e, at)
		default:
			w.fireTimer()
		}
	}
}

// updateRuns updates every run, removes those that are over, and returns when to do so again.
func (e *Engine) updateRuns() (next time.Duration) {
	next = traffic.Never
	wasPaused := e.paused
	for i := 0; i < len(e.runs); {
		r := e.runs[i]
		over := e.updateRun(r)
		if over {
			e.lockWorkers()
			e.runs = slices.Delete(e.runs, i, i+1)
			e.queues.Release(r.id)
			continue
		}
		if r.begun {
			next = min(next, r.nextSecond())
		}
		i++
	}
	if e.paused && !wasPaused {
		return e.now // the pause may have brought news of a run that was already updated
	}
	return next
}

// advanceClock is the first call of every exported method. It takes the sample of each run whose second has ended,
// before anything is counted in the next second.
func (e *Engine) advanceClock(now time.Duration) {
	e.now = max(e.now, now)
	e.first.setClock(e.now)
	for _, r := range e.runs {
		if e.now >= r.nextSecond() {
			e.sample(r)
			r.second = r.secondAt(e.now)
			e.balance(r)
			e.queues.ReturnPartial()
		}
	}
}

// Idle reports whether the engine has no run.
func (e *Engine) Idle() bool { return len(e.runs) == 0 }

// Halt ends every run now, with no further call and no on_stop. Each run gives its last sample once its calls in
// flight have been answered or abandoned.
func (e *Engine) Halt(now time.Duration) {
	e.advanceClock(now)
	e.pauseToDropClients()
	defer e.releaseWorkers()
	for _, r := range e.runs {
		r.begun, r.halted, r.cancelSupersededAt = true, true, max(e.now, 1) // 0 would mean unset
		r.eachPopulation(e.abortPopulation)
	}
}

// timerOwner is woken with the time that its timer was set for, which may be before the engine's current time.
type timerOwner interface {
	wake(e *Engine, at time.Duration)
}

// timer is a timer of the engine, as opposed to one of a worker.
type timer = timers.Timer[timerOwner]
