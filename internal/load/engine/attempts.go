package engine

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
)

// maxRetryPause caps the doubling of a retry's back-off.
const maxRetryPause = time.Hour

// attempt sends an invocation once, or queues it behind max_per_second or the backlog.
func (w *Worker) attempt(v *invocation) {
	v.readyAt, v.deadline = w.now, traffic.Later(w.now, v.timeout)
	if i := v.action.Impatience; i != nil && int(v.refreshes) < i.Refreshes {
		after, err := i.After.Duration(w.invocationEnv(v))
		if err != nil {
			w.failUnsent(v, err)
			return
		}
		w.timers.Set(&v.workerTimer, traffic.Later(w.now, after))
	}
	switch s := v.action.script; {
	case v.waiter != nil: // a refresh takes the place of the attempt that waits
		v.waiter.refresh(w)
	case v.queued:
	case s.Auxiliary == "" && s.Run.limiter.IsSet():
		w.sendWithinLimit(v, &s.Run.limiter)
	default:
		w.send(v)
	}
}

func (w *Worker) send(v *invocation) {
	if len(w.backlog) > 0 || w.engine.holdingCalls || !w.calls.HasRoom() {
		v.task.hasSentOrWaited, v.queued = true, true
		w.backlog = append(w.backlog, v)
	} else {
		w.dispatch(v)
	}
}

// wake fires when a retry's back-off ends, when impatience sends a refresh, or when a wait for what it takes ends.
func (v *invocation) wake(w *Worker, at time.Duration) {
	handled := v.taker != nil && len(v.let) == 0 && w.wakeTaker(v)
	switch {
	case handled:
		return
	case v.awaitingItem && !v.waiter.denied.Load(): // the engine has yet to answer
		w.timers.Set(&v.workerTimer, w.now+backlogInterval)
		return
	case v.awaitingItem:
		w.failItemWait(v)
		return
	case v.backingOff:
		v.backingOff, v.refreshes = false, 0
	default:
		v.refreshes++
	}
	v.due, v.queueTime = at, 0
	w.attempt(v)
}

func (w *Worker) sendBacklog() {
	for len(w.backlog) > 0 {
		v := w.backlog[0]
		if !v.done && v.deadline > w.now && !w.calls.HasRoom() {
			return
		}
		w.backlog[0], w.backlog = nil, w.backlog[1:]
		v.queued = false
		switch {
		case v.done:
			w.recycle(v)
		case v.deadline <= w.now:
			const message = "simload had 100,000 actions in flight and no room for more; lower the load or the timeout"
			w.failQueued(v, attempt.Failure{Kind: "generator_backlog", Unanswered: true, Message: message})
		default:
			w.dispatch(v)
		}
	}
}

// failQueued fails an attempt that spent its whole timeout in a queue.
func (w *Worker) failQueued(v *invocation, f attempt.Failure) {
	w.countUnsentFailure(v, f)
	if len(v.calls) == 0 {
		v.task.resumeAt(w.now)
		w.finishInvocation(v, f)
	}
}

func (w *Worker) dispatch(v *invocation) {
	a, t := v.action, v.task
	if a.HeldOpen && t.ticker != nil && t.ticker.stopped { // its block has stopped, so nothing would close the stream
		if len(v.calls) == 0 {
			w.finishInvocation(v, attempt.Failure{})
		}
		return
	}
	args, err := a.Args.AppendVarying(w.args, w.invocationEnv(v))
	if err != nil {
		w.failUnsent(v, err)
		return
	}
	if v.taker != nil {
		w.useValues(v)
	}
	slot, id := w.calls.Add()
	*slot = pendingCall{id: id, invocation: v, resends: v.attempts, abandonAt: traffic.Later(v.deadline, replyMargin)}
	slot.Due, slot.QueueTime, slot.SentAt = v.due, v.queueTime, w.now
	if t.ticker != nil {
		slot.stamp = t.client.writes.Next()
	} else if t.client.phase == inSession {
		slot.Pace = t.script.Pace
	}
	if t.client.inFlight == 0 {
		t.client.replaced = t.client.replaced[:0]
	}
	a.script.part.inFlight++
	t.client.inFlight++
	v.attempts++
	t.hasSentOrWaited = true
	v.calls = append(v.calls, slot.id)
	b := w.batch(a.Binding.Provider)
	timeout := time.Duration(0)
	if v.deadline != traffic.Never {
		timeout = max(v.deadline-w.now, 1)
	}
	b.Calls = append(b.Calls, call.Call{
		ID: slot.id, Template: a.Binding.Template, Client: t.client.handle, Args: args[len(w.args):],
		Timeout: timeout, Trace: w.observes(t.client),
	})
	v.parentSpan.SetContext(&b.Calls[len(b.Calls)-1].Span, slot.id)
	w.args = args
	if w.options.Rehearsal != nil {
		w.options.Rehearsal.OnCall(b.Calls[len(b.Calls)-1])
	}
}

