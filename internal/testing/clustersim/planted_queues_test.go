package clustersim

import (
	"strings"
	"testing"
)

const (
	linkFile     = "cluster/sharedqueue/link.go"
	queueFile    = "cluster/sharedqueue/queue.go"
	accountsFile = "cluster/coordinator/queue_accounts.go"
	samplesFile  = "cluster/node/queues_samples.go"
)

// plantedQueueBugs has a bug for each rule of queues. The first seed that a bug fails must name its rule.
var plantedQueueBugs = []struct {
	breaks rule
	name   string
	edit   edit
}{
	{takenOnce, "a repeated batch is acted on", edit{
		linkFile, "== l.received:\n\t\treturn l.answer, nil\n\tcase b.Sequence != l.received+1:", "> l.received+1:",
	}},
	{takenOnce, "a value that is given stays in the queue", edit{
		"cluster/sharedqueue/flush.go", "l.gave += int64(len(values))",
		"l.gave += int64(len(values))\nif l.gave == 20 { q.values.add(values...) }",
	}},
	{valuesAddUp, "a value that finds no client vanishes", edit{
		queueFile, "...Value) { q.values.add(values...) }", "...Value) {}",
	}},
	{valuesAddUp, "the owner's drops are not counted", edit{queueFile, "if i >= admitted {", "if i < 0 {"}},
	{valuesAddUp, "a loss is not reported", edit{accountsFile, "if q.polled && missing", "if false && missing"}},
	{valuesAddUp, "a run is judged before its queue has settled", edit{
		accountsFile, "{ return q.polled && (q.inTransit == 0 || !q.isIdle()) }", "{ return true }",
	}},
	{valuesAddUp, "a new leader forgets the balances", edit{
		"cluster/coordinator/queues.go", "q.Tally = cloneTally(q.Tally)",
		"q.Tally.Balances, q.Tally.Charges = nil, nil",
	}},
	{valuesCounted, "a dropped value is put twice", edit{
		samplesFile, "s.Metrics.Queue(name).Dropped += dropped",
		"s.Metrics.Queue(name).Dropped += 2 * dropped\ns.Metrics.Queue(name).Put += dropped",
	}},
	{valuesCounted, "a value's age begins anew on each agent", edit{
		"cluster/sharedqueue/batch.go", "now.Add(-item.Age)", "now",
	}},
	{noValueLost, "a former owner discards its values", edit{
		"cluster/sharedqueue/flush.go", "if l == nil && (mustHandOver",
		"if mustHandOver { q.values = ordered{} }\nif l == nil && (mustHandOver",
	}},
	{valuesAddUp, "what an agent passed on before it left is forgotten", edit{linkFile, "q.closedLinks += l.net", ""}},
	{withinCapacity, "the capacity is ignored", edit{queueFile, "if i >= room ||", "if i >= room+1000 ||"}},
	{withinCapacity, "a queue drops before it is full", edit{
		queueFile, "room := q.status.Capacity -", "room := q.status.Capacity/500 -",
	}},
	{oldestFirst, "the newest value is taken first", edit{
		"cluster/sharedqueue/ordered.go", ".Order < h[j]", ".Order > h[j]",
	}},
	{oldestFirst, "a new owner numbers its values from 0", edit{queueFile, "uint64(status.Term)<<termShift", "0"}},
	{startsEmpty, "a new run keeps the queue of a stopped one", edit{
		"cluster/coordinator/queues.go", "= c.mustAwaitQueueUser(r)", "= false",
	}},
	{valuesFlow, "a dead owner has no successor", edit{
		"cluster/coordinator/queues.go", "&& !c.canOwn(q, q.Owner) {",
		"&& (q.Term == 0 || q.Owner != \"\") && !c.canOwn(q, q.Owner) {",
	}},
}

// TestPlantedBugsInQueues is TestPlantedBugs for the seeds that have a queue.
func TestPlantedBugsInQueues(t *testing.T) {
	for _, bug := range plantedQueueBugs {
		t.Run(bug.name, func(t *testing.T) {
			caught := plantedBug{bug.name, bySeeds, []edit{bug.edit}}.play(t, "-shape", "queue", "-cpu", "1")
			if *planted && !strings.Contains(caught, string(bug.breaks)) {
				t.Errorf("want it to break %q", bug.breaks)
			}
		})
	}
}
