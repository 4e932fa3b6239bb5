package attempt

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/plugin/call"
)

// Progress is what has happened to an attempt that is in flight.
type Progress struct {
	Due, SentAt time.Duration
	// QueueTime is how long the attempt waited for max_clients, max_per_second or a pool item before it was due.
	QueueTime time.Duration
	// Pace is the pace of the attempt's session, or 0.
	Pace   time.Duration
	Cutoff Cutoff

	// Messages counts those of a stream. LastMessage is when the latest came, and longestPause the longest wait for one.
	Messages                  int64
	LastMessage, longestPause time.Duration
	// Failure is set if an error made the engine end the stream.
	Failure Failure
	// Closed is set once the engine has ended the stream, and Cancelled once the provider has been asked to cancel.
	Closed, Cancelled bool
}

// Cutoff records that an attempt was cancelled because its time to finish had run out. It is zero for one that is
// cancelled by a halt or an outage.
type Cutoff struct {
	At time.Duration
	// Handover is set if the client's shard went to another agent, which shortens its grace.
	Handover bool
}

// Setting is what decides whether an attempt has waited too long.
type Setting struct {
	Action *program.Action
	Model  program.Model
	// FullGrace is the configured grace if `simload search` has shortened Grace, and otherwise 0.
	Grace, FullGrace time.Duration
	// Slowest is as in Wait.
	Slowest time.Duration
}

// NoteMessage counts a message of a stream.
func (p *Progress) NoteMessage(now time.Duration) {
	p.Messages++
	p.longestPause = max(p.longestPause, now-max(p.LastMessage, p.SentAt))
	p.LastMessage = now
}

// FinishStream corrects a stream's final reply: a cancellation that the engine asked for becomes a success, and an end
// before `until` was true becomes a failure. onMessage may be nil.
func (p *Progress) FinishStream(onMessage *program.OnMessage, reply *call.Reply) Failure {
	switch {
	case p.Closed && (reply.Status == call.StatusCancelled || reply.Status == call.StatusOK || p.Messages > 0):
		reply.Status = call.StatusOK
		return p.Failure
	case onMessage != nil && onMessage.Until != nil && reply.Status == call.StatusOK:
		return Failure{Kind: "stream_ended", Message: "the stream ended before its until condition was true"}
	}
	return Failure{}
}

// FailIfOverdue turns the reply to an attempt that was cut off into a failure, if the attempt had waited too long.
func (p *Progress) FailIfOverdue(s Setting, reply *call.Reply) {
	age := p.Cutoff.At - p.SentAt
	if reply.Status == call.StatusNotSent && s.Model == program.Open && age >= max(s.Grace, MinGrace) {
		reply.Status, reply.ErrorKind = call.StatusFailed, metrics.KindUnsent
		reply.Error = "it was still waiting for a connection when grace ran out"
		return
	}
	if reply.Status != call.StatusCancelled {
		return
	}
	wait := p.wait(s, min(age-reply.Queued, p.Cutoff.At-p.LastMessage), reply)
	if s.Action.HeldOpen && wait.NeverOpened {
		p.Closed = false // so that closing it does not count as a success
	}
	if !p.Closed && wait.IsOverdue() {
		reply.Status, reply.ErrorKind = call.StatusFailed, metrics.KindUnanswered
		reply.Error = fmt.Sprintf(
			"no answer for %s when its client had to leave; if the target may take that long, raise grace",
			wait.Silence.Round(100*time.Millisecond))
	}
}

// MayBeAnswered reports whether an attempt is still wanted, and waiting longer can tell a slow answer from none.
func (p *Progress) MayBeAnswered(s Setting, now time.Duration) bool {
	return !p.Cancelled && !p.Closed && p.wait(s, now-max(p.SentAt, p.LastMessage), new(call.Reply)).MayBeAnswered()
}

// wait describes an attempt that has received nothing for a time. reply is that to its cancellation, or empty.
func (p *Progress) wait(s Setting, silence time.Duration, reply *call.Reply) Wait {
	a := s.Action
	began, known := AnswerBegan(a.Timings, reply)
	return Wait{
		Silence: silence, Grace: max(s.Grace, s.FullGrace), Slowest: s.Slowest,
		Handover: p.Cutoff.Handover, Stream: a.OnMessage != nil, HeldOpen: a.HeldOpen,
		HasUntil: a.OnMessage != nil && a.OnMessage.Until != nil, Messages: p.Messages, LongestPause: p.longestPause,
		NeverOpened: p.Messages == 0 && known && !began,
	}
}

// Abandon makes up the final reply of an attempt that will get none. With timedOut, one that was not cancelled fails
// as a timeout.
func (p *Progress) Abandon(id uint64, now time.Duration, timedOut bool) call.Reply {
	p.Closed, p.Failure = false, Failure{} // a stream without a final reply did not close cleanly
	reply := call.Reply{ID: id, Status: call.StatusCancelled, ServiceTime: now - p.SentAt}
	if !timedOut {
		p.Cutoff = Cutoff{}
	} else if !p.Cancelled {
		reply.Status, reply.ErrorKind = call.StatusFailed, "timeout"
		reply.Error = "the provider gave no reply within the action's timeout"
	}
	return reply
}

// RecordTimes records the times of an attempt that has ended. lag is the part of its latency that is simload's own.
func (p *Progress) RecordTimes(s *metrics.Series, now time.Duration, reply *call.Reply) (latency, lag time.Duration) {
	took := max(now-p.Due, reply.ServiceTime)
	latency = took + p.QueueTime
	if p.Pace > 0 {
		s.Latency.RecordPaced(latency, p.Pace)
	} else {
		s.Latency.Record(latency)
	}
	s.Service.Record(reply.ServiceTime)
	lag = max(took-reply.ServiceTime-reply.Queued, 0)
	s.Lag.Record(lag)
	s.Waits.Connection += reply.Queued.Seconds()
	return latency, lag
}
