package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

// faults compiles the fault blocks of a simulation, sorted by name.
func (c *compiler) faults(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range source.Nested("fault") {
		f := state.Fault{
			Name: b.Name(), Kind: state.FaultKind(c.Text(b, "kind", rule.OneOf(state.FaultKinds...))), Percent: 100,
			After: c.DurationOr(b, "after", rule.Duration, 0), Lasts: c.DurationOr(b, "lasts", rule.PositiveDuration, 0),
			AllTraffic: c.Text(b, "traffic", isTraffic) == "all",
		}
		if e := b.Expr("dependency"); e != nil {
			if _, name, ok := c.Reference(e, "dependency"); ok && c.FindBlock("dependency", name, e.Range()) != nil {
				f.Dependency = name
			}
		}
		if percent, ok := c.NumberArgument(b, "percent", rule.OrNull(rule.Between(0, 100))); ok {
			f.Percent = percent
		}
		if f.After >= sim.End {
			c.Errorf(b.Expr("after").Range(), "Empty window", "The simulation ends at %s, so this fault would never begin.", value.FormatDuration(sim.End))
		}
		c.faultEffect(&f, b)
		sim.Faults = append(sim.Faults, f)
	}
	slices.SortFunc(sim.Faults, func(x, y state.Fault) int { return cmp.Compare(x.Name, y.Name) })
}

// faultEffect reads the arguments that only one kind takes.
func (c *compiler) faultEffect(f *state.Fault, b *hclspec.Block) {
	f.Delay = c.DurationOr(b, "delay", rule.PositiveDuration, 0)
	if status, ok := c.NumberArgument(b, "status", rule.OrNull(rule.WholeBetween(400, 599))); ok {
		f.Status = int(status)
	}
	if f.Kind == "" {
		c.ConstantArgument(b, "kind", rule.String) // null
		return
	}
	if f.Kind == state.FaultDelay && c.NonNull(b, "delay") == nil && !b.Incomplete {
		c.Errorf(b.Range, "Missing argument", `A fault of the kind "delay" needs to know how long, as in delay = "2s".`)
	}
	for _, only := range [][2]string{{"delay", "delay"}, {"status", "error"}} {
		if name, kind := only[0], only[1]; string(f.Kind) != kind && c.NonNull(b, name) != nil {
			c.Errorf(b.Arguments[name].NameRange, "Unused argument", "%s is for a fault of the kind %q, and this one is %q.", name, kind, f.Kind)
		}
	}
}

func isTraffic(v value.Value) error {
	if s, _ := v.AsString(); s != "run" && s != "all" {
		return fmt.Errorf(`it must be "run", for the calls that carry the run's marker, or "all", not %s`, v)
	}
	return nil
}
