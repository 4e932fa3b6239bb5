package sharedqueue

import (
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/state"
)

const runID = "run"

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster is some agents' parts of one queue, and the batches between them. Its values are the numbers from 1.
type cluster struct {
	failer
	now    time.Time
	status state.QueueStatus
	agents []*agent
	// network holds the batches that were sent and not answered.
	network []Batch
	// put counts the values, and batches the attempts to send one. taken is in the order of the takes.
	put, batches int
	taken        []int
	dropped      int64
}

type agent struct {
	*Queue
	// skew is how far its clock is ahead. clients is how many wait.
	skew    time.Duration
	clients int
	left    bool
	ages    []time.Duration
}

func newCluster(t failer, capacity int, names ...string) *cluster {
	c := &cluster{failer: t, now: time.Unix(1e9, 0)}
	c.status = state.QueueStatus{ID: 1, Version: 1, Capacity: capacity, Owner: names[0], Term: 1}
	for i, name := range names {
		c.agents = append(c.agents, &agent{Queue: New(name, c.status), skew: time.Duration(i) * time.Hour})
	}
	return c
}

func (c *cluster) agent(name string) *agent {
	return c.agents[slices.IndexFunc(c.agents, func(a *agent) bool { return a.self == name })]
}

func (c *cluster) clock(a *agent) time.Time { return c.now.Add(a.skew) }

func (c *cluster) putAt(a *agent, count int) {
	for range count {
		c.put++
		a.Put(Value{Data: queue.AppendValue(nil, value.Int(int64(c.put))), PutAt: c.clock(a), Run: runID})
	}
}

func (a *agent) wait(clients int) {
	a.clients = clients
	a.SetWaiting(clients)
}

// step flushes an agent, and gives its clients their values.
func (c *cluster) step(a *agent) {
	if a.left {
		return
	}
	batches, _ := a.Flush(c.clock(a))
	c.network, c.batches = append(c.network, batches...), c.batches+len(batches)
	c.dropped += a.TakeDrops(runID)
	for _, v := range a.TakeGiven() {
		if a.clients == 0 {
			a.Return(v)
			continue
		}
		number, _ := strconv.Atoi(string(v.Data[1:]))
		if slices.Contains(c.taken, number) {
			c.Fatalf("%d is taken twice", number)
		}
		a.clients--
		a.ages, c.taken = append(a.ages, c.clock(a).Sub(v.PutAt)), append(c.taken, number)
	}
	a.SetWaiting(a.clients)
}

// arrive hands a batch to its receiver, by way of its encoding.
func (c *cluster) arrive(b Batch) (Answer, bool) {
	decoded, err := Decode(b.Encode())
	if err != nil {
		c.Fatalf("%v: %+v", err, b)
	}
	to := c.agent(b.To)
	if to.left {
		return Answer{}, false
	}
	answer, err := to.Receive(c.clock(to), decoded)
	return answer, err == nil
}

// deliver ends the attempt at one batch of the network. The batch, or its answer, may be lost.
func (c *cluster) deliver(i int, arrives, isAnswered bool) {
	b := c.network[i]
	c.network = slices.Delete(c.network, i, i+1)
	var answer Answer
	if arrives {
		answer, arrives = c.arrive(b)
	}
	if from := c.agent(b.From); arrives && isAnswered {
		from.Answered(c.clock(from), b, answer)
	} else {
		from.Failed(c.clock(from), b)
	}
}

// settle lets a network without faults run for some seconds.
func (c *cluster) settle() {
	for range 40 {
		c.now = c.now.Add(failurePause)
		for _, a := range c.agents {
			c.step(a)
		}
		for len(c.network) > 0 {
			c.deliver(0, true, true)
		}
	}
}

// nameOwner does what the coordinator does. No agent knows of it yet.
func (c *cluster) nameOwner(name string) {
	s := &c.status
	s.Former = slices.DeleteFunc(slices.Concat(s.Former, []string{s.Owner}), func(id string) bool {
		return id == name || c.agent(id).left
	})
	s.Owner, s.Term, s.Version = name, s.Term+1, s.Version+1
}

// remove makes an agent gone, whatever it has.
func (c *cluster) remove(a *agent) {
	s := &c.status
	a.left = true
	c.dropped += a.TakeDrops(runID)
	s.Former = slices.DeleteFunc(slices.Clone(s.Former), func(id string) bool { return id == a.self })
	s.Gone, s.Version = slices.Concat(s.Gone, []string{a.self}), s.Version+1
}

func (c *cluster) tellAll() {
	for _, a := range c.agents {
		a.SetStatus(c.status)
	}
}

func (c *cluster) held() (values int64) {
	for _, a := range c.agents {
		if !a.left {
			values += a.Holdings().Held
		}
	}
	return values
}

func (c *cluster) wantTaken(from, to int) {
	c.Helper()
	var want []int
	for n := from; n <= to; n++ {
		want = append(want, n)
	}
	if !slices.Equal(c.taken, want) {
		c.Fatalf("took %v, want %d to %d", c.taken, from, to)
	}
}
