package sharedqueue

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestALoneAgentAndAnIdleQueueSendNothing(t *testing.T) {
	c := newCluster(t, 10, "a", "b")
	c.putAt(c.agent("a"), 5)
	c.agent("a").wait(5)
	c.settle()
	c.wantTaken(1, 5)
	if c.batches > 0 {
		t.Errorf("the owner's own values took %d batches", c.batches)
	}
	c.agent("b").wait(3)
	c.settle()
	if c.batches != 1 {
		t.Errorf("waiting for 4 s took %d batches", c.batches)
	}
}

func TestValuesGoOnlyToClientsThatWaitAndKeepTheirAges(t *testing.T) {
	c := newCluster(t, 100, "a", "b", "c")
	began := c.now
	c.putAt(c.agent("b"), 10)
	c.settle()
	c.agent("c").wait(4)
	waited := c.now.Sub(began)
	c.settle()
	c.wantTaken(1, 4)
	if depth, _ := c.agent("a").Depth(); depth != 6 || c.held() != 6 {
		t.Errorf("the owner has %d of %d values, want all of 6", depth, c.held())
	}
	if age := c.agent("c").ages[0]; age < waited || age > waited+time.Second {
		t.Errorf("a value that waited for %s is %s old", waited, age)
	}
}

func TestAValueThatFindsNoClientGoesBackToItsPlace(t *testing.T) {
	c := newCluster(t, 3, "a", "b")
	a, b := c.agent("a"), c.agent("b")
	b.wait(2)
	c.settle()
	c.putAt(a, 6) // two go to b, three fill the queue, and one is dropped
	c.step(a)
	b.wait(0)
	c.settle()
	a.wait(9)
	c.settle()
	c.wantTaken(1, 5)
	if c.dropped != 1 {
		t.Errorf("%d were dropped", c.dropped)
	}
}

func TestScarceValuesAreSharedBetweenAgents(t *testing.T) {
	c := newCluster(t, 10, "a", "b", "c")
	for _, a := range c.agents {
		a.wait(100)
	}
	c.settle()
	for range 9 {
		c.putAt(c.agent("a"), 1)
		c.settle()
	}
	for _, a := range c.agents {
		if len(a.ages) != 3 {
			t.Errorf("%s got %d of 9", a.self, len(a.ages))
		}
	}
}

func TestAHandoverKeepsTheOrderAndTheCapacity(t *testing.T) {
	c := newCluster(t, 5000, "a", "b", "c")
	c.putAt(c.agent("a"), 4998) // several batches
	c.settle()
	c.nameOwner("b")
	c.agent("b").SetStatus(c.status)
	c.agent("c").SetStatus(c.status)
	c.putAt(c.agent("c"), 5)
	c.agent("b").wait(1)
	c.settle()
	c.wantTaken(1, 0)

	c.agent("b").wait(0)
	c.tellAll()
	c.agent("a").Close()
	c.settle()
	if !c.agent("a").Closed() || c.dropped != 3 {
		t.Fatalf("closed: %t, with %d dropped", c.agent("a").Closed(), c.dropped)
	}
	c.agent("c").wait(6000)
	c.settle()
	c.wantTaken(1, 5000)
}

func TestOnlyTheUnansweredBatchIsLostWithAnOwner(t *testing.T) {
	c := newCluster(t, 10, "a", "b")
	b := c.agent("b")
	c.putAt(b, 2)
	c.settle()
	c.putAt(b, 3)
	c.step(b)
	c.remove(c.agent("a"))
	c.putAt(b, 4)
	c.settle()
	c.nameOwner("b")
	c.tellAll()
	b.wait(9)
	c.settle()
	c.wantTaken(6, 9)
	if h := b.Holdings(); h.ClosedLinks != 5 || h.Held != 0 || len(h.Links) > 0 || b.HasUnconfirmed(runID) {
		t.Errorf("the holdings are %+v", h)
	}
}

func TestPutsAreBoundedWhileTheOwnerCannotBeReached(t *testing.T) {
	c := newCluster(t, 10, "a", "b")
	c.agent("a").left = true
	c.putAt(c.agent("b"), minPendingPuts+7)
	c.settle()
	if c.held() != minPendingPuts || c.dropped != 7 {
		t.Errorf("%d are held and %d dropped", c.held(), c.dropped)
	}
}

