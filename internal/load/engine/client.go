package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/linked"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/paths"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/load/writeorder"
	"github.com/simload/simload/internal/state"
)

const (
	// onStopTimeout is how long on_stop may take once grace is over. With the time to collect the last replies, it keeps
	// a drain within grace plus a minute.
	onStopTimeout = 45 * time.Second

	// firstBackoff is the first pause, which then doubles, before a client whose on_start failed is replaced, or a client
	// that could not reach the target starts its next session.
	firstBackoff = 100 * time.Millisecond
)

// phase is where a client is in its life. The order matters.
type phase uint8

const (
	restoring  phase = iota // checking a pool item
	starting                // in on_start
	backingOff              // on_start failed; its replacement waits for the back-off
	betweenSessions
	inSession
	awaitingPolls // before on_stop
	stopping      // in on_stop
	removed
)

// client is one simulated user or device. It is a record, not a goroutine: main holds its position in on_start, a
// session or on_stop. A million of them may exist, so what a parked client does not need belongs in details.
type client struct {
	main task
	*details
	packedState string
	population  *population
	// Links and leaving belong to the engine, and the other fields that change to the client's worker.
	linked.Links[client]
	id int64
	// handle identifies the client to providers.
	handle uint64
	// sessionDue is when the current session was due or, between sessions, when the next is due.
	sessionDue time.Duration
	// departure is set once the client has been asked to leave. item is nil without a pool.
	departure *departure
	item      *pool.HeldItem
	// worker is the index of the worker that has the client, or that it is moving to.
	worker atomic.Int32
	// leaving is set once the engine has asked the client to leave.
	leaving bool
	// These are set on removal: whether the client was past on_start, is to be replaced, and counts in lingeringClients.
	wasActive, leftVacancy, lingered bool
	phase                            phase
	// backoffs counts the failures in a row that call for a back-off.
	backoffs uint8
	// hasReservedSession is set while the client has reserved one of total_sessions and not yet started it.
	hasReservedSession bool
	// needsReplacement is set once the client has run its sessions_per_client, or must change its route.
	needsReplacement bool
	// replacement is set if the client replaced another, whose pace it continues.
	replacement bool
}

// details are the rest of a client. packState must keep each field, or else refuse to park a client that uses it.
type details struct {
	mainProgress progress
	state        []value.Value
	seed         uint64
	session      int64
	behavior     *program.Behavior
	path         paths.Set
	lat, lon     float64
	// background and writes are nil for a client without background blocks.
	background *backgroundState
	writes     *writeorder.Clock
	// restoration is set only for a client that checks a pool item.
	restoration *pool.Restoration
	// secrets is nil until a provider reports one.
	secrets *sanitize.ReportedSecrets
	// replaced is emptied when the client sends a call and has no other in flight.
	replaced sanitize.Replaced
	// arrivalWait is how long an arrival waited for max_clients or a pool item.
	arrivalWait time.Duration
	// valueWait is how long a paced client has waited for values since its session was due.
	valueWait time.Duration
	// lostUntil is the end of the last interval that the client lost to a failure or a stall of simload.
	lostUntil time.Duration
	// inFlight counts its calls that have no reply yet.
	inFlight int32
}

// addClient makes a new client this worker's.
func (w *Worker) addClient(c *client) {
	w.stepWork++
	p := c.population
	c.main.script = w.bind(p.script.ForClient(c.id))
	w.attachDetails(c)
	if c.main.due > w.now {
		w.advanceClock(c.main.due) // the engine has read the time more recently
	}
	if p.script.Model == program.Closed {
		w.part(c).closedClients.Add(1)
	} else {
		c.arrivalWait = c.main.due - c.sessionDue
		c.main.queueTime = c.arrivalWait
	}
	if p.script.Area != nil {
		c.lat, c.lon = choice.Origin(p.script.Population, c.seed)
	}
}

func (w *Worker) startClient(c *client) {
	if err := w.initState(c); err != nil {
		w.noteEvalFailure(c, attempt.ExprFailure(err))
		w.failStart(c, err.Error())
		return
	}
	w.runHook(&c.main, "on_start", c.main.script.Client.OnStart)
}

func (w *Worker) runHook(t *task, name string, hook *program.Behavior) {
	if hook != nil {
		w.observe(t, trace.Event{Kind: trace.Entered, Name: name})
	}
	w.runBehavior(t, hook, name)
}

func (w *Worker) initState(c *client) (err error) {
	initial := c.main.script.Client.Initial
	if sh := c.population.sharedClient; sh == nil {
		c.state = slices.Grow(c.state, len(initial))[:len(initial)]
		clear(c.state)
	} else {
		c.state = sh.state
		if sh.up {
			return nil
		}
		w.engine.lockWorkers()
	}
	env := w.taskEnv(&c.main)
	for slot, x := range initial {
		if c.state[slot], err = x.Eval(env); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) nextPhase(c *client, failure string) {
	switch c.phase {
	case restoring:
		w.afterCheck(c, failure)
	case starting:
		if failure != "" {
			w.failStart(c, failure)
			return
		}
		w.notify(clientActive{c.population})
		c.sessions().Clients++
		w.syncBackgrounds(c)
		if sh := c.population.sharedClient; sh != nil && c.departure == nil {
			c.phase, c.backoffs = betweenSessions, 0
			w.engine.markSharedUp(sh)
			return
		}
		if c.population.probe != nil {
			c.phase = betweenSessions
			return
		}
		if c.replacement {
			c.countMissedSessions(c.sessionDue, c.main.due)
		}
		w.awaitSession(c, 0)
	case inSession:
		w.endSession(c, failure)
	default:
		w.removeAndReplace(c)
	}
}

func (w *Worker) failStart(c *client, failure string) {
	p := c.population
	c.sessions().FailedStarts++
	w.observe(&c.main, trace.Event{Kind: trace.FailedToStart, Error: failure})
	if sh := p.sharedClient; sh != nil {
		sh.failures, sh.failureCause = sh.failures+1, cmp.Or(sh.failureCause, failure)
	}
	if p.script.Model == program.Open {
		w.countSession(c)
		c.sessions().Failed++
		c.sessions().RecordFailure("on_start: " + failure)
	}
	if p.script.Model == program.Open || c.departure != nil {
		w.removeClient(c)
		return
	}
	c.phase = backingOff
	at := w.now + w.nextBackoff(c)
	w.timers.Set(&c.main.workerTimer, at)
	c.main.countBackoff(w.now, at)
}

// nextBackoff counts a failure, and returns the pause that must follow it.
func (w *Worker) nextBackoff(c *client) time.Duration {
	pause := choice.Backoff(firstBackoff, state.MaxBackoff, int(c.backoffs), w.taskEnv(&c.main))
	c.backoffs = min(c.backoffs+1, 16) // the pause is at its maximum long before
	return pause
}
