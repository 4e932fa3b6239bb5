package workload

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/cron"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// SetEnd sets when a simulation ends: after its duration, or else when its last curve does. A constant number of
// clients or arrivals does not extend the run, but a repeating curve makes it endless.
func (c *Compiler) SetEnd(sim *program.Simulation, b *hclspec.Block) {
	sim.End = c.DurationOr(b, "duration", rule.PositiveDuration, 0)
	if sim.End > 0 {
		return
	}
	for _, p := range sim.Populations {
		shape, curve := p.Shape()
		end, ends := shape.End()
		if ends || p.TotalSessions > 0 {
			sim.End, sim.EndsWithPopulations = max(sim.End, end), true
		} else if curve != "" {
			sim.End, sim.EndsWithPopulations = traffic.Never, false
			return
		}
	}
	sim.End = cmp.Or(sim.End, traffic.Never)
}

// SetLimits reads a simulation's limits, and reports any configured load that exceeds them.
func (c *Compiler) SetLimits(sim *program.Simulation, b *hclspec.Block) {
	for _, l := range b.Nested("limits") {
		sim.Limits.MaxClients = int(c.CountOr(l, "max_clients", math.MaxInt32, 0))
		sim.Limits.MaxPerSecond, _ = c.NumberArgument(l, "max_per_second", rule.OrNull(rule.AboveZero(program.MaxRate)))
		sim.Limits.MaxDuration = c.DurationOr(l, "max_duration", rule.PositiveDuration, 0)
	}
	var durationAt hcl.Range
	if attr := c.NonNull(b, "duration"); attr != nil {
		durationAt = attr.Expr.Range()
	}
	for _, e := range sim.LimitViolations(durationAt) {
		c.Errorf(e.Range, "Above "+e.Limit, "This simulation %s. Ask for less, or raise the limit.", e.Description)
	}
}

// SetSchedule reads a simulation's schedule. known says that its populations are all known and free of errors.
func (c *Compiler) SetSchedule(sim *program.Simulation, source *hclspec.Block, known bool) {
	for _, b := range source.Nested("schedule") {
		sim.Schedule = &program.Schedule{
			Timezone: cmp.Or(c.Text(b, "timezone", rule.TimeZone), "UTC"),
			Announce: c.DurationOr(b, "announce", rule.Duration, 0),
		}
		line, _ := c.ConstantArgument(b, "cron", isCron)
		text, _ := line.AsString()
		sim.Schedule.Cron = strings.TrimSpace(text)
		if known && !sim.Ends() && !c.mayEnd(sim, source) {
			c.Errorf(b.Range, "Scheduled run never ends", "Each firing starts a run, which must end by itself. "+
				"Give the simulation a duration, a curve that ends, or max_duration in a limits block.")
		}
	}
}

// mayEnd reports whether the simulation has an argument or a curve that could end a run, but whose value may be
// unknown.
func (c *Compiler) mayEnd(sim *program.Simulation, source *hclspec.Block) bool {
	ends := c.NonNull(source, "duration") != nil
	for _, b := range source.Nested("limits") {
		ends = ends || c.NonNull(b, "max_duration") != nil
	}
	for _, p := range sim.Populations {
		_, curve := p.Shape()
		ends = ends || curve != "" && c.curves[curve] == nil
	}
	return ends
}

// isCron checks a cron line by computing a firing from a fixed date.
func isCron(v value.Value) error {
	line, err := v.AsString()
	if err == nil {
		_, err = cron.Next(line, "", time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	}
	return err
}
