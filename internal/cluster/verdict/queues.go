package verdict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/metrics"
)

// queueRules returns the first rule of the built-in "delivered" threshold that a queue broke, or nil.
func queueRules(queues map[string]metrics.QueueFigures) *brokenRule {
	names := slices.Sorted(maps.Keys(queues))
	for _, name := range names {
		switch q := queues[name]; {
		case q.Dropped > 0:
			return &brokenRule{
				path: figure.Path("queue", name, "dropped"), requirement: "== 0", value: float64(q.Dropped),
				explanation: fmt.Sprintf("queue.%s was full, and dropped %s of %s values. "+
					"Add takers, put less, or raise its capacity", name, termfmt.Count(q.Dropped), termfmt.Count(q.Put)),
			}
		case q.Lost > 0:
			return &brokenRule{
				path: figure.Path("queue", name, "lost"), requirement: "== 0", value: float64(q.Lost),
				explanation: describeLoss(name, q.Lost) + ". Values are kept only in the agents' memory, " +
					"so run it again with agents that stay up",
			}
		}
	}
	for _, name := range names {
		if q := queues[name]; q.Taken == 0 && q.Waits+q.Waiting > 0 {
			return &brokenRule{
				path: figure.Path("queue", name, "taken"), requirement: "> 0", noData: true,
				explanation: "clients waited for queue." + name + " and never got a value, so what they do with one " +
					"was not tested. Check that an action puts into it, in a simulation that runs at the same time",
			}
		}
		if unserved := queues[name].Unserved; unserved != (metrics.TakerKey{}) {
			population, action := unserved.Population, unserved.Action
			return &brokenRule{
				path: "population." + population + "." + figure.Path("action", action, "ok"), requirement: "> 0", noData: true,
				explanation: fmt.Sprintf("action.%s of population.%s waited for queue.%s and never got its values, "+
					"so it was not tested. Put more values, or let the other takers have fewer", action, population, name),
			}
		}
	}
	return nil
}

// starvedRule breaks if some of a population's total_sessions started, and then waited for a value until their end.
// A run that was stopped for that reason remains a stopped run, and not a failed one.
func starvedRule(population string, starved, total int64, wasStopped bool) *brokenRule {
	if starved == 0 {
		return nil
	}
	return &brokenRule{
		path: population + ".sessions.starved", requirement: "== 0", value: float64(starved), noData: wasStopped,
		explanation: fmt.Sprintf("%s of its %s total_sessions were interrupted while they waited for a queue. "+
			"Put more values, or lower total_sessions", termfmt.Count(starved), termfmt.Count(total)),
	}
}

func describeLoss(queue string, lost int64) string {
	return fmt.Sprintf("queue.%s lost %s of its values with an agent", queue, termfmt.Count(lost))
}

// describeLosses returns a clause for each queue that lost values. Those fail a run whatever its thresholds say.
func describeLosses(counted *metrics.Set) (clauses []string) {
	for name, q := range counted.EachQueue() {
		if q.Lost > 0 {
			clauses = append(clauses, describeLoss(name, q.Lost))
		}
	}
	slices.Sort(clauses)
	return clauses
}
