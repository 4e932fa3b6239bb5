package compile

import (
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/traffic"
)

// maxLength keeps sums of times far from overflowing.
const maxLength = 36500 * 24 * time.Hour

// curve returns nil if the block has an error or reads an unknown variable.
func (c *compiler) curve(b *hclspec.Block) *traffic.Curve {
	from, whole := 0.0, true
	if e := argument(b, "from"); e != nil {
		from, whole = c.number("from", e, between(0, maxRate))
	}
	e := argument(b, "stages")
	if e == nil {
		return nil
	}
	stages, ok := c.splitList(e)
	if !ok {
		c.wrongShape("stages", e, c.scope("", 0), `a list, such as [{ to = 100, over = "1m" }, { hold = "5m" }]`)
		return nil
	}
	points := []traffic.Point{{Value: from}}
	for _, stage := range stages {
		point, ok := c.stage(stage, points[len(points)-1])
		points, whole = append(points, point), whole && ok
	}
	if !whole {
		return nil
	}
	if points[len(points)-1].At == 0 {
		c.errorf(e.Range(), "Curve has no length", `A curve ends with its last stage, so one needs an over or a hold, such as { hold = "5m" }.`)
		return nil
	}
	return traffic.NewCurve(points)
}

// stage returns the point that a stage leads to from the one before.
func (c *compiler) stage(e hcl.Expression, before traffic.Point) (traffic.Point, bool) {
	fields, ok := c.record("a stage", e, "to", "over", "hold")
	if !ok {
		return before, false
	}
	to, over, hold := fields["to"], fields["over"], fields["hold"]
	if (to == nil) == (hold == nil) || hold != nil && over != nil {
		c.errorf(e.Range(), "Invalid stage", `A stage is a line, { to = 100, over = "1m" }, a jump, { to = 100 }, or a level stretch, { hold = "5m" }.`)
		return before, false
	}
	point := before
	if to != nil {
		point.Value, ok = c.number("to", to, between(0, maxRate))
	}
	for _, name := range []string{"over", "hold"} {
		if fields[name] == nil {
			continue
		}
		length, known := c.duration(name, fields[name], isDuration)
		if length > maxLength-point.At {
			c.errorf(fields[name].Range(), "Curve is too long", "A curve may last at most 100 years.")
			return before, false
		}
		point.At, ok = point.At+length, ok && known
	}
	return point, ok
}

// curveType is the type of curve.NAME, which holds the name.
var curveType = cty.Capsule("curve", reflect.TypeFor[string]())

func isCurveReference(t hcl.Traversal) bool { return t.RootName() == "curve" }

// chosenCurve evaluates an expression that mentions curves, such as curve.peak
// or a choice between two. It returns "" if the answer is not known.
func (c *compiler) chosenCurve(e hcl.Expression) string {
	curves := map[string]cty.Value{}
	for name := range c.curves {
		curves[name] = cty.CapsuleVal(curveType, &name)
	}
	for _, t := range slices.DeleteFunc(e.Variables(), func(t hcl.Traversal) bool { return !isCurveReference(t) || len(t) < 2 }) {
		if name, ok := stepName(t[1]); ok && c.find("curve", name, t.SourceRange()) == nil {
			return ""
		}
	}
	ctx := c.constants.NewChild()
	ctx.Variables = map[string]cty.Value{"curve": cty.ObjectVal(curves)}
	v, diags := e.Value(ctx)
	if v, _ = v.Unmark(); !diags.HasErrors() && !v.IsKnown() {
		return ""
	}
	if !diags.HasErrors() && v.Type() == curveType && !v.IsNull() {
		name, _ := v.EncapsulatedValue().(*string)
		return *name
	}
	reason := ""
	if diags.HasErrors() {
		reason = " " + diags[0].Detail
	}
	c.errorf(e.Range(), "Invalid use of a curve", "A curve can only be named, as in curve.NAME, or chosen from others.%s", reason)
	return ""
}