// receive handles a provider's reply. A final reply is counted once, and ends or retries its invocation.
func (w *Worker) receive(reply *call.Reply) {
	slot := w.calls.Find(reply.ID)
	if slot == nil {
		return
	}
	w.noteSecrets(slot.invocation.client, reply.Secrets)
	slot.invocation.action.reported.AddCounters(reply.Counters)
	if reply.Status == call.StatusMessage {
		w.handleMessage(slot, reply)
		return
	}
	c, v := *slot, slot.invocation
	w.calls.Remove(c.id)
	v.action.script.part.inFlight--
	v.client.inFlight--
	defer w.releaseClient(v.client)
	at := slices.Index(v.calls, c.id)
	v.calls = slices.Delete(v.calls, at, at+1)

	if c.Cutoff.At != 0 {
		c.FailIfOverdue(v.action.setting(), reply)
	}
	f := c.FinishStream(v.action.OnMessage, reply)
	before := w.copyState(v)
	if reply.Status == call.StatusNotSent || reply.Status == call.StatusCancelled {
		f = attempt.Failure{Kind: "interrupted", Local: true, Unanswered: true}
	} else if f.Kind == "" && (!c.Closed || !v.action.HeldOpen || reply.Result != "") {
		f = w.evalReply(v, reply, c.stamp)
	}
	if reply.Status == call.StatusNotSent {
		if !v.done && !c.Closed {
			w.notify(callUnsent{v.action.script.Run, c.SentAt})
		}
	} else {
		w.countAttempt(&c, reply, f)
		if r := v.client.population.role; r != nil {
			r.Connected = r.Connected || reply.Status != call.StatusFailed || !attempt.IsConnectFailure(f.Kind)
		}
		w.observeReply(v, trace.Acted, reply, f, before)
	}
	if v.done {
		w.recycle(v)
		return
	}
	answered := reply.Status == call.StatusOK || reply.Status == call.StatusRejected
	// A failure does not end the invocation while another attempt is in flight or scheduled.
	continues := f.Kind != "" && (v.backingOff || !answered && len(v.calls) > 0 || w.scheduleRetry(v, reply, f))
	if continues {
		return
	}
	if v.action.Condition != nil {
		w.recordProbe(v, f, reply.Result)
	}
	v.task.resumeAt(w.now)
	v.task.unreachable = !answered && attempt.IsConnectFailure(f.Kind)
	w.finishInvocation(v, f)
}

// scheduleRetry schedules another attempt if the action's retry block asks for one, and reports whether it did.
func (w *Worker) scheduleRetry(v *invocation, reply *call.Reply, f attempt.Failure) bool {
	r := v.action.Retry
	if r == nil || f.Local || int(v.retries)+1 >= r.Attempts {
		return false
	}
	env := w.invocationEnv(v)
	env.Result = value.Value{}
	if reply.Status != call.StatusFailed {
		env.Result = value.Parse(reply.Result)
	}
	if wanted, err := choice.Holds(r.When, env); !wanted || err != nil {
		return false
	}
	first, err := r.Backoff.Duration(env)
	if err != nil {
		return false
	}
	at := traffic.Later(w.now, choice.Backoff(first, max(first, maxRetryPause), int(v.retries), env))
	w.timers.Set(&v.workerTimer, at)
	v.task.countBackoff(w.now, at)
	v.retries++
	v.backingOff = true
	return true
}

// stallLag is the delay of simload's own (lag) from which it counts as stalled, rather than busy.
const stallLag = time.Second

func (w *Worker) countAttempt(c *pendingCall, reply *call.Reply, f attempt.Failure) {
	v := c.invocation
	a, s := v.action, v.action.series
	if attempt.FailedBeforeSending(a.Timings, reply) {
		w.countFailure(v, f)
		s.Refused++
		w.offerExemplar(c, reply, f, 0)
		return
	}
	if r := v.client.population.restorer; r != nil {
		r.unreportedAttempts++
	}
	switch {
	case reply.Status == call.StatusCancelled:
		s.Interrupted++
	case f.Kind == "":
		s.OK++
	default:
		w.countFailure(v, f)
		v.task.countFailingTime(c.SentAt, w.now)
		if reply.Status == call.StatusFailed && c.Messages == 0 {
			s.Unanswered++
		}
	}
	if reply.Status == call.StatusOK || reply.Status == call.StatusRejected {
		a.slowest.Note(reply.ServiceTime)
	}
	var latency, lag time.Duration
	if !a.HeldOpen { // a held stream lasts as long as its client, which says nothing of the target
		latency, lag = c.RecordTimes(s, w.now, reply)
	}
	if lag >= stallLag && c.Pace == 0 { // a paced client misses sessions instead
		v.client.sessions().Denied += v.task.chargeLostTime(w.now-lag, w.now)
	}
	if f.Kind != "" || a.selector.Wants(w.now-a.script.Run.start, latency, v.parentSpan.Sampled()) {
		w.offerExemplar(c, reply, f, latency)
	}
	if v.parentSpan.Sampled() {
		w.recordSpan(c, reply, f)
	}
	a.reported.RecordTimings(reply.Timings)
}

func (w *Worker) countFailure(v *invocation, f attempt.Failure) {
	s, message := v.action.series, ""
	if !s.HasErrorMessage(f.Kind) {
		message = w.mask(v, f.Message)
	}
	w.noteEvalFailure(v.client, f)
	s.Failed++
	s.RecordError(f.Kind, message, w.now-v.action.script.Run.start)
}

// countUnsentFailure records a failure that sent nothing. It records no times, as the target had no part.
func (w *Worker) countUnsentFailure(v *invocation, f attempt.Failure) {
	w.countFailure(v, f)
	v.action.series.Refused++
	w.offerExemplar(&pendingCall{invocation: v, Progress: attempt.Progress{SentAt: w.now}}, new(call.Reply), f, 0)
}

// countFailingTime records time that a closed client loses to a failure. It sends less meanwhile, so the share of
// failed attempts alone would understate an outage.
func (t *task) countFailingTime(from, to time.Duration) {
	t.client.sessions().Failing += t.chargeLostTime(from, to)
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
