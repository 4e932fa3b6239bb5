package condition

import (
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// CheckQueuesRead reports each threshold and guardrail that reads the figures of a queue that the simulation does not
// use. The simulation's Declared must be complete.
func (c Compiler) CheckQueuesRead(sim *program.Simulation) {
	var conditions []*expr.Expr
	for _, t := range sim.Thresholds {
		conditions = append(conditions, t.Condition)
	}
	for _, g := range sim.Guardrails {
		if g.Probe == nil {
			conditions = append(conditions, g.Condition)
		}
	}
	for _, condition := range slices.DeleteFunc(conditions, func(x *expr.Expr) bool { return x == nil }) {
		paths := condition.Reads()
		i := slices.IndexFunc(paths, func(path []string) bool {
			return len(path) > 1 && path[0] == "queue" && !slices.Contains(sim.Declared.Queues, path[1])
		})
		if i >= 0 {
			c.Errorf(condition.Range(), "Unknown figure", "No action of simulation.%s puts to or takes from queue.%s, so its "+
				"runs have no figures of it. Move this condition to a simulation that uses the queue.", sim.Name, paths[i][1])
		}
	}
}
