// Package engine steps clients through their behaviors. Time and replies go
// in; calls, samples and the next due time come out. It reads no clock and
// does no I/O, so the same code runs on real and on virtual time.
//
// An Engine is used from one goroutine. Its times count from Options.Epoch.
package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// workPerStep bounds the steps and timers of one Step, so that a halt or a
// heartbeat never waits long behind a backlog.
const workPerStep = 4096

// Options are what an engine knows of the world.
type Options struct {
	// Epoch is the wall time at the engine's time zero.
	Epoch time.Time
	// Getenv serves the env function.
	Getenv func(name string) (string, bool)
	// Observe, if set, is told all that clients do. It is far too slow for load.
	Observe func(Event)
	// ObserveOnly, if set, is the one client that Observe is told of. The others then cost little.
	ObserveOnly *ClientRef
	// Rehearsal is nil when calls go to real providers.
	Rehearsal *Rehearsal
	// SkipThinking passes over think times.
	SkipThinking bool
}

// Engine runs all the load of one agent.
type Engine struct {
	epochNanos int64
	now        time.Duration
	work       int

	runs []*run
	// finished holds the runs in which a hand was played to its end, until they are drained.
	finished map[string]bool
	timers   timerHeap
	calls    callTable
	// sweptAt is when overdue calls were last looked for.
	sweptAt         time.Duration
	backlog         []*invocation
	freeInvocations []*invocation
	// lastClientNumber is the last number given to a client.
	lastClientNumber uint64
	outages          map[int]bool
	shared           []*sharedClient
	caches           map[string]*itemCache
	// hasPoolRequests is set while any stock has news.
	hasPoolRequests bool

	observer     func(Event)
	observeOnly  *ClientRef
	skipThinking bool
	// formerSecrets are those that observed clients have had and may have replaced.
	formerSecrets []string
	rehearsal     *Rehearsal
	evalFailure   *EvalFailure
	// envValues holds what env has given, in a rehearsal.
	envValues []string

	env expr.Env
	// out gathers what the next Step returns. Once returned it is spent, and is
	// emptied before anything is added.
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
	// HasPoolRequests tells that Borrow has something to say.
	HasPoolRequests bool
	// Next is when to call Step again if no reply comes first, or traffic.Never.
	Next time.Duration
}

// New returns an engine with nothing to run.
func New(o Options) *Engine {
	e := &Engine{
		epochNanos: o.Epoch.UnixNano(), env: expr.Env{Getenv: o.Getenv}, outages: map[int]bool{}, finished: map[string]bool{}, caches: map[string]*itemCache{},
		observer: o.Observe, observeOnly: o.ObserveOnly, rehearsal: o.Rehearsal, skipThinking: o.SkipThinking,
	}
	if e.rehearsal != nil {
		e.trackEnvValues()
	}
	return e
}

// Step moves time on to now and takes in the replies that have come.
func (e *Engine) Step(now time.Duration, replies []call.Reply) *Output {
	e.advanceClock(now)
	for e.work < workPerStep && e.timers.next() <= e.now {
		e.work++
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

// advanceClock opens every entry point: it advances the clock, and closes the second
// of each run that has passed, before anything is counted in the next.
func (e *Engine) advanceClock(now time.Duration) {
	if e.outReturned {
		for i := range e.out.Batches {
			e.out.Batches[i].Reset()
		}
		e.out.Samples, e.out.Prepared, e.args, e.outReturned = nil, nil, e.args[:0], false
	}
	e.now, e.work = max(e.now, now), 0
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

// Halt ends every run now: no further call, no on_stop. Each run gives its
// last sample once the calls that are out have been answered or lost.
func (e *Engine) Halt(now time.Duration) {
	e.advanceClock(now)
	for _, r := range e.runs {
		r.begun, r.halted, r.cancelAt = true, true, max(e.now, 1)
		r.eachPopulation(func(p *population) {
			e.stopAdding(p)
			e.dropClients(p)
		})
	}
}

func (e *Engine) batch(provider int) *call.Batch {
	for provider >= len(e.out.Batches) {
		e.out.Batches = append(e.out.Batches, call.Batch{})
	}
	return &e.out.Batches[provider]
}

// addClamped adds d to t, and stays at traffic.Never rather than overflow.
func addClamped(t, d time.Duration) time.Duration {
	if t > 0 && d > traffic.Never-t {
		return traffic.Never
	}
	if d == traffic.Never {
		return d
	}
	return t + d
}
