package engine

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/plugin/call"
)

const (
	// maxInFlight is the most calls that one agent has in flight.
	maxInFlight = 100_000

	// A call's id has its slot in the table in the low bits, and a count of that slot's uses above them, so that a
	// repeated or stray reply matches nothing. It stays below 2^53.
	slotBits = 17
	slotMask = 1<<slotBits - 1

	// replyMargin is how long a provider has to reply after a call's timeout or cancellation.
	replyMargin = 5 * time.Second
)

// pendingCall is an attempt that is in flight.
type pendingCall struct {
	id uint64
	// invocation is nil while the slot is free.
	invocation             *invocation
	due, sentAt, abandonAt time.Duration
	// queueTime is how long the attempt waited for max_clients, max_per_second or a pool item before it was due.
	queueTime time.Duration
	// pace is the pace of the call's session, or 0.
	pace time.Duration
	// stamp is a logical time, which keeps a slow background tick from overwriting newer state.
	stamp uint64
	// cancelled is set once the provider has been asked to cancel the call.
	cancelled bool
	cutoff    cutoff
	stream
}

// callTable holds the calls in flight. It reuses its slots, so a call allocates nothing.
type callTable struct {
	slots []pendingCall
	free  []int32
}

func (c *callTable) len() int { return len(c.slots) - len(c.free) }

func (c *callTable) add() *pendingCall {
	if len(c.free) == 0 {
		c.free = append(c.free, int32(len(c.slots)))
		c.slots = append(c.slots, pendingCall{id: uint64(len(c.slots))})
	}
	last := len(c.free) - 1
	slot := &c.slots[c.free[last]]
	c.free = c.free[:last]
	slot.id += 1 << slotBits
	return slot
}

func (c *callTable) find(id uint64) *pendingCall {
	if i := id & slotMask; i < uint64(len(c.slots)) && c.slots[i].id == id && c.slots[i].invocation != nil {
		return &c.slots[i]
	}
	return nil
}

func (c *callTable) all(yield func(*pendingCall) bool) {
	for i := range c.slots {
		if c.slots[i].invocation != nil && !yield(&c.slots[i]) {
			return
		}
	}
}

func (c *callTable) remove(slot *pendingCall) {
	*slot = pendingCall{id: slot.id}
	c.free = append(c.free, int32(slot.id&slotMask))
}

func (e *Engine) cancelCall(c *pendingCall) {
	b := e.batch(c.invocation.action.Binding.Provider)
	b.Cancel = append(b.Cancel, c.id)
	c.cancelled, c.abandonAt = true, min(c.abandonAt, e.now+replyMargin)
}

// cancelSuperseded cancels a draining run's attempts that are still in flight after grace, although another attempt has
// finished their invocation. Their clients may be gone, so nothing else would cancel them.
func (e *Engine) cancelSuperseded(r *run) {
	if r.cancelSupersededAt == 0 {
		r.cancelSupersededAt = addClamped(e.now, r.grace)
	}
	if e.now < r.cancelSupersededAt || r.inFlight == 0 {
		return
	}
	r.cancelSupersededAt = e.now + time.Second // on_stop may leave more
	for c := range e.calls.all {
		if v := c.invocation; v.done && v.action.script.run == r && !c.cancelled {
			if !r.halted {
				c.cutoff = cutoff{at: e.now}
			}
			e.cancelCall(c)
		}
	}
}

// AbandonCalls counts the calls of a provider that has died as interrupted. They are not sent again.
func (e *Engine) AbandonCalls(now time.Duration, provider int) {
	e.advanceClock(now)
	e.abandon(func(c *pendingCall) bool { return c.invocation.action.Binding.Provider == provider }, false)
	e.batch(provider).Reset()
}

// DiscardCalls counts as unsent the calls given to a provider after it had stopped. Call it before AbandonCalls.
func (e *Engine) DiscardCalls(now, after time.Duration, provider int) {
	e.advanceClock(now)
	for c := range e.calls.all {
		if c.invocation.action.Binding.Provider == provider && c.sentAt > after && c.messages == 0 {
			c.cutoff = cutoff{}
			e.receive(&call.Reply{ID: c.id, Status: call.StatusNotSent})
		}
	}
}