func TestLargeValuesFitInAMessageAndInMemory(t *testing.T) {
	const fitting = program.MaxQueueBytes / (program.MaxQueuedValueBytes + 1)
	c := newCluster(t, program.MaxQueueCapacity, "a", "b")
	a, b := c.agent("a"), c.agent("b")
	large := queue.AppendValue(nil, value.String(strings.Repeat("x", program.MaxQueuedValueBytes)))
	for range 2 {
		for range fitting/2 + 3 {
			a.Put(Value{Data: large, Run: runID})
		}
		c.step(a)
	}
	if depth, _ := a.Depth(); depth != fitting || c.dropped == 0 {
		t.Errorf("the owner has %d values, want %d", depth, fitting)
	}

	b.Put(Value{Data: large, Run: runID})
	c.putAt(b, 5000)
	for sent := 0; sent < 5001; c.deliver(0, true, true) {
		c.step(b)
		sent += len(c.network[0].Items)
		if size := len(c.network[0].Encode()); size > 56<<10 {
			t.Fatalf("a batch has %d bytes", size)
		}
	}
}

func TestASealedBatchSealsItsReceiver(t *testing.T) {
	c := newCluster(t, 10, "a", "b", "c")
	c.agent("b").Seal()
	c.putAt(c.agent("b"), 1)
	c.settle()
	c.agent("c").wait(1)
	c.step(c.agent("c"))
	c.deliver(0, true, true)
	c.step(c.agent("a"))
	if b := c.network[0]; !b.Sealed || len(b.Items) != 1 {
		t.Errorf("the owner sends %+v", b)
	}
}

func TestNoValueIsLostOrDuplicatedWithoutACrash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t, rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "capacity"), "a", "b", "c", "d")
		var history []Batch
		anyAgent := func() *agent { return rapid.SampledFrom(c.agents).Draw(t, "agent") }
		withClients := func(act func(*agent, int)) func(*rapid.T) {
			return func(t *rapid.T) {
				if a := anyAgent(); !a.closing {
					act(a, rapid.IntRange(0, 4).Draw(t, "count"))
				}
			}
		}
		exchange := func(t *rapid.T) {
			for range rapid.IntRange(1, 8).Draw(t, "steps") {
				c.now = c.now.Add(failurePause / 2)
				a := anyAgent()
				c.step(a)
				if !a.left && a.Closed() {
					c.remove(a)
				}
				if len(c.network) > 0 {
					history = append(history, c.network...)
					fault := rapid.IntRange(0, 5).Draw(t, "fault")
					c.deliver(rapid.IntRange(0, len(c.network)-1).Draw(t, "batch"), fault != 4, fault != 5)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": withClients(c.putAt), "wait": withClients((*agent).wait), "exchange": exchange, "more": exchange,
			"learn": func(*rapid.T) { anyAgent().SetStatus(c.status) },
			"repeat": func(t *rapid.T) {
				if len(history) > 0 {
					c.arrive(rapid.SampledFrom(history).Draw(t, "old batch"))
				}
			},
			"name an owner": func(*rapid.T) {
				if a := anyAgent(); !a.closing && a.self != c.status.Owner {
					c.nameOwner(a.self)
				}
			},
			"leave": func(*rapid.T) {
				if a := anyAgent(); a.self != c.status.Owner {
					a.wait(0)
					a.Close()
				}
			},
		})

		c.tellAll()
		c.settle()
		c.agent(c.status.Owner).wait(c.put)
		c.settle()
		if len(c.taken)+int(c.dropped) != c.put || c.held() != 0 {
			t.Fatalf("of %d values, %d were taken, %d dropped and %d held", c.put, len(c.taken), c.dropped, c.held())
		}
		if i := slices.IndexFunc(c.agents, func(a *agent) bool { return a.closing && !a.left && !a.Closed() }); i >= 0 {
			t.Fatalf("%s cannot leave", c.agents[i].self)
		}
	})
}

func FuzzDecode(f *testing.F) {
	items := []Item{{Data: []byte(`j{"a":1}`), Age: time.Second, Order: 7}, {Data: []byte("s\xff")}}
	seeds := [][]byte{
		Batch{Queue: 1, From: "b", Sequence: 1, Term: 1, Kind: Puts, Items: items}.Encode(),
		Batch{Queue: 1, From: "b", Sequence: 1, Term: 1, Limit: 3, Closing: true}.Encode(),
	}
	fuzztest.Run(f, 2000, seeds, func(t *testing.T, data []byte) {
		b, err := Decode(data)
		if err != nil {
			return
		}
		c := newCluster(t, 1, "a")
		a := c.agent("a")
		if answer, _ := a.Receive(c.now, b); answer.Check(b) != nil {
			t.Errorf("%+v is answered with %+v", b, answer)
		}
		a.Flush(c.now)
	})
}
