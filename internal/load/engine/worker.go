package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/inflight"
	"github.com/simload/simload/internal/load/mailbox"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/load/span"
	"github.com/simload/simload/internal/load/timers"
	"github.com/simload/simload/internal/plugin/call"
)

// Worker runs some of an engine's clients, with its own timers, calls and metrics. Each worker but the first is stepped
// by a goroutine of its own. Shared clients, probes, pool checks and the clients of tests are all on the first.
//
// The engine keeps what must be exact for the whole agent: which clients exist, their ids, the limits and the pools'
// items. It sends a worker orders, and a worker sends it notices, at most once in a Step. A worker also reads the
// engine's runs, scripts and shared state, so the engine changes those only after lockWorkers or pauseWorkers.
type Worker struct {
	engine  *Engine
	options *Options
	index   int

	// orders is safe for concurrent use. unposted are the orders that the engine has made in its current Step.
	orders   mailbox.Mailbox[order]
	unposted []order

	// mu is held during a Step, and guards the fields below. The first worker does not use it.
	mu sync.Mutex
	// attached is set while the worker runs on the engine's goroutine. Orders and notices then take effect at once.
	attached bool
	now      time.Duration
	// stepWork counts the timers, steps and new clients of the current Step, against workPerStep.
	stepWork int

	timers timers.Heap[workerTimerOwner]
	calls  inflight.Table[pendingCall]
	// backlog holds the attempts that wait because of maxInFlight.
	backlog          []*invocation
	overdueCheckedAt time.Duration
	freeInvocations  []*invocation
	env              expr.Env
	// idleClients may be parked at the end of the Step. packed and unpacked are buffers for that.
	idleClients     []*client
	freeDetails     []*details
	packed          []byte
	unpacked        []value.Value
	sharedDeparture *departure
	prefetched      []*invocation
	spans           span.Recorder
	queues          *queue.Port
	// observedPuts are shown after the action that made them.
	observedPuts []queuedValue

	// These collect what the current Step passes on. args backs the Args of the calls in batches.
	notices []notice
	moves   []clientMove
	wake    []int
	batches []call.Batch
	args    []byte
	// out is what the last Step returned, and outArgs backs its calls.
	out     Output
	outArgs []byte
}

// workerTimerOwner is like timerOwner, for a timer of a worker.
type workerTimerOwner interface {
	wake(w *Worker, at time.Duration)
}

type workerTimer = timers.Timer[workerTimerOwner]

func newWorker(e *Engine, index int) *Worker {
	w := cacheline.New[Worker]()
	*w = Worker{
		engine: e, options: &e.options, index: index, attached: index == 0,
		calls: inflight.Table[pendingCall]{Worker: index, Limit: e.callLimit}, env: expr.Env{Getenv: e.options.Getenv},
		spans: span.NewRecorder(e.options.Epoch, index),
	}
	w.queues = e.queues.NewPort(index, w.requestStep)
	return w
}

// Worker returns a worker other than the first. SetWorkers must have added it.
func (e *Engine) Worker(index int) *Worker { return e.workers[index] }

// Step advances the worker's clock to now, carries out its orders, fires its timers that are due, and processes the
// replies to its calls. It may be called while the engine or other workers are in use.
func (w *Worker) Step(now time.Duration, replies []call.Reply) *Output {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advanceClock(now)
	w.readOrders()
	for w.stepWork < workPerStep && w.timers.Next() <= w.now {
		w.fireTimer()
	}
	w.receiveAll(replies)
	return w.finishStep()
}

func (w *Worker) setClock(now time.Duration) {
	w.now, w.stepWork = max(w.now, now), 0
	w.env.NowNanos = w.engine.epochNanos + int64(w.now)
}

// advanceClock sets aside the metrics of each run whose second has ended, until the engine collects them.
func (w *Worker) advanceClock(now time.Duration) {
	w.setClock(now)
	for _, r := range w.engine.runs {
		if part := r.parts[w.index]; w.now >= r.endOfSecond(part.second) {
			part.pastSeconds = append(part.pastSeconds, part.metrics.Take())
			part.second = r.secondAt(w.now)
		}
	}
}

func (w *Worker) fireTimer() {
	w.stepWork++
	t, at := w.timers.Pop()
	t.Owner.wake(w, at)
}

func (w *Worker) receiveAll(replies []call.Reply) {
	w.prefetch(replies)
	for i := range replies {
		w.receive(&replies[i])
	}
	w.queues.Resume(w.now)
	w.abandonOverdue()
	w.sendBacklog()
}

// finishStep passes on what a Step has collected. The buffers of the previous output collect the next.
func (w *Worker) finishStep() *Output {
	next := traffic.Never
	if len(w.engine.workers) > 1 {
		w.postNotices()
		w.moveClients()
		w.calls.ReleaseRoom()
		next = w.nextCallCheck()
	}
	if w.queues.MustResume() {
		next = w.now
	}
	w.parkIdleClients()
	out := &w.out
	for i := range out.Batches {
		out.Batches[i].Reset()
	}
	out.Batches, w.batches = w.batches, out.Batches
	out.Wake, w.wake = w.wake, out.Wake[:0]
	w.outArgs, w.args = w.args, w.outArgs[:0]
	out.InFlight, out.Next, out.Spans = w.calls.Len(), min(next, w.timers.Next()), w.spans.Take()
	return out
}

func (w *Worker) batch(provider int) *call.Batch {
	for provider >= len(w.batches) {
		w.batches = append(w.batches, call.Batch{})
	}
	return &w.batches[provider]
}

// requestStep asks the caller of the current Step to step a worker.
func (w *Worker) requestStep(index int) {
	if !slices.Contains(w.wake, index) {
		w.wake = append(w.wake, index)
	}
}
