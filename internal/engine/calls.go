package engine

import (
	"time"

	"github.com/simload/simload/internal/model"
)

const (
	// maxOutstanding is the most calls that one agent has out.
	maxOutstanding = 100_000

	// A call's id is its slot in the table under a count of that slot's uses, so
	// that a repeated or stray reply finds nothing. It stays below 2^53.
	slotBits = 17
	slotMask = 1<<slotBits - 1

	// patience is how long past its timeout or its cancellation a provider has
	// to answer a call, before the call is given up as interrupted.
	patience = 5 * time.Second
)

// call is an attempt that is out.
type call struct {
	id uint64
	// action is nil while the slot is free.
	action *boundAction
	run    *run
	// invocation is nil once nothing waits for the reply, which is still counted.
	invocation        *invocation
	due, sent, giveUp time.Duration
}

type calls struct {
	slots []call
	free  []int32
}

func (c *calls) len() int { return len(c.slots) - len(c.free) }

func (c *calls) add() *call {
	if len(c.free) == 0 {
		c.free = append(c.free, int32(len(c.slots)))
		c.slots = append(c.slots, call{id: uint64(len(c.slots))})
	}
	last := len(c.free) - 1
	slot := &c.slots[c.free[last]]
	c.free = c.free[:last]
	slot.id += 1 << slotBits
	return slot
}

func (c *calls) find(id uint64) *call {
	if i := id & slotMask; i < uint64(len(c.slots)) && c.slots[i].id == id && c.slots[i].action != nil {
		return &c.slots[i]
	}
	return nil
}

func (c *calls) remove(slot *call) {
	*slot = call{id: slot.id}
	c.free = append(c.free, int32(slot.id&slotMask))
}

// send makes the call for an invocation, or queues it until there is room.
func (e *Engine) send(v *invocation) {
	v.task.busy = true
	if e.calls.len() >= maxOutstanding || len(e.backlog) > 0 {
		v.queued, e.backlog = true, append(e.backlog, v)
		return
	}
	e.dispatch(v)
}

func (e *Engine) sendBacklog() {
	for len(e.backlog) > 0 {
		v := e.backlog[0]
		if v.task != nil && v.deadline > e.now && e.calls.len() >= maxOutstanding {
			return
		}
		e.backlog[0], e.backlog, v.queued = nil, e.backlog[1:], false
		if v.task != nil {
			e.dispatch(v)
		}
	}
}

func (e *Engine) dispatch(v *invocation) {
	a, c := v.action, v.task.client
	if v.deadline <= e.now {
		e.expire(v)
		return
	}
	args, err := a.Args.AppendVarying(e.args, e.resume(v))
	if err != nil {
		e.failUnsent(v, err)
		return
	}
	slot, run := e.calls.add(), c.population.run
	*slot = call{id: slot.id, action: a, run: run, invocation: v, due: v.due, sent: e.now, giveUp: later(v.deadline, patience)}
	run.out++
	v.call = slot.id
	if v.task.ticker != nil {
		v.stamp = c.polling.stamp()
	}
	b := e.batch(a.Binding.Provider)
	b.Calls = append(b.Calls, model.Call{
		ID: slot.id, Template: a.Binding.Template, Client: c.number, Args: args[len(e.args):], Timeout: v.deadline - e.now,
	})
	e.args = args
}

// expire fails an invocation whose whole timeout went by in the backlog.
func (e *Engine) expire(v *invocation) {
	f := fault{"generator_backlog", "simload had 100,000 actions out and no room for more; lower the load or the timeout"}
	s := v.action.series
	s.Failed++
	s.Error(f.kind, f.message)
	s.Latency.Record(e.now - v.due)
	s.Lag.Record(e.now - v.due)
	v.task.due = e.now
	e.conclude(v, f)
}

func (e *Engine) cancel(id uint64) {
	slot := e.calls.find(id)
	slot.invocation, slot.giveUp = nil, min(slot.giveUp, e.now+patience)
	b := e.batch(slot.action.Binding.Provider)
	b.Cancel = append(b.Cancel, id)
}

// receive counts a call, once, and passes its reply to whatever waits for it.
func (e *Engine) receive(reply *model.Reply) {
	slot := e.calls.find(reply.ID)
	if slot == nil {
		return
	}
	c := *slot
	e.calls.remove(slot)
	c.run.out--

	v, f := c.invocation, fault{}
	switch {
	case reply.Status == model.StatusNotSent || reply.Status == model.StatusCancelled:
		f.kind = "interrupted"
	case v != nil:
		f = e.judge(v, reply)
	case reply.Status == model.StatusFailed:
		f = fault{reply.ErrorKind, reply.Error}.orElse("error")
	default:
		// Nothing is left to hold the answer against expect.
		reply.Status = model.StatusCancelled
	}
	if reply.Status != model.StatusNotSent {
		e.count(&c, reply, f)
	}
	if v != nil {
		v.call, v.task.due = 0, e.now
		v.task.unreachable = reply.Status == model.StatusFailed && cannotConnect(f.kind)
		e.conclude(v, f)
	}
}

// cannotConnect tells the failures that come back at once and cost the target
// nothing. A closed client would otherwise repeat them as fast as it can.
func cannotConnect(kind string) bool {
	return kind == "connection_refused" || kind == "dns" || kind == "unreachable"
}

func (e *Engine) count(c *call, reply *model.Reply, f fault) {
	s := c.action.series
	switch {
	case reply.Status == model.StatusCancelled:
		s.Interrupted++
	case f.kind == "":
		s.OK++
	default:
		s.Failed++
		s.Error(f.kind, f.message)
		if reply.Status == model.StatusFailed {
			s.Unanswered++
		}
	}
	latency := max(e.now-c.due, reply.Service)
	s.Latency.Record(latency)
	s.Service.Record(reply.Service)
	s.Lag.Record(max(latency-reply.Service-reply.Queued, 0))
	for i, took := range reply.Timings {
		if took > 0 && i < len(c.action.Timings) {
			s.Timing(c.action.Timings[i]).Record(took)
		}
	}
}

// Lose counts as interrupted the calls that a provider which is gone will never
// answer. They are not sent again.
func (e *Engine) Lose(now time.Duration, provider int) {
	e.begin(now)
	e.abandon(func(c *call) bool { return c.action.Binding.Provider == provider })
	e.batch(provider).Reset()
}

func (e *Engine) abandonOverdue() {
	if e.now-e.swept >= time.Second {
		// After a freeze, replies may be on their way: give them until the next sweep.
		before := e.swept
		e.swept = e.now
		e.abandon(func(c *call) bool { return c.giveUp <= before })
	}
}

func (e *Engine) abandon(lost func(*call) bool) {
	var replies []model.Reply
	for i := range e.calls.slots {
		if c := &e.calls.slots[i]; c.action != nil && lost(c) {
			replies = append(replies, model.Reply{ID: c.id, Status: model.StatusCancelled, Service: e.now - c.sent})
		}
	}
	for i := range replies {
		e.receive(&replies[i])
	}
}
