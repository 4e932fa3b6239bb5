package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// When a client must leave, its attempts are cut off. This file decides whether such an attempt was merely
// interrupted, or had already waited so long that it has failed.

const (
	// minGrace is the shortest wait that counts as a failure when there is no earlier answer to compare it with.
	minGrace = time.Second
	// firstAnswerWait is the longest wait that is not a failure, for an action that has never been answered.
	firstAnswerWait = 5 * time.Second
	// A wait is overdue from overdueFactor times the longest one that was answered, but never below overdueFloor, which a
	// busy machine can add by itself.
	overdueFactor = 3
	overdueFloor  = 500 * time.Millisecond
)

// cutoff records that a call was cancelled because its time to finish had run
// out. It is zero for a call that is cancelled by a halt or an outage.
type cutoff struct {
	at time.Duration
	// handover is set if the client's shard went to another agent, which shortens its grace.
	handover bool
}

// effectiveGrace is the run's grace, but at least minGrace.
func (r *run) effectiveGrace() time.Duration { return max(r.grace, minGrace) }

// failsAfterGrace reports whether an attempt that outlasts grace fails. That holds for the simulation's populations and
// for shared clients, but not for probes and pool checks.
func (p *population) failsAfterGrace() bool { return p.script.auxiliary == "" || p.sharedClient != nil }

// markCutoffs records a cutoff for each call, queued attempt and wait of a client that is about to be interrupted.
func (w *Worker) markCutoffs(c *client) {
	if !c.population.failsAfterGrace() {
		return
	}
	w.cutOffTask(&c.main)
	for _, t := range c.polls() {
		w.cutOffTask(t)
	}
	if c.phase == inSession {
		w.countIfStuck(&c.main)
		c.countMissedSessions(traffic.Later(c.sessionDue, c.population.script.Pace), w.now)
	}
}

func (w *Worker) cutOffTask(t *task) {
	for v := t.invocations; v != nil; v = v.next {
		w.cutOffCalls(v)
		if v.queued {
			w.cutOffQueued(v)
		}
	}
}

// cutOffHeldStreams marks the streams that a leaving client holds open, since some may never have opened.
func (w *Worker) cutOffHeldStreams(c *client) {
	for _, t := range c.polls() {
		for v := t.invocations; v != nil; v = v.next {
			if v.action.HeldOpen && c.population.failsAfterGrace() {
				w.cutOffCalls(v)
			}
		}
	}
}

func (w *Worker) cutOffCalls(v *invocation) {
	d := v.client.departure
	for _, id := range v.calls {
		if c := w.calls.Find(id); !c.cancelled {
			c.cutoff = cutoff{at: w.now, handover: d != nil && d.transferred}
		}
	}
}

// cutOffQueued fails an attempt that was never sent because it was queued. Closed clients are meant to queue behind a
// limit, so for them that wait is no failure.
func (w *Worker) cutOffQueued(v *invocation) {
	s := v.action.script
	switch {
	case v.awaitingItem && w.now-v.deadline >= s.run.effectiveGrace(): // a wait for an item begins at deadline
		w.countUnsentFailure(v, v.poolEmpty("grace"))
	case !v.awaitingItem && s.Model == program.Open && w.now-v.readyAt >= s.run.effectiveGrace():
		const message = "it was still queued behind a limit when grace ran out"
		w.countUnsentFailure(v, attempt.Failure{Kind: metrics.KindUnsent, Message: message})
	}
}

// countIfStuck counts a session that is cut off in a wait which no client has ever got past.
func (w *Worker) countIfStuck(t *task) {
	r := t.script.run
	if t.stage != waiting || r.precedents.HasPassed(t.step) || w.now-t.due < minGrace {
		return
	}
	// A wait on a constant condition is meant to last until the end.
	if _, constant := t.step.Wait.Until.Constant(); !constant {
		t.client.sessions().Stuck++
	}
}

