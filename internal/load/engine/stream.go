package engine

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/plugin/call"
)

// stream is what the engine keeps of a call's messages.
type stream struct {
	messages int64
	// lastMessage is when the latest came, and longestPause the longest wait for one.
	lastMessage, longestPause time.Duration
	// closed is set once the engine has ended the stream, with the fault if that
	// was not in good order.
	closed  bool
	failure attemptFailure
}

// handleMessage applies on_message to one message of a call that is out.
func (e *Engine) handleMessage(c *pendingCall, reply *call.Reply) {
	v := c.invocation
	on := v.action.OnMessage
	if on == nil || v.done || c.closed {
		return
	}
	before, env, t := e.copyState(v), e.invocationEnv(v), v.task
	env.Result, env.Draw = withMessageFields(reply, c.messages), env.Draw+uint64(c.messages+1)<<44
	c.messages++
	c.longestPause = max(c.longestPause, e.now-max(c.lastMessage, c.sent))
	c.lastMessage = e.now

	wanted, err := evalCondition(on.When, env)
	if wanted && err == nil {
		// A message is news as it comes, however long ago its stream was opened.
		err = e.applyEffects(v, &on.Effects, env, t.client.background.nextStamp())
	}
	done := false
	if err == nil && on.Until != nil {
		done, err = on.Until.Bool(env)
	}
	if err != nil {
		c.failure = exprFailure(err)
	}
	if done || err != nil {
		e.closeStream(c)
	}
	e.observeReply(v, Received, reply, c.failure, before)
	if wanted && err == nil && len(on.Set) > 0 {
		e.stateChanged(t)
	}
}

// withMessageFields adds index and elapsed_ms to a message.
func withMessageFields(reply *call.Reply, index int64) value.Value {
	text := append(strconv.AppendInt([]byte(`{"index":`), index, 10), `,"elapsed_ms":`...)
	text = strconv.AppendFloat(text, float64(reply.Service/time.Microsecond)/1000, 'f', -1, 64)
	if fields, ok := strings.CutPrefix(strings.TrimSpace(reply.Result), "{"); ok && strings.TrimSpace(fields) != "}" {
		return value.Parse(string(append(append(text, ','), fields...)))
	}
	return value.Parse(string(append(text, '}')))
}

// closeStream ends a stream that has done its job. Its last reply concludes it.
func (e *Engine) closeStream(c *pendingCall) {
	if !c.closed {
		c.closed = true
		e.cancelCall(c)
	}
}

// closeHeld ends the stream that a poll holds open, if it does.
func (e *Engine) closeHeld(t *task) {
	for v := t.invocations; v != nil; v = v.next {
		if !v.action.HeldOpen {
			continue
		}
		for _, id := range v.calls {
			e.closeStream(e.calls.find(id))
		}
		if v.backingOff {
			e.timers.set(&v.timer, e.now)
		}
		v.retries = math.MaxInt32 - 1 // and it is not opened again
	}
}

// finishStream reads a stream's last reply in the light of how the stream went: it
// may turn a cancellation into a success, or a success into a fault.
func (c *pendingCall) finishStream(reply *call.Reply) attemptFailure {
	on := c.invocation.action.OnMessage
	switch {
	case c.closed && (reply.Status == call.StatusCancelled || reply.Status == call.StatusOK || c.messages > 0):
		reply.Status = call.StatusOK
		return c.failure
	case on != nil && on.Until != nil && reply.Status == call.StatusOK:
		return attemptFailure{kind: "stream_ended", message: "the stream ended before until held"}
	}
	return attemptFailure{}
}
