package engine

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// maxRetryPause caps the doubling of a retry's back-off.
const maxRetryPause = time.Hour

// attempt sends an invocation once, or queues it behind max_per_second or the backlog.
func (e *Engine) attempt(v *invocation) {
	v.readyAt, v.deadline = e.now, addClamped(e.now, v.timeout)
	if i := v.action.Impatience; i != nil && int(v.refreshes) < i.Refreshes {
		after, err := i.After.Duration(e.invocationEnv(v))
		if err != nil {
			e.failUnsent(v, err)
			return
		}
		e.timers.set(&v.timer, addClamped(e.now, after))
	}
	s := v.action.script
	maySend := !v.queued && (s.auxiliary != "" || s.run.limiter.acquire(e, v))
	if maySend {
		e.send(v)
	}
}

func (e *Engine) send(v *invocation) {
	if e.calls.len() >= maxInFlight || len(e.backlog) > 0 {
		v.task.hasSentOrWaited, v.queued = true, true
		e.backlog = append(e.backlog, v)
	} else {
		e.dispatch(v)
	}
}

// wake fires when a retry's back-off ends, when impatience sends a refresh, or when a wait for a pool item times out.
func (v *invocation) wake(e *Engine, at time.Duration) {
	switch {
	case v.awaitingItem:
		e.failItemWait(v)
		return
	case v.backingOff:
		v.backingOff, v.refreshes = false, 0
	default:
		v.refreshes++
	}
	v.due, v.queueTime = at, 0
	e.attempt(v)
}

func (e *Engine) sendBacklog() {
	for len(e.backlog) > 0 {
		v := e.backlog[0]
		if !v.done && v.deadline > e.now && e.calls.len() >= maxInFlight {
			return
		}
		e.backlog[0], e.backlog = nil, e.backlog[1:]
		v.queued = false
		switch {
		case v.done:
			e.recycle(v)
		case v.deadline <= e.now:
			const message = "simload had 100,000 actions in flight and no room for more; lower the load or the timeout"
			e.failQueued(v, attemptFailure{kind: "generator_backlog", unanswered: true, message: message})
		default:
			e.dispatch(v)
		}
	}
}

// failQueued fails an attempt that spent its whole timeout in a queue.
func (e *Engine) failQueued(v *invocation, f attemptFailure) {
	e.countUnsentFailure(v, f)
	if len(v.calls) == 0 {
		v.task.resumeAt(e.now)
		e.finishInvocation(v, f)
	}
}

func (e *Engine) dispatch(v *invocation) {
	a, t := v.action, v.task
	if a.HeldOpen && t.ticker != nil && t.ticker.stopped { // its block has stopped, so nothing would close the stream
		if len(v.calls) == 0 {
			e.finishInvocation(v, attemptFailure{})
		}
		return
	}
	args, err := a.Args.AppendVarying(e.args, e.invocationEnv(v))
	if err != nil {
		e.failUnsent(v, err)
		return
	}
	slot := e.calls.add()
	*slot = pendingCall{id: slot.id, invocation: v, due: v.due, queueTime: v.queueTime, sentAt: e.now}
	slot.abandonAt = addClamped(v.deadline, replyMargin)
	if t.ticker != nil {
		slot.stamp = t.client.background.nextStamp()
	} else if t.client.phase == inSession {
		slot.pace = t.script.Pace
	}
	a.script.run.inFlight++
	t.client.inFlight++
	v.attempts++
	t.hasSentOrWaited = true
	v.calls = append(v.calls, slot.id)
	b := e.batch(a.Binding.Provider)
	timeout := time.Duration(0)
	if v.deadline != traffic.Never {
		timeout = max(v.deadline-e.now, 1)
	}
	b.Calls = append(b.Calls, call.Call{
		ID: slot.id, Template: a.Binding.Template, Client: t.client.handle, Args: args[len(e.args):],
		Timeout: timeout, Trace: e.observes(t.client),
	})
	e.args = args
	if e.options.Rehearsal != nil {
		e.options.Rehearsal.OnCall(b.Calls[len(b.Calls)-1])
	}
}

