package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// stallLag is the lag from which simload has stood still, rather than been busy.
const stallLag = time.Second

// countAttempt records an attempt that a provider has replied to.
func (e *Engine) countAttempt(c *pendingCall, reply *call.Reply, f attemptFailure) {
	v := c.invocation
	a, s := v.action, v.action.series
	if wasRefused(a, reply) {
		e.countRefusal(v, f)
		return
	}
	if r := v.task.client.population.restorer; r != nil {
		r.sent++
	}
	switch {
	case reply.Status == call.StatusCancelled:
		s.Interrupted++
	case f.kind == "":
		s.OK++
	default:
		e.countFailure(v, f)
		v.task.countFailing(c.sent, e.now)
		if reply.Status == call.StatusFailed && c.messages == 0 {
			s.Unanswered++
		}
	}
	if reply.Status == call.StatusOK || reply.Status == call.StatusRejected {
		*a.slowest = max(*a.slowest, reply.Service, 1)
	}
	if !a.HeldOpen { // its length is the client's life, and says nothing of the target
		c.recordTimes(s, e.now, reply)
	}
	for i, timing := range reply.Timings {
		if timing > 0 && i < len(a.Timings) {
			s.Timing(a.Timings[i]).Record(timing)
		}
	}
}

// wasRefused reports whether a provider failed a call without sending it.
func wasRefused(a *boundAction, reply *call.Reply) bool {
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
	took := max(now-c.due, reply.Service)
	if c.pace > 0 {
		s.Latency.RecordPaced(took+c.queueTime, c.pace)
	} else {
		s.Latency.Record(took + c.queueTime)
	}
	s.Service.Record(reply.Service)
	lag := max(took-reply.Service-reply.Queued, 0)
	s.Lag.Record(lag)
	s.Waits.Connection += reply.Queued.Seconds()
	if lag >= stallLag && c.pace == 0 { // a paced client misses turns instead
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

// countRefusal records a failure that sent nothing. It has no times, which would say nothing of the target.
func (e *Engine) countRefusal(v *invocation, f attemptFailure) {
	e.countFailure(v, f)
	v.action.series.Refused++
}

// countFailing records time that a closed client loses to a failure. Such a client
// sends less while it does, so the share of failed attempts understates an outage.
func (t *task) countFailing(from, to time.Duration) {
	t.client.population.sessions.Failing += t.chargeLostTime(from, to)
}

// chargeLostTime returns the seconds that a stretch of time costs a closed client, less any that it has lost already.
func (t *task) chargeLostTime(from, to time.Duration) float64 {
	c := t.client
	from = max(from, c.lostUntil)
	if t.ticker != nil || t.script.Model != program.Closed || to <= from {
		return 0
	}
	c.lostUntil = to
	return (to - from).Seconds()
}

// countBackoff is countFailing for a pause after a failure, as far as it falls within the run.
func (t *task) countBackoff(from, to time.Duration) {
	t.countFailing(from, min(to, t.client.population.end))
}