// failIfOverdue turns the reply to a cancelled call into a failure, if the call had waited too long.
func (c *pendingCall) failIfOverdue(reply *call.Reply) {
	if c.cutoff.at == 0 {
		return
	}
	a, age := c.invocation.action, c.cutoff.at-c.sentAt
	if reply.Status == call.StatusNotSent && a.script.Model == program.Open && age >= a.script.run.effectiveGrace() {
		reply.Status, reply.ErrorKind = call.StatusFailed, metrics.KindUnsent
		reply.Error = "it was still waiting for a connection when grace ran out"
		return
	}
	if reply.Status != call.StatusCancelled {
		return
	}
	if a.HeldOpen && c.neverOpened(reply) {
		c.closed = false // so that closing it does not count as a success
	}
	silence := min(age-reply.Queued, c.cutoff.at-c.lastMessage)
	if !c.closed && c.isOverdue(silence, reply) {
		reply.Status, reply.ErrorKind = call.StatusFailed, metrics.KindUnanswered
		reply.Error = fmt.Sprintf(
			"no answer for %s when its client had to leave; if the target may take that long, raise grace",
			silence.Round(100*time.Millisecond))
	}
}

// isOverdue reports whether a call has failed, given how long it has received nothing.
func (c *pendingCall) isOverdue(silence time.Duration, reply *call.Reply) bool {
	a := c.invocation.action
	if a.HeldOpen {
		return c.neverOpened(reply) && silence >= minGrace
	}
	if silence < overdueFactor*c.longestPause {
		return false // a stream that keeps its usual pace
	}
	grace := max(a.script.run.grace, a.script.run.fullGrace)
	if slowest := a.slowest.Get(); slowest > 0 {
		outlastedGrace := grace >= minGrace && silence >= grace
		return outlastedGrace || silence >= max(overdueFactor*slowest, overdueFloor)
	}
	// No attempt of this action has ended yet, so there is nothing to compare with.
	open := a.OnMessage != nil && !c.neverOpened(reply)
	wait := max(grace, minGrace)
	switch {
	case open && a.OnMessage.Until == nil:
		return false // it may be meant to last
	case open, c.cutoff.handover:
		return silence >= wait
	}
	return silence >= min(wait, firstAnswerWait)
}

// neverOpened reports whether a stream is known to have had no answer at all.
func (c *pendingCall) neverOpened(reply *call.Reply) bool {
	began, known := attempt.AnswerBegan(c.invocation.action.Timings, reply)
	return c.messages == 0 && known && !began
}

// `simload search` shortens grace so that its steps end sooner, which says nothing of how long an answer may take. A
// client therefore stays past that grace until its attempts are answered or overdue.

// recheckInterval is how often such a client is checked again.
const recheckInterval = 100 * time.Millisecond

// awaitsLateAnswer reports whether a client whose shortened grace is over has an attempt that may yet be answered.
func (w *Worker) awaitsLateAnswer(c *client) bool {
	d, r := c.departure, c.population.run
	if d.graceOver || d.transferred || w.now-d.began >= r.fullGrace {
		return false
	}
	waits := func(t *task) bool { return w.taskAwaitsAnswer(t, d.began+r.grace) }
	return waits(&c.main) || slices.ContainsFunc(c.polls(), waits)
}

func (w *Worker) taskAwaitsAnswer(t *task, sentBy time.Duration) bool {
	for v := t.invocations; v != nil; v = v.next {
		for _, id := range v.calls {
			if c := w.calls.Find(id); c.sentAt <= sentBy && c.mayBeAnswered(w.now) {
				return true
			}
		}
	}
	return false
}

// mayBeAnswered reports whether waiting longer can still tell a slow answer from none.
func (c *pendingCall) mayBeAnswered(now time.Duration) bool {
	a := c.invocation.action
	if c.cancelled || c.closed || a.HeldOpen {
		return false
	}
	silence := now - max(c.sentAt, c.lastMessage)
	if a.OnMessage != nil && a.OnMessage.Until == nil && a.slowest.Get() == 0 {
		return c.messages == 0 && silence < firstAnswerWait // the stream may be meant to last
	}
	return !c.isOverdue(silence, new(call.Reply))
}
