package node

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/sharedqueue"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/queue"
)

// This file moves queued values between the node and its engine.

// stray is a value that was put into a queue that the agent has no status of yet.
type stray struct {
	queue string
	value sharedqueue.Value
}

// delivery is some values for the engine's clients.
type delivery struct {
	queue      string
	generation int64
	values     []sharedqueue.Value
}

// traffic is a queue.Traffic, in the form in which values go to other agents.
type traffic struct {
	queue string
	puts  []sharedqueue.Value
	// returned are by the generation that they were delivered from.
	returned map[int64][]sharedqueue.Value
	waiting  int
}

// exchangeWithEngine gives the engine the values for its clients, and collects what they have put. One exchange is in
// progress at a time, so that the count of waiting clients that it brings back allows for every value delivered.
func (qs *queues) exchangeWithEngine() {
	r := qs.inc.runner
	if r != nil && r.queueExchanging {
		return
	}
	var deliveries []delivery
	for _, name := range qs.names() {
		if part := qs.parts[name]; part.HasGiven() {
			deliveries = append(deliveries, delivery{name, part.id, part.TakeGiven()})
		}
	}
	if r == nil {
		qs.takeBack(deliveries)
	} else if len(deliveries) > 0 || r.hasQueueTraffic {
		qs.exchange(r, deliveries)
	}
}

func (qs *queues) takeBack(deliveries []delivery) {
	for _, d := range deliveries {
		qs.parts[d.queue].Return(d.values...)
		qs.scheduleRound(0)
	}
}

func (qs *queues) exchange(r *runner, deliveries []delivery) {
	r.queueExchanging, r.hasQueueTraffic = true, false
	awaited := slices.Clone(qs.endings)
	r.command(func(e *engine.Engine, now time.Duration, wall time.Time) Event {
		zero := wall.Add(-now)
		for _, d := range deliveries {
			e.DeliverQueue(now, d.queue, d.items(zero))
		}
		collected := collectTraffic(e, now, zero)
		return callback{qs.inc.scope, func() {
			r.queueExchanging = false
			qs.addTraffic(collected, r == qs.inc.runner)
			for _, end := range awaited {
				end.collected = true
			}
			qs.flush()
			if r.hasQueueTraffic || qs.hasGiven() {
				qs.scheduleRound(0)
			}
		}}
	})
}

func (qs *queues) hasGiven() bool {
	for _, part := range qs.parts {
		if part.HasGiven() {
			return true
		}
	}
	return false
}

// items returns the values on the clock of an engine that began at zero.
func (d delivery) items(zero time.Time) []queue.Item {
	items := make([]queue.Item, len(d.values))
	for i, v := range d.values {
		parsed, _ := queue.ParseValue(v.Data) // the decoder of batches has checked it
		items[i] = queue.Item{Value: parsed, PutAt: v.PutAt.Sub(zero), Generation: d.generation, Order: v.Order}
	}
	return items
}

func collectTraffic(e *engine.Engine, now time.Duration, zero time.Time) (all []traffic) {
	convert := func(it queue.Item) sharedqueue.Value {
		data := queue.AppendValue(nil, it.Value)
		return sharedqueue.Value{Data: data, PutAt: zero.Add(it.PutAt), Run: it.Run, Order: it.Order}
	}
	for _, t := range e.CollectQueues(now) {
		converted := traffic{queue: t.Name, returned: map[int64][]sharedqueue.Value{}, waiting: t.Waiting}
		converted.puts = make([]sharedqueue.Value, len(t.Puts))
		for i, it := range t.Puts {
			converted.puts[i] = convert(it)
		}
		for _, it := range t.Returned {
			converted.returned[it.Generation] = append(converted.returned[it.Generation], convert(it))
		}
		all = append(all, converted)
	}
	return all
}

// addTraffic takes in what an engine has collected. isRunning is unset for an engine that is halting.
func (qs *queues) addTraffic(all []traffic, isRunning bool) {
	for _, t := range all {
		if isRunning {
			qs.waiting[t.queue] = t.waiting
		}
		for _, v := range t.puts {
			qs.place(stray{t.queue, v})
		}
		part := qs.parts[t.queue]
		if part == nil {
			continue
		}
		part.Return(t.returned[part.id]...) // those of an earlier generation are discarded
		part.SetWaiting(qs.waiting[t.queue])
	}
}

// place puts a value into the generation of the queue that its run uses. It is discarded if that generation is over.
func (qs *queues) place(s stray) {
	run, part := qs.inc.records.Runs[s.value.Run], qs.parts[s.queue]
	status, listed := run.Queues[s.queue]
	switch {
	case listed && part != nil && part.id == status.ID:
		part.Put(s.value)
	case !listed && !run.Phase.Ended():
		qs.strays = append(qs.strays, s)
	}
}

func (qs *queues) placeStrays() {
	strays := qs.strays
	qs.strays = nil
	for _, s := range strays {
		qs.place(s)
	}
}

// noteTraffic is called when an engine has something to collect.
func (qs *queues) noteTraffic(r *runner) {
	r.hasQueueTraffic = true
	qs.scheduleRound(0)
}

// noteHalt is called when the engine is told to halt. No sample waits any longer.
func (qs *queues) noteHalt() {
	clear(qs.waiting)
	for _, part := range qs.parts {
		part.SetWaiting(0)
	}
	qs.publishAllEndings()
}
