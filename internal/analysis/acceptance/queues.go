package acceptance

import (
	"fmt"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

// QueueProblem is something about a queue that fails a try, and a test that does not expect it.
type QueueProblem struct {
	Queue, Message string
	// figure is the name of the queue's figure that shows it.
	figure string
}

// QueueProblems finds the queues that dropped a value, and those that were waited for and never gave one.
func QueueProblems(sim *program.Simulation, m *metrics.Set) (problems []QueueProblem) {
	for _, use := range sim.Queues {
		q := m.Queue(use.Name)
		if q.Dropped > 0 {
			message := fmt.Sprintf("queue.%s was full, and dropped %d of %d values.", use.Name, q.Dropped, q.Put)
			problems = append(problems, QueueProblem{use.Name, message, "dropped"})
		}
		if q.Waits > 0 && q.Taken == 0 {
			message := fmt.Sprintf("An action waited for queue.%s and never got a value, so it was never sent.", use.Name)
			problems = append(problems, QueueProblem{use.Name, message, "taken"})
		}
	}
	return problems
}

// queueFailures returns a failure for each QueueProblem whose figure no assertion reads.
func queueFailures(t *program.Test, m *metrics.Set) (failures []Failure) {
	for _, p := range QueueProblems(t.Simulation, m) {
		isFigure := func(path []string) bool { return slices.Equal(path, []string{"queue", p.Queue, p.figure}) }
		if !slices.ContainsFunc(metricsRead(t), isFigure) {
			remedy := fmt.Sprintf("If the test expects that, assert on metrics.queue[%q].%s.", p.Queue, p.figure)
			failures = append(failures, Failure{Kind: kindQueue, Message: p.Message, Remedy: remedy})
		}
	}
	return failures
}
