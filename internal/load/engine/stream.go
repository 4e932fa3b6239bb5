package engine

import (
	"math"
	"time"

	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
)

// stream is the state of a call that receives messages.
type stream struct {
	messages int64
	// lastMessage is when the latest message came. longestPause is the longest wait for one.
	lastMessage, longestPause time.Duration
	// closed is set once the engine has ended the stream. failure is set if an error made it do so.
	closed  bool
	failure attempt.Failure
}

// handleMessage applies on_message to one message of a call.
func (w *Worker) handleMessage(c *pendingCall, reply *call.Reply) {
	v := c.invocation
	onMessage := v.action.OnMessage
	if onMessage == nil || v.done || c.closed {
		return
	}
	before, env, t := w.copyState(v), w.invocationEnv(v), v.task
	env.Result = attempt.WithMessageFields(reply, c.messages)
	env.Draw += uint64(c.messages+1) << messageDrawShift // each message gets its own random numbers
	c.messages++
	c.longestPause = max(c.longestPause, w.now-max(c.lastMessage, c.sentAt))
	c.lastMessage = w.now

	wanted, err := choice.Holds(onMessage.When, env)
	if wanted && err == nil {
		// A message is stamped on arrival, however long ago its stream was opened.
		err = w.applyEffects(v, &onMessage.Effects, env, t.client.writes.Next())
	}
	done := false
	if err == nil && onMessage.Until != nil {
		done, err = onMessage.Until.Bool(env)
	}
	if err != nil {
		c.failure = attempt.ExprFailure(err)
	}
	if done || err != nil {
		w.closeStream(c)
	}
	w.observeReply(v, trace.Received, reply, c.failure, before)
	if wanted && err == nil && len(onMessage.Set) > 0 {
		w.notifyStateChange(t)
	}
}

// closeStream ends a stream that is no longer needed. Its final reply finishes the invocation.
func (w *Worker) closeStream(c *pendingCall) {
	if !c.closed {
		c.closed = true
		w.cancelCall(c)
	}
}

// closeHeldStreams ends the stream that a background tick holds open, if there is one.
func (w *Worker) closeHeldStreams(t *task) {
	for v := t.invocations; v != nil; v = v.next {
		if !v.action.HeldOpen {
			continue
		}
		for _, id := range v.calls {
			w.closeStream(w.calls.Find(id))
		}
		if v.backingOff {
			w.timers.Set(&v.workerTimer, w.now)
		}
		v.retries = math.MaxInt32 - 1 // and it is not opened again
	}
}

// finishStream corrects a stream's final reply: a cancellation that the engine asked for becomes a success, and an end
// before `until` was true becomes a failure.
func (c *pendingCall) finishStream(reply *call.Reply) attempt.Failure {
	onMessage := c.invocation.action.OnMessage
	switch {
	case c.closed && (reply.Status == call.StatusCancelled || reply.Status == call.StatusOK || c.messages > 0):
		reply.Status = call.StatusOK
		return c.failure
	case onMessage != nil && onMessage.Until != nil && reply.Status == call.StatusOK:
		return attempt.Failure{Kind: "stream_ended", Message: "the stream ended before its until condition was true"}
	}
	return attempt.Failure{}
}
