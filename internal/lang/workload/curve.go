package workload

import (
	"cmp"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// CompileCurves compiles every instance of every curve block.
func (c *Compiler) CompileCurves() {
	curves, _ := c.Expand(c.BlocksOfType("curve"))
	for _, i := range curves {
		restore := c.UseConstants(i.Constants)
		c.curves[i.Name()] = c.compileCurve(i.Block)
		restore()
	}
}

// compileCurve returns nil if the block has an error or reads an unknown variable.
func (c *Compiler) compileCurve(b *hclspec.Block) *traffic.Curve {
	points := c.readPoints(b)
	known := points != nil
	repeat, _ := c.Optional(b, "repeat", rule.Bool, &known).AsBool()
	name, err := c.Optional(b, "timezone", rule.TimeZone, &known).AsString()
	hasZone := err == nil
	if !known {
		return nil
	}
	curve := traffic.NewCurve(points)
	switch length, _ := curve.End(); {
	case !hasZone && !repeat:
		return curve
	case !hasZone:
		return curve.Repeat(nil)
	case !repeat:
		c.Errorf(b.Expr("timezone").Range(), "Time zone without repeat",
			"Only a repeating curve follows a wall clock. Add repeat = true, or remove timezone.")
	case !traffic.FitsCalendar(length):
		c.Errorf(b.Expr("timezone").Range(), "Curve does not fit a day", "With a timezone, a curve must divide a day "+
			"evenly or be whole days long, and this one lasts %s.", value.FormatDuration(length))
	default:
		zone, _ := tz.Load(name) // rule.TimeZone has accepted the name
		c.checkStartOfDay(b, zone, length)
		return curve.Repeat(zone)
	}
	return nil
}

// readPoints returns the points of one cycle of a curve, or nil.
func (c *Compiler) readPoints(b *hclspec.Block) []traffic.Point {
	series, stages := b.Nested("series"), c.NonNull(b, "stages")
	switch other := cmp.Or(stages, c.NonNull(b, "from")); {
	case len(series) > 0 && other != nil:
		c.Errorf(other.NameRange, "Conflicting arguments",
			"A curve with a series takes its whole shape from that, so it cannot have %s.", other.Name)
	case len(series) > 0:
		return c.readSeries(b.Name(), series[0])
	case stages != nil:
		return c.readStages(b, stages.Expr)
	case !b.Incomplete:
		c.Errorf(b.Range, "Missing argument", "A curve needs stages, or a series block.")
	}
	return nil
}

func (c *Compiler) readStages(b *hclspec.Block, e hcl.Expression) []traffic.Point {
	known := true
	from, _ := c.Optional(b, "from", rule.Between(0, program.MaxRate), &known).AsFloat()
	stages, ok := c.SplitList(e)
	if !ok {
		c.ReportWrongShape("stages", e, c.ConstantScope(), `a list, such as [{ to = 100, over = "1m" }, { hold = "5m" }]`)
		return nil
	}
	points := []traffic.Point{{Value: from}}
	for _, stage := range stages {
		point, ok := c.readStage(stage, points[len(points)-1])
		points = append(points, point)
		known = known && ok
	}
	if !known {
		return nil
	}
	if points[len(points)-1].At == 0 {
		c.Errorf(e.Range(), "Curve has no length",
			`A curve ends with its last stage, so one needs an over or a hold, such as { hold = "5m" }.`)
		return nil
	}
	return points
}

// readStage returns the point at which a stage ends, given the point at which it starts.
func (c *Compiler) readStage(e hcl.Expression, before traffic.Point) (traffic.Point, bool) {
	fields, ok := c.Record("a stage", e, "to", "over", "hold")
	if !ok {
		return before, false
	}
	to, over, hold := fields["to"], fields["over"], fields["hold"]
	if (to == nil) == (hold == nil) || hold != nil && over != nil {
		c.Errorf(e.Range(), "Invalid stage",
			`A stage is a line, { to = 100, over = "1m" }, a jump, { to = 100 }, or a constant level, { hold = "5m" }.`)
		return before, false
	}
	point := before
	if to != nil {
		point.Value, ok = c.Number("to", to, rule.Between(0, program.MaxRate))
	}
	for _, name := range []string{"over", "hold"} {
		if fields[name] == nil {
			continue
		}
		v, known := c.Constant(name, fields[name], rule.Duration)
		length, _ := v.AsDuration()
		if length > rule.MaxDuration-point.At {
			c.Errorf(fields[name].Range(), "Curve is too long", "A curve may last at most 100 years.")
			return before, false
		}
		point.At += length
		ok = ok && known
	}
	return point, ok
}