func (e *Engine) abandonOverdue() {
	if e.now-e.overdueCheckedAt >= time.Second {
		// After a freeze, replies may be on their way: give them until the next check.
		before := e.overdueCheckedAt
		e.overdueCheckedAt = e.now
		e.abandon(func(c *pendingCall) bool { return c.abandonAt <= before }, true)
	}
}

// abandon makes up a final reply for each lost call. With timedOut, one that was not cancelled fails as a timeout.
func (e *Engine) abandon(isLost func(*pendingCall) bool, timedOut bool) {
	var replies []call.Reply
	for c := range e.calls.all {
		if !isLost(c) {
			continue
		}
		c.closed, c.failure = false, attemptFailure{} // a stream without a final reply did not close cleanly
		reply := call.Reply{ID: c.id, Status: call.StatusCancelled, ServiceTime: e.now - c.sentAt}
		if !timedOut {
			c.cutoff = cutoff{}
		} else if !c.cancelled {
			reply.Status, reply.ErrorKind = call.StatusFailed, "timeout"
			reply.Error = "the provider gave no reply within the action's timeout"
		}
		replies = append(replies, reply)
	}
	for i := range replies {
		e.receive(&replies[i])
	}
}

// stream is the state of a call that receives messages.
type stream struct {
	messages int64
	// lastMessage is when the latest message came. longestPause is the longest wait for one.
	lastMessage, longestPause time.Duration
	// closed is set once the engine has ended the stream. failure is set if an error made it do so.
	closed  bool
	failure attemptFailure
}

// handleMessage applies on_message to one message of a call.
func (e *Engine) handleMessage(c *pendingCall, reply *call.Reply) {
	v := c.invocation
	onMessage := v.action.OnMessage
	if onMessage == nil || v.done || c.closed {
		return
	}
	before, env, t := e.copyState(v), e.invocationEnv(v), v.task
	env.Result = withMessageFields(reply, c.messages)
	env.Draw += uint64(c.messages+1) << messageDrawShift // each message gets its own random numbers
	c.messages++
	c.longestPause = max(c.longestPause, e.now-max(c.lastMessage, c.sentAt))
	c.lastMessage = e.now

	wanted, err := evalCondition(onMessage.When, env)
	if wanted && err == nil {
		// A message is stamped on arrival, however long ago its stream was opened.
		err = e.applyEffects(v, &onMessage.Effects, env, t.client.background.nextStamp())
	}
	done := false
	if err == nil && onMessage.Until != nil {
		done, err = onMessage.Until.Bool(env)
	}
	if err != nil {
		c.failure = exprFailure(err)
	}
	if done || err != nil {
		e.closeStream(c)
	}
	e.observeReply(v, Received, reply, c.failure, before)
	if wanted && err == nil && len(onMessage.Set) > 0 {
		e.notifyStateChange(t)
	}
}

// withMessageFields adds index and elapsed_ms to a message.
func withMessageFields(reply *call.Reply, index int64) value.Value {
	text := append(strconv.AppendInt([]byte(`{"index":`), index, 10), `,"elapsed_ms":`...)
	text = strconv.AppendFloat(text, float64(reply.ServiceTime/time.Microsecond)/1000, 'f', -1, 64)
	if fields, ok := strings.CutPrefix(strings.TrimSpace(reply.Result), "{"); ok && strings.TrimSpace(fields) != "}" {
		return value.Parse(string(append(append(text, ','), fields...)))
	}
	return value.Parse(string(append(text, '}')))
}

// closeStream ends a stream that is no longer needed. Its final reply finishes the invocation.
func (e *Engine) closeStream(c *pendingCall) {
	if !c.closed {
		c.closed = true
		e.cancelCall(c)
	}
}

// closeHeldStreams ends the stream that a background tick holds open, if there is one.
func (e *Engine) closeHeldStreams(t *task) {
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

// finishStream corrects a stream's final reply: a cancellation that the engine asked for becomes a success, and an end
// before `until` was true becomes a failure.
func (c *pendingCall) finishStream(reply *call.Reply) attemptFailure {
	onMessage := c.invocation.action.OnMessage
	switch {
	case c.closed && (reply.Status == call.StatusCancelled || reply.Status == call.StatusOK || c.messages > 0):
		reply.Status = call.StatusOK
		return c.failure
	case onMessage != nil && onMessage.Until != nil && reply.Status == call.StatusOK:
		return attemptFailure{kind: "stream_ended", message: "the stream ended before its until condition was true"}
	}
	return attemptFailure{}
}
