package engine

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/load/trace"
)

// This file gives actions the values that they take from queues, and puts theirs.

// maxHold is how long an action keeps its values while it waits for a pool item, or the reverse. It is time enough to
// get the other from another agent, if there is one to be had.
const maxHold = 250 * time.Millisecond

// CollectQueues returns what the cluster must learn of the queues of an engine with RemoteQueues.
func (e *Engine) CollectQueues(now time.Duration) []queue.Traffic {
	e.advanceClock(now)
	return e.queues.Collect()
}

// DeliverQueue gives a queue's waiting takers their items. The next CollectQueues returns those that nobody wants.
func (e *Engine) DeliverQueue(now time.Duration, name string, items []queue.Item) {
	e.advanceClock(now)
	e.first.queues.Deliver(name, items, e.now)
}

// Queues returns the engine's queues.
func (e *Engine) Queues() *queue.Set { return e.queues }

// useQueues makes a run a user of its revision's queues, which then exist until it ends. It is one once it is prepared,
// since one that puts may be over before one that takes has started.
func (e *Engine) useQueues(r *run, rev Revision) {
	for _, use := range rev.Simulation.Queues {
		e.queues.Use(r.id, use.Queue)
	}
}

// releaseUnstarted keeps prepared runs from inheriting the values of a run that they replace, which may have sent to
// another target. They use their queues again from their start.
func (e *Engine) releaseUnstarted() {
	for _, r := range e.runs {
		if !r.begun && r.pass == nil {
			e.queues.Release(r.id)
		}
	}
}

// takeValues gives an invocation its action's values, and reports whether it has them. If not, it waits.
func (w *Worker) takeValues(v *invocation) bool {
	if v.taker == nil {
		v.taker = v.action.queues.NewTaker(v)
	}
	taken := v.taker.Take(w.now)
	switch {
	case taken:
		return true
	case !v.mayAwaitValues() && !w.options.RemoteQueues:
		w.timers.Set(&v.workerTimer, w.now)
	case !v.mayAwaitValues() || len(v.items) > 0:
		w.timers.Set(&v.workerTimer, w.now+maxHold)
	}
	if w.observes(v.client) {
		w.observe(v.task, trace.Event{Kind: trace.AwaitingValue, Name: trace.NameQueues(v.taker.AppendLacking(nil))})
	}
	return false
}

// mayAwaitValues is false if a wait would hold up a client that is leaving, or if an update has removed the take.
func (v *invocation) mayAwaitValues() bool {
	c, k := v.client, v.task.ticker
	if k != nil && k.stopped || k == nil && (c.departure != nil || c.phase == stopping) {
		return false
	}
	latest := c.population.script
	return v.action.script.Population == latest.Population || latest.TakesFromAll(v.action.TakeValues)
}

// Served continues an invocation whose wait for values has ended.
func (v *invocation) Served(at time.Duration) {
	w, waited := v.action.script.worker, at > v.taker.Since
	w.stepWork++
	w.timers.Stop(&v.workerTimer)
	v.excuseWait(at)
	v.due, v.queueTime = at, 0
	v.task.hasSentOrWaited = v.task.hasSentOrWaited || waited
	if !waited && v.action.Action.Provider == nil { // or two clients could pass a value to and fro in no time for ever
		w.timers.Set(&v.workerTimer, w.now+emptySessionPause)
		return
	}
	w.startInvocation(v, nil)
}

// excuseWait keeps a wait for values, up to a time, out of a behavior's active time and a client's missed sessions.
func (v *invocation) excuseWait(until time.Duration) {
	t, c := v.task, v.client
	waited := until - max(v.taker.Since, t.due) // t.due keeps concurrent waits from counting twice
	if waited <= 0 {
		return
	}
	t.idleTime += waited
	t.resumeAt(until)
	if t.ticker == nil && t.script.Pace > 0 {
		c.valueWait += waited
	}
}

// recheckTakes soon ends those of a client's waits for values that may not go on.
func (w *Worker) recheckTakes(c *client) {
	recheck := func(t *task) {
		for v := t.invocations; v != nil; v = v.next {
			if v.taker.IsWaiting() && !v.mayAwaitValues() {
				v.excuseWait(w.now)
				w.timers.Set(&v.workerTimer, w.now)
			}
		}
	}
	recheck(&c.main)
	for _, t := range c.polls() {
		recheck(t)
	}
}

// wakeTaker handles the timer of an invocation that has yet to use its values. It reports false if the timer is that
// of a wait for a pool item.
func (w *Worker) wakeTaker(v *invocation) bool {
	switch {
	case v.awaitingItem && v.taker.HasValues():
		v.taker.GiveBack(w.now)
		w.timers.Set(&v.workerTimer, traffic.Later(v.deadline, v.action.TakeTimeout()))
	case v.awaitingItem:
		return false
	case v.taker.HasValues():
		v.task.resumeAt(w.now)
		w.startInvocation(v, nil)
	case v.mayAwaitValues():
		w.giveBackTakenItems(v)
	default:
		v.excuseWait(w.now)
		v.task.lackedValues = true
		w.skip(v.task, v.action)
		w.finishInvocation(v, attempt.Failure{})
	}
	return true
}

// endWithoutValues interrupts a task that has stopped waiting for values. Its client leaves, unless it is a poll.
func (w *Worker) endWithoutValues(t *task) {
	c := t.client
	if t.ticker != nil {
		w.abortTask(t)
		w.endPoll(t)
		return
	}
	w.interruptSession(c)
	c.needsReplacement = true
	if c.phase == starting {
		w.removeClient(c)
		return
	}
	c.advancePace()
	w.stopClient(c)
}

// useValues counts an invocation's values as taken. From now on they never go back to their queues.
func (w *Worker) useValues(v *invocation) {
	v.taker.Use(w.now)
	v.taker = nil
	for i := 0; i < len(v.action.TakeValues) && w.observes(v.client); i++ {
		w.observeValue(v, queuedValue{v.action.TakeValues[i], v.let[len(v.action.Take)+i], trace.TookValue, ""})
	}
}

// putValues puts the evaluated entries of a `put`, which is the action's own or that of its on_message.
func (w *Worker) putValues(v *invocation, effects *program.Effects, values []value.Value) {
	first := 0
	if effects != &v.action.Effects {
		first = len(v.action.Put)
	}
	for i, x := range values {
		if x.IsNull() {
			continue
		}
		accepted, problem := v.action.queues.Put(first+i, x, w.now), ""
		if !accepted {
			problem = "dropped, as the queue is full"
		}
		if w.observes(v.client) {
			w.observedPuts = append(w.observedPuts, queuedValue{effects.Put[i].Queue, x, trace.PutValue, problem})
		}
	}
}

func (t *task) awaitsValues() bool {
	v := t.invocations
	for v != nil && !v.taker.IsWaiting() {
		v = v.next
	}
	return v != nil
}
