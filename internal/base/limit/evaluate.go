package limit

import (
	"slices"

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

// copy returns e with a watch on each part that can grow. It leaves e as it is, since others read its syntax.
func (m *meter) copy(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		m.number(e.Val)
	case *hclsyntax.ParenthesesExpr:
		return edit(e, func(c *hclsyntax.ParenthesesExpr) { c.Expression = m.copy(c.Expression) })
	case *hclsyntax.RelativeTraversalExpr:
		return edit(e, func(c *hclsyntax.RelativeTraversalExpr) { c.Source = m.copy(c.Source) })
	case *hclsyntax.IndexExpr:
		return edit(e, func(c *hclsyntax.IndexExpr) { c.Collection, c.Key = m.copy(c.Collection), m.copy(c.Key) })
	case *hclsyntax.SplatExpr:
		return edit(e, func(c *hclsyntax.SplatExpr) { c.Source, c.Each = m.copy(c.Source), m.copy(c.Each) })
	case *hclsyntax.UnaryOpExpr:
		return m.watch(edit(e, func(c *hclsyntax.UnaryOpExpr) { c.Val = m.copy(c.Val) }), m.number)
	case *hclsyntax.BinaryOpExpr:
		return m.watch(edit(e, func(c *hclsyntax.BinaryOpExpr) { c.LHS, c.RHS = m.copy(c.LHS), m.copy(c.RHS) }), m.number)
	case *hclsyntax.ConditionalExpr:
		return edit(e, func(c *hclsyntax.ConditionalExpr) {
			c.Condition, c.TrueResult, c.FalseResult = m.copy(c.Condition), against(e.FalseResult, m.copy(e.TrueResult)), against(e.TrueResult, m.copy(e.FalseResult))
		})
	case *hclsyntax.TemplateWrapExpr:
		return edit(e, func(c *hclsyntax.TemplateWrapExpr) { c.Wrapped = m.copy(c.Wrapped) })
	case *hclsyntax.TemplateJoinExpr:
		return edit(e, func(c *hclsyntax.TemplateJoinExpr) { c.Tuple = m.copy(c.Tuple) })
	case *hclsyntax.TemplateExpr:
		return edit(e, func(c *hclsyntax.TemplateExpr) { c.Parts = each(c.Parts, m.text) })
	case *hclsyntax.TupleConsExpr:
		return edit(e, func(c *hclsyntax.TupleConsExpr) { c.Exprs = each(c.Exprs, m.element) })
	case *hclsyntax.ObjectConsExpr:
		return edit(e, func(c *hclsyntax.ObjectConsExpr) { c.Items = each(c.Items, m.item) })
	case *hclsyntax.ObjectConsKeyExpr:
		return edit(e, func(c *hclsyntax.ObjectConsKeyExpr) { c.Wrapped = m.copy(c.Wrapped) })
	case *hclsyntax.ForExpr:
		return edit(e, m.loop)
	case *hclsyntax.FunctionCallExpr:
		return m.watch(edit(e, m.call), m.number)
	}
	return e
}

// wrap gives a node of our own the methods of an expression, some of which only hclsyntax can declare.
func wrap(e hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: e, SrcRange: e.Range()}
}

func edit[Node any](original *Node, change func(*Node)) *Node {
	c := *original
	change(&c)
	return &c
}

func each[T any](list []T, change func(T) T) []T {
	list = slices.Clone(list)
	for i := range list {
		list[i] = change(list[i])
	}
	return list
}

func (m *meter) element(e hclsyntax.Expression) hclsyntax.Expression { return m.kept(e, 1) }

func (m *meter) item(item hclsyntax.ObjectConsItem) hclsyntax.ObjectConsItem {
	return hclsyntax.ObjectConsItem{KeyExpr: m.copy(item.KeyExpr), ValueExpr: m.element(item.ValueExpr)}
}

// text copies a part of a template, which adds bytes and no value.
func (m *meter) text(e hclsyntax.Expression) hclsyntax.Expression {
	return m.watch(m.copy(e), func(v cty.Value) {
		if v.Type() == cty.String {
			m.values--
			m.weigh(v, 0)
		}
	})
}

