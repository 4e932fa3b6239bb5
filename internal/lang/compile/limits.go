package compile

import (
	"math"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// limits reads a simulation's limits, and reports the load that is written above them.
func (c *compiler) limits(sim *program.Simulation, b *hclspec.Block) {
	for _, l := range b.Nested("limits") {
		sim.Limits.MaxClients = int(c.count(l, "max_clients", math.MaxInt32, 0))
		sim.Limits.MaxPerSecond, _ = c.NumberArgument(l, "max_per_second", rule.OrNull(rule.AboveZero(program.MaxRate)))
		sim.Limits.MaxDuration = c.length(l, "max_duration", rule.PositiveDuration, 0)
	}
	var durationAt hcl.Range
	if attr := c.written(b, "duration"); attr != nil {
		durationAt = attr.Expr.Range()
	}
	for _, e := range sim.LimitViolations(durationAt) {
		c.errorf(e.Range, "Above "+e.Limit, "This simulation %s. Ask for less, or raise the limit.", e.Description)
	}
}
