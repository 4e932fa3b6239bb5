package limit

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const tooLarge = "Expression too large"

// IsExceeded reports whether a diagnostic is Evaluate's refusal.
func IsExceeded(d *hcl.Diagnostic) bool { return d.Summary == tooLarge }

// Evaluate is e.Value(ctx), within the limits. HCL's evaluator has no hook, so
// it is given a copy of the expression whose parts report to a meter.
func Evaluate(e hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return new(meter).evaluate(e, ctx)
}

func (m *meter) evaluate(e hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	syntax, native := e.(hclsyntax.Expression)
	if !native {
		return e.Value(ctx)
	}
	// A call's result is weighed, but for a data file's, which its size bounds.
	if call, ok := syntax.(*hclsyntax.FunctionCallExpr); ok && call.Name != "csv" && call.Name != "filebase64" {
		syntax = m.kept(syntax, 0)
	} else {
		syntax = m.copy(syntax)
	}
	v, diags := syntax.Value(ctx)
	if m.passed != nil { // whether or not a try has hidden it
		return cty.DynamicVal, hcl.Diagnostics{refusal(e.Range(), tooLarge, "This cannot be evaluated: "+m.passed.Error()+".")}
	}
	return v, diags
}

// meter adds up one evaluation.
type meter struct {
	turns, values, bytes int
	// depth is how many lists and objects are around the part that is being copied.
	depth int
	// around is the loop that the part being copied is in.
	around *loop
	passed error
}

// watched is a part whose value goes through see. Once a limit is passed it is
// unknown and costs nothing, so that what is around it soon ends.
type watched struct {
	*hclsyntax.ParenthesesExpr
	meter *meter
	see   func(cty.Value)
}

func (w watched) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if w.meter.passed == nil {
		v, diags := w.Expression.Value(ctx)
		if w.see(v); w.meter.passed == nil {
			return v, diags
		}
	}
	return cty.DynamicVal, nil
}

func (m *meter) watch(e hclsyntax.Expression, see func(cty.Value)) hclsyntax.Expression {
	return watched{wrap(e), m, see}
}

func (m *meter) check(within bool, otherwise error) {
	if !within && m.passed == nil {
		m.passed = otherwise
	}
}

// kept copies a part whose value is held, this many levels further in. A value that is
// used twice shares its memory, but is weighed twice, as all that reads it will walk it twice.
func (m *meter) kept(e hclsyntax.Expression, levels int) hclsyntax.Expression {
	m.depth += levels
	defer func() { m.depth -= levels }()
	depth := m.depth
	switch e.(type) {
	case *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr, *hclsyntax.ForExpr, *hclsyntax.TemplateExpr, *hclsyntax.TemplateJoinExpr:
		return m.watch(m.copy(e), func(cty.Value) { m.weigh(cty.True, depth) }) // its own parts are weighed
	}
	return m.watch(m.copy(e), func(v cty.Value) { m.weigh(v, depth) })
}

func (m *meter) weigh(v cty.Value, depth int) {
	v, _ = v.Unmark()
	m.values++
	switch {
	case !v.IsKnown() || v.IsNull():
	case v.Type() == cty.String:
		m.bytes += len(v.AsString())
	case v.CanIterateElements():
		m.check(depth < Nesting, ErrNesting)
		for it := v.ElementIterator(); m.passed == nil && it.Next(); {
			_, element := it.Element()
			m.weigh(element, depth+1)
		}
	}
	m.check(m.values <= values, errValues)
	m.check(m.bytes <= DataBytes, ErrText)
}

func (m *meter) number(v cty.Value) {
	if v, _ = v.Unmark(); v.IsKnown() && !v.IsNull() && v.Type() == cty.Number {
		exponent := v.AsBigFloat().MantExp(nil)
		m.check(max(exponent, -exponent) <= NumberBits, errNumber)
	}
}
