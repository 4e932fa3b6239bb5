package compile

import (
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/program"
)

// checkPoolSizes works out each pool's Peak, and reports those that are too small for it.
func (c *compiler) checkPoolSizes(prog *program.Program) {
	users := map[*program.Pool][]program.Demand{}
	for _, sim := range prog.Simulations {
		for _, p := range sim.Populations {
			if p.Pool != nil && p.Model == program.Closed {
				users[p.Pool] = append(users[p.Pool], program.PoolDemand(p, sim.End))
			}
		}
	}
	for _, pool := range prog.Pools {
		if pool.Peak = program.PeakDemand(users[pool]); pool.Keys != nil && pool.Peak > len(pool.Keys) {
			c.Errorf(users[pool][0].PoolRange, "Pool too small",
				"pool.%s needs %s items, one for each client at the peak of the populations that use it, and has %s. Add items, or lower clients or max_clients.",
				pool.Name, termfmt.Count(int64(pool.Peak)), termfmt.Count(int64(len(pool.Keys))))
		}
	}
}