// receive handles a provider's reply. A final reply is counted once, and ends or retries its invocation.
func (e *Engine) receive(reply *call.Reply) {
	slot := e.calls.find(reply.ID)
	if slot == nil {
		return
	}
	slot.invocation.task.client.noteSecrets(reply.Secrets)
	if reply.Status == call.StatusMessage {
		e.handleMessage(slot, reply)
		return
	}
	c, v := *slot, slot.invocation
	e.calls.remove(slot)
	v.action.script.run.inFlight--
	v.task.client.inFlight--
	defer e.giveBackItem(v.task.client)
	at := slices.Index(v.calls, c.id)
	v.calls = slices.Delete(v.calls, at, at+1)

	c.failIfOverdue(reply)
	f := c.finishStream(reply)
	before := e.copyState(v)
	if reply.Status == call.StatusNotSent || reply.Status == call.StatusCancelled {
		f = attemptFailure{kind: "interrupted", local: true, unanswered: true}
	} else if f.kind == "" && (!c.closed || !v.action.HeldOpen || reply.Result != "") {
		f = e.evalReply(v, reply, c.stamp)
	}
	if reply.Status == call.StatusNotSent {
		e.noteUnsent(&c)
	} else {
		e.countAttempt(&c, reply, f)
		if r := v.task.client.population.role; r != nil && (reply.Status != call.StatusFailed || !isConnectFailure(f.kind)) {
			r.Connected = true
		}
		e.observeReply(v, Acted, reply, f, before)
	}
	if v.done {
		e.recycle(v)
		return
	}
	answered := reply.Status == call.StatusOK || reply.Status == call.StatusRejected
	// A failure does not end the invocation while another attempt is in flight or scheduled.
	continues := f.kind != "" && (v.backingOff || !answered && len(v.calls) > 0 || e.scheduleRetry(v, reply, f))
	if continues {
		return
	}
	if v.action.Condition != nil {
		e.recordProbe(v, f, reply.Result)
	}
	v.task.resumeAt(e.now)
	v.task.unreachable = !answered && isConnectFailure(f.kind)
	e.finishInvocation(v, f)
}

// isConnectFailure reports whether a kind of failure comes back at once and costs the target nothing. Without a
// back-off, a closed client would repeat such a failure as fast as it can.
func isConnectFailure(kind string) bool {
	return kind == "connection_refused" || kind == "dns" || kind == "unreachable"
}

// scheduleRetry schedules another attempt if the action's retry block asks for one, and reports whether it did.
func (e *Engine) scheduleRetry(v *invocation, reply *call.Reply, f attemptFailure) bool {
	r := v.action.Retry
	if r == nil || f.local || int(v.retries)+1 >= r.Attempts {
		return false
	}
	env := e.invocationEnv(v)
	env.Result = value.Value{}
	if reply.Status != call.StatusFailed {
		env.Result = value.Parse(reply.Result)
	}
	if wanted, err := evalCondition(r.When, env); !wanted || err != nil {
		return false
	}
	first, err := r.Backoff.Duration(env)
	if err != nil {
		return false
	}
	at := addClamped(e.now, backoff(first, max(first, maxRetryPause), int(v.retries), env))
	e.timers.set(&v.timer, at)
	v.task.countBackoff(e.now, at)
	v.retries++
	v.backingOff = true
	return true
}

// backoff returns a random pause between half and all of first × 2^doublings, which is capped at longest.
func backoff(first, longest time.Duration, doublings int, env *expr.Env) time.Duration {
	pause := min(math.Ldexp(float64(first), doublings), float64(longest))
	return time.Duration(pause * (1 + random(env.Seed, env.Draw, saltJitter)) / 2)
}

// stallLag is the delay of simload's own (lag) from which it counts as stalled, rather than busy.
const stallLag = time.Second

