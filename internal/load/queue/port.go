package queue

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/mailbox"
	"github.com/simload/simload/internal/metrics"
)

// Port is one worker's way to a Set, and is used only by that worker. A put or a take holds the Set's lock for a
// moment. Only a taker that had to wait gets a message.
type Port struct {
	set    *Set
	worker int
	// requestStep asks for a step of another worker. Worker 0 is the one that looks at Set.HasTraffic.
	requestStep func(worker int)
	// inbox has the takers whose waits other ports, or this one, have ended.
	inbox  mailbox.Mailbox[*Taker]
	served []*Taker
	free   []*Taker
}

// NewPort returns the Port of a worker.
func (s *Set) NewPort(worker int, requestStep func(worker int)) *Port {
	return &Port{set: s, worker: worker, requestStep: requestStep}
}

// wake follows each change to the Set. It tells the ports of the takers that have been served, and in a remote Set
// the worker that passes on the traffic.
func (p *Port) wake(served []*Taker, now time.Duration) {
	if p.set.remote && p.worker != 0 {
		p.requestStep(0)
	}
	for _, t := range served {
		to := t.access.port
		t.servedAt = now
		to.inbox.Post(t)
		if to != p {
			p.requestStep(to.worker)
		}
	}
	clear(served)
	p.served = served[:0]
}

// MustResume reports whether Resume has work to do.
func (p *Port) MustResume() bool { return p.inbox.Len() > 0 }

// Resume calls the owner of each of this worker's takers that has been served.
func (p *Port) Resume(now time.Duration) {
	p.inbox.Read(func(t *Taker) {
		if t.waiting {
			at := max(min(t.servedAt, now), t.Since)
			t.endWait(at)
			t.owner.Served(at)
		}
	})
}

// Deliver gives a remote Set's takers the items that the cluster has sent, oldest item to longest waiter.
func (p *Port) Deliver(name string, items []Item, now time.Duration) {
	p.wake(p.set.deliver(name, items, p.served), now)
}

// Access is what one action of a run does with queues, on one worker.
type Access struct {
	port *Port
	run  string
	// puts are indexed like Action.AllPuts, takes like Action.TakeValues, and waits like the demand's parts.
	puts, takes, waits []counted
	demand             *demand
}

// counted is a queue with a run's counters for it.
type counted struct {
	queue   *queue
	metrics *metrics.Queue
	user    *user
	// taker is nil for a put.
	taker *metrics.Taker
}

// Bind returns the Access of an action, or nil if it uses no queue. The run must be a user of the action's queues.
func (p *Port) Bind(run, population string, action *program.Action, m *metrics.Set) *Access {
	puts := action.AllPuts()
	if len(puts)+len(action.TakeValues) == 0 {
		return nil
	}
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	count := func(name string) counted {
		q := p.set.queues[name]
		return counted{queue: q, metrics: m.Queue(name), user: q.users[run]}
	}
	countTaker := func(name string) counted {
		c := count(name)
		c.taker = m.Taker(name, metrics.TakerKey{Population: population, Action: action.Name})
		return c
	}
	a := &Access{port: p, run: run}
	for _, put := range puts {
		a.puts = append(a.puts, count(put.Queue.Name))
	}
	var queues []*queue
	for _, spec := range action.TakeValues {
		a.takes, queues = append(a.takes, countTaker(spec.Name)), append(queues, p.set.queues[spec.Name])
	}
	if len(queues) > 0 {
		a.demand = demandFor(queues)
		for _, part := range a.demand.parts {
			a.waits = append(a.waits, countTaker(part.queue.name))
		}
	}
	return a
}

// Put adds a copy of a value for one of Action.AllPuts, and counts it. It reports false if the queue was full.
func (a *Access) Put(index int, x value.Value, now time.Duration) (accepted bool) {
	to, p := &a.puts[index], a.port
	served, accepted := p.set.put(to.queue, Item{Value: x.Clone(), PutAt: now, Run: a.run}, p.served)
	p.wake(served, now)
	to.metrics.Put++
	if !accepted {
		to.metrics.Dropped++
	}
	return accepted
}
