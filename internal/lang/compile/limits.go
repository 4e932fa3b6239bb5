package compile

import (
	"math"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// limits reads a simulation's limits, and reports the load that is written above them.
func (c *compiler) limits(sim *program.Simulation, b *hclspec.Block) {
	for _, l := range nested(b, "limits") {
		sim.Limits.MaxClients = int(c.count(l, "max_clients", math.MaxInt32, 0))
		sim.Limits.MaxPerSecond, _ = c.number("max_per_second", argument(l, "max_per_second"), orNull(aboveZero(program.MaxRate)))
		sim.Limits.MaxDuration = c.length(l, "max_duration", isPositiveDuration, 0)
	}
	var durationAt hcl.Range
	if attr := c.written(b, "duration"); attr != nil {
		durationAt = attr.Expr.Range()
	}
	for _, e := range sim.Excesses(durationAt) {
		c.errorf(e.At, "Above "+e.Limit, "This simulation %s. Ask for less, or raise the limit.", e.What)
	}
}