func (e *Engine) countAttempt(c *pendingCall, reply *call.Reply, f attemptFailure) {
	v := c.invocation
	a, s := v.action, v.action.series
	if failedBeforeSending(a, reply) {
		e.countUnsentFailure(v, f)
		return
	}
	if r := v.task.client.population.restorer; r != nil {
		r.unreportedAttempts++
	}
	switch {
	case reply.Status == call.StatusCancelled:
		s.Interrupted++
	case f.kind == "":
		s.OK++
	default:
		e.countFailure(v, f)
		v.task.countFailingTime(c.sentAt, e.now)
		if reply.Status == call.StatusFailed && c.messages == 0 {
			s.Unanswered++
		}
	}
	if reply.Status == call.StatusOK || reply.Status == call.StatusRejected {
		*a.slowestAnswer = max(*a.slowestAnswer, reply.ServiceTime, 1)
	}
	if !a.HeldOpen { // a held stream lasts as long as its client, which says nothing of the target
		c.recordTimes(s, e.now, reply)
	}
	for i, timing := range reply.Timings {
		if timing > 0 && i < len(a.Timings) {
			s.Timing(a.Timings[i]).Record(timing)
		}
	}
}

func failedBeforeSending(a *boundAction, reply *call.Reply) bool {
	if reply.Status != call.StatusFailed {
		return false
	}
	switch reply.ErrorKind {
	case "invalid_argument", "host_not_allowed", "unknown_method", "unsupported_method", "reflection", "not_connected",
		"generator_late", "generator_no_ports", "generator_no_descriptors", metrics.KindUnsent:
		// After a redirect, the first request has been sent and answered.
		began, _ := answerBegan(a.Timings, reply)
		return !began
	}
	return false
}

func (c *pendingCall) recordTimes(s *metrics.Series, now time.Duration, reply *call.Reply) {
	took := max(now-c.due, reply.ServiceTime)
	if c.pace > 0 {
		s.Latency.RecordPaced(took+c.queueTime, c.pace)
	} else {
		s.Latency.Record(took + c.queueTime)
	}
	s.Service.Record(reply.ServiceTime)
	lag := max(took-reply.ServiceTime-reply.Queued, 0)
	s.Lag.Record(lag)
	s.Waits.Connection += reply.Queued.Seconds()
	if lag >= stallLag && c.pace == 0 { // a paced client misses sessions instead
		t := c.invocation.task
		t.client.population.sessions.Denied += t.chargeLostTime(now-lag, now)
	}
}

func (e *Engine) countFailure(v *invocation, f attemptFailure) {
	s, message := v.action.series, ""
	if !s.HasErrorMessage(f.kind) {
		message = e.mask(v, f.message)
	}
	e.noteEvalFailure(v.task.client, f)
	s.Failed++
	s.RecordError(f.kind, message)
}

// countUnsentFailure records a failure that sent nothing. It records no times, as the target had no part.
func (e *Engine) countUnsentFailure(v *invocation, f attemptFailure) {
	e.countFailure(v, f)
	v.action.series.Refused++
}

// countFailingTime records time that a closed client loses to a failure. It sends less meanwhile, so the share of
// failed attempts alone would understate an outage.
func (t *task) countFailingTime(from, to time.Duration) {
	t.client.population.sessions.Failing += t.chargeLostTime(from, to)
}

// chargeLostTime returns the seconds that a closed client loses in an interval, without counting any time twice.
func (t *task) chargeLostTime(from, to time.Duration) float64 {
	c := t.client
	from = max(from, c.lostUntil)
	if t.ticker != nil || t.script.Model != program.Closed || to <= from {
		return 0
	}
	c.lostUntil = to
	return (to - from).Seconds()
}

// countBackoff counts a pause after a failure as failing time, up to the population's end.
func (t *task) countBackoff(from, to time.Duration) {
	t.countFailingTime(from, min(to, t.client.population.end))
}
