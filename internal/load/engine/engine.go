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
// An Engine is used from one goroutine. "The engine's clock" counts from Options.Epoch, and "the run's clock" from
// the start of a run. Times are on the engine's clock unless a comment says otherwise.
package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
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
	// Observe, if set, is called for everything that clients do. It is far too slow for load.
	Observe func(Event)
	// ObserveOnly, if set, limits Observe to one client. The other clients then cost little.
	ObserveOnly *ClientRef
	// Rehearsal is nil when calls go to real providers.
	Rehearsal *Rehearsal
	// SkipThinking makes think times take no time.
	SkipThinking bool
}

// Engine runs all the load of one agent.
type Engine struct {
	options    Options
	epochNanos int64
	now        time.Duration
	// stepWork counts the timers, steps and new clients of the current Step, against workPerStep.
	stepWork int

	runs []*run
	// finished holds the runs whose assignment ran to its end, until Drain is called for them.
	finished         map[string]bool
	timers           timerHeap
	calls            callTable
	overdueCheckedAt time.Duration
	// backlog holds the attempts that wait because maxInFlight is reached.
	backlog          []*invocation
	freeInvocations  []*invocation
	lastClientHandle uint64
	outages          map[int]bool
	shared           []*sharedClient
	caches           map[string]*itemCache
	// hasPoolRequests is set while any cache has something to send to the allocator.
	hasPoolRequests bool

	// formerSecrets are secrets that observed clients once held. They stay masked after they are replaced.
	formerSecrets []string
	evalFailure   *EvalFailure
	// envValues holds what the env function has returned, in a rehearsal.
	envValues []string

	env expr.Env
	// out collects what the next Step returns. Once it has been returned, it is emptied before anything is added.
	out         Output
	outReturned bool
	// args backs the Args of the calls in out.
	args []byte
}

// Output is the work that a Step leaves for its caller. It is valid until the
// engine is next used, except for the samples, which the caller may keep.
type Output struct {
	// Batches are indexed by Binding.Provider.
	Batches  []call.Batch
	Samples  []metrics.Sample
	Prepared []PrepareResult
	// HasPoolRequests says that PoolRequests should be called.
	HasPoolRequests bool
	// Next is when to call Step again if no reply comes first, or traffic.Never.
	Next time.Duration
}

// New returns an engine with nothing to run.
func New(o Options) *Engine {
	e := &Engine{
		options: o, epochNanos: o.Epoch.UnixNano(), env: expr.Env{Getenv: o.Getenv},
		outages: map[int]bool{}, finished: map[string]bool{}, caches: map[string]*itemCache{},
	}
	if e.options.Rehearsal != nil {
		e.trackEnvValues()
	}
	return e
}

// Step advances the clock to now, fires the timers that are due, and processes the replies.
func (e *Engine) Step(now time.Duration, replies []call.Reply) *Output {
	e.advanceClock(now)
	for e.stepWork < workPerStep && e.timers.next() <= e.now {
		e.stepWork++
		t, at := e.timers.pop()
		t.owner.wake(e, at)
	}
	for i := range replies {
		e.receive(&replies[i])
	}
	e.abandonOverdue()
	e.sendBacklog()

	e.out.Next = traffic.Never
	e.runs = slices.DeleteFunc(e.runs, e.updateRun)
	e.out.Next = min(e.out.Next, e.timers.next())
	e.outReturned, e.out.HasPoolRequests = true, e.hasPoolRequests
	return &e.out
}

// advanceClock is the first call of every exported method. It takes the sample of each run whose second has ended,
// before anything is counted in the next second.
func (e *Engine) advanceClock(now time.Duration) {
	if e.outReturned {
		for i := range e.out.Batches {
			e.out.Batches[i].Reset()
		}
		e.out.Samples, e.out.Prepared = nil, nil
		e.args, e.outReturned = e.args[:0], false
	}
	e.now, e.stepWork = max(e.now, now), 0
	e.env.NowNanos = e.epochNanos + int64(e.now)
	for _, r := range e.runs {
		if e.now >= r.nextSecond() {
			e.sample(r)
			r.second = int64((e.now - r.start) / time.Second)
		}
	}
}

// Idle reports whether the engine has no run.
func (e *Engine) Idle() bool { return len(e.runs) == 0 }

// Halt ends every run now, with no further call and no on_stop. Each run gives its last sample once its calls in
// flight have been answered or abandoned.
func (e *Engine) Halt(now time.Duration) {
	e.advanceClock(now)
	for _, r := range e.runs {
		r.begun, r.halted, r.cancelSupersededAt = true, true, max(e.now, 1) // 0 would mean unset
		r.eachPopulation(e.abortPopulation)
	}
}

func (e *Engine) batch(provider int) *call.Batch {
	for provider >= len(e.out.Batches) {
		e.out.Batches = append(e.out.Batches, call.Batch{})
	}
	return &e.out.Batches[provider]
}

// addClamped returns t + d, or traffic.Never if that would overflow.
func addClamped(t, d time.Duration) time.Duration {
	if d == traffic.Never || t > 0 && d > traffic.Never-t {
		return traffic.Never
	}
	return t + d
}

// timerOwner is woken with the time that its timer was set for, which may be before the engine's current time.
type timerOwner interface {
	wake(e *Engine, at time.Duration)
}

// timer is embedded in its owner, so arming one allocates nothing.
type timer struct {
	owner timerOwner
	// position is the index in the heap plus one, or 0 when not armed.
	position int
}

func (t *timer) armed() bool { return t.position != 0 }

type timerEntry struct {
	at    time.Duration
	timer *timer
}

// timerHeap is a 4-ary min-heap. container/heap would allocate for every entry.
type timerHeap []timerEntry

const fanOut = 4

func (h timerHeap) next() time.Duration {
	if len(h) == 0 {
		return traffic.Never
	}
	return h[0].at
}

// due returns when t fires, or traffic.Never if it is not armed.
func (h timerHeap) due(t *timer) time.Duration {
	if !t.armed() {
		return traffic.Never
	}
	return h[t.position-1].at
}

// set arms or moves t; traffic.Never disarms it.
func (h *timerHeap) set(t *timer, at time.Duration) {
	if at == traffic.Never {
		h.stop(t)
		return
	}
	if t.position == 0 {
		*h = append(*h, timerEntry{})
		t.position = len(*h)
	}
	h.sift(t.position-1, timerEntry{at, t})
}

func (h *timerHeap) stop(t *timer) {
	if t.position == 0 {
		return
	}
	i, end := t.position-1, len(*h)-1
	last := (*h)[end]
	(*h)[end], t.position = timerEntry{}, 0
	*h = (*h)[:end]
	if i < end {
		h.sift(i, last)
	}
}

func (h *timerHeap) pop() (*timer, time.Duration) {
	first := (*h)[0]
	h.stop(first.timer)
	return first.timer, first.at
}

// sift puts an entry where it belongs, starting from the hole at i.
func (h timerHeap) sift(i int, entry timerEntry) {
	for i > 0 && entry.at < h[(i-1)/fanOut].at {
		i = h.move((i-1)/fanOut, i)
	}
	for first := i*fanOut + 1; first < len(h); first = i*fanOut + 1 {
		least := first
		for c := first + 1; c < min(first+fanOut, len(h)); c++ {
			if h[c].at < h[least].at {
				least = c
			}
		}
		if h[least].at >= entry.at {
			break
		}
		i = h.move(least, i)
	}
	h[i], entry.timer.position = entry, i+1
}

func (h timerHeap) move(from, to int) int {
	h[to] = h[from]
	h[to].timer.position = to + 1
	return from
}
