package guardrail

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/metrics"
)

// A queue's depth is a fact without any samples, and so is a dropped value. Both can stop the load at once.
var immediateQueueFigures = []string{"left", "oldest_ms", "waiting", "dropped", "lost"}

// countStalledValues adds a queue's oldest value to the ages of those that were taken, if it has been in the queue for
// longer than the window. Takers that have stopped would otherwise leave the age unknown. It returns those queues.
func countStalledValues(sum *metrics.Set, window time.Duration) (stalled []string) {
	for name, q := range sum.EachQueue() {
		if level, _ := q.Level(); level.Oldest > window {
			q.Age.Record(level.Oldest)
			stalled = append(stalled, name)
		}
	}
	return stalled
}

func isQueueDistribution(name string) bool { return name == "age_ms" || name == "wait_ms" }

// queueFigureIsReady reports whether the figure at a path under metrics.queue.NAME can be judged.
func (r readiness) queueFigureIsReady(n figureNode) bool {
	switch queue, name := n.path[1], n.path[2]; {
	case slices.Contains(immediateQueueFigures, name):
		return true
	case name == "put_per_second" || name == "taken_per_second":
		return r.rates
	case name == "age_ms" && slices.Contains(r.stalledQueues, queue):
		return true
	case isQueueDistribution(name):
		return figure.SampleCount(n.root, n.path) >= float64(r.minSamples)
	}
	return r.counts
}
