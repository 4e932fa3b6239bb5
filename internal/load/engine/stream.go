package engine

import (
	"math"

	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/choice"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
)

// handleMessage applies on_message to one message of a call.
func (w *Worker) handleMessage(c *pendingCall, reply *call.Reply) {
	v := c.invocation
	onMessage := v.action.OnMessage
	if onMessage == nil || v.done || c.Closed {
		return
	}
	before, env, t := w.copyState(v), w.invocationEnv(v), v.task
	env.Result = attempt.WithMessageFields(reply, c.Messages)
	env.Draw += uint64(c.Messages+1) << messageDrawShift // each message gets its own random numbers
	c.NoteMessage(w.now)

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
		c.Failure = attempt.ExprFailure(err)
	}
	if done || err != nil {
		w.closeStream(c)
	}
	w.observeReply(v, trace.Received, reply, c.Failure, before)
	if wanted && err == nil && len(onMessage.Set) > 0 {
		w.notifyStateChange(t)
	}
}

// closeStream ends a stream that is no longer needed. Its final reply finishes the invocation.
func (w *Worker) closeStream(c *pendingCall) {
	if !c.Closed {
		c.Closed = true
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