// loop is a for that has others in it.
type loop struct {
	outer *loop
	names []string
	// times is how often its body will run in all, or 0 if that cannot be told ahead.
	times int
}

func (l *loop) binds(t hcl.Traversal) bool {
	return l != nil && (slices.Contains(l.names, t.RootName()) || l.outer.binds(t))
}

// loop counts turns as they begin. Where each pass of the outer loops is sure
// to go through the same collection, too many are refused at the first.
func (m *meter) loop(c *hclsyntax.ForExpr) {
	l := &loop{outer: m.around, names: []string{c.KeyVar, c.ValVar}}
	same := l.outer == nil || !slices.ContainsFunc(c.CollExpr.Variables(), l.outer.binds)
	c.CollExpr = m.watch(m.copy(c.CollExpr), func(v cty.Value) {
		if v, _ = v.Unmark(); !v.IsKnown() || v.IsNull() || !v.CanIterateElements() {
			return
		}
		ahead := v.LengthInt()
		if m.turns += ahead; !same {
			ahead = 0
		} else if l.outer != nil {
			ahead *= l.outer.times
		}
		if m.check(max(m.turns, ahead) <= Iterations, ErrIterations); c.CondExpr == nil {
			l.times = ahead
		}
	})
	m.around = l
	c.KeyExpr, c.ValExpr, c.CondExpr = m.copy(c.KeyExpr), m.element(c.ValExpr), m.copy(c.CondExpr)
	m.around = l.outer
}

func (m *meter) call(c *hclsyntax.FunctionCallExpr) {
	name, position, expanded := c.Name, -1, c.ExpandFinal
	c.Args = each(c.Args, func(arg hclsyntax.Expression) hclsyntax.Expression {
		if position++; expanded {
			return m.copy(arg)
		}
		return argument{wrap(m.copy(arg)), name, position}
	})
}

// side is one result of a ?: whose other is [] or {}, so that HCL will make a collection of it.
type side struct {
	*hclsyntax.ParenthesesExpr
	want cty.Type
}

func (s side) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := s.Expression.Value(ctx)
	return Preconvert(s.want, v), diags
}

func against(other, e hclsyntax.Expression) hclsyntax.Expression {
	if tuple, ok := other.(*hclsyntax.TupleConsExpr); ok && len(tuple.Exprs) == 0 {
		return side{wrap(e), cty.List(cty.DynamicPseudoType)}
	}
	if object, ok := other.(*hclsyntax.ObjectConsExpr); ok && len(object.Items) == 0 {
		return side{wrap(e), cty.Map(cty.DynamicPseudoType)}
	}
	return e
}

// argument is given to a function in the form that is quickest to convert.
type argument struct {
	*hclsyntax.ParenthesesExpr
	function string
	position int
}

func (a argument) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := a.Expression.Value(ctx)
	for ; ctx != nil && v.Type().IsTupleType(); ctx = ctx.Parent() {
		if f, ok := ctx.Functions[a.function]; ok {
			if params := f.Params(); a.position < len(params) {
				return Preconvert(params[a.position].Type, v), diags
			} else if rest := f.VarParam(); rest != nil {
				return Preconvert(rest.Type, v), diags
			}
		}
	}
	return v, diags
}

// Preconvert makes a list of a tuple, or a map of an object, if its elements are of one type
// and it is about to be converted to a collection. cty would compare each pair of their types.
func Preconvert(want cty.Type, v cty.Value) cty.Value {
	plain, marks := v.Unmark()
	isList := (want.IsListType() || want.IsSetType()) && v.Type().IsTupleType()
	isMap := want.IsMapType() && v.Type().IsObjectType()
	if !isList && !isMap || !v.IsKnown() || v.IsNull() || plain.LengthInt() < manyElements {
		return v
	}
	elements := plain.AsValueSlice()
	of := elements[0].Type()
	switch {
	case of.HasDynamicTypes() || slices.ContainsFunc(elements, func(e cty.Value) bool { return !e.Type().Equals(of) }):
		return v
	case isMap:
		return cty.MapVal(plain.AsValueMap()).WithMarks(marks)
	}
	return cty.ListVal(elements).WithMarks(marks)
}

// manyElements leaves short tuples to cty, whose errors then name the element at fault.
const manyElements = 100
