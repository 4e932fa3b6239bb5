package compile

import (
	"cmp"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// schedule reads a simulation's schedule. known says that its populations are
// all known, and free of errors.
func (c *compiler) schedule(sim *program.Simulation, source *hclspec.Block, known bool) {
	for _, b := range source.Nested("schedule") {
		sim.Schedule = &program.Schedule{
			Timezone: cmp.Or(c.text(b, "timezone", rule.TimeZone), "UTC"),
			Announce: c.length(b, "announce", rule.Duration, 0),
		}
		line, _ := c.ConstantArgument(b, "cron", isCron)
		text, _ := line.AsString()
		sim.Schedule.Cron = strings.TrimSpace(text)
		if known && !sim.Ends() && !c.mayEnd(sim, source) {
			c.errorf(b.Range, "Scheduled run never ends", "Each firing starts a run, which must end by itself. Give the simulation a duration, a curve that ends, or max_duration in a limits block.")
		}
	}
}

// mayEnd reports whether something is written that ends a run, whatever its value turns out to be.
func (c *compiler) mayEnd(sim *program.Simulation, source *hclspec.Block) bool {
	ends := c.written(source, "duration") != nil
	for _, b := range source.Nested("limits") {
		ends = ends || c.written(b, "max_duration") != nil
	}
	for _, p := range sim.Populations {
		_, curve := p.Shape()
		ends = ends || curve != "" && c.curves[curve] == nil
	}
	return ends
}

// isCron tries a line from a fixed date.
func isCron(v value.Value) error {
	line, err := v.AsString()
	if err == nil {
		_, err = cron.Next(line, "", time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	}
	return err
}
