package limit

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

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
			c.Condition, c.TrueResult, c.FalseResult = m.copy(c.Condition), m.copy(c.TrueResult), m.copy(c.FalseResult)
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

func (m *meter) loop(c *hclsyntax.ForExpr) {
	c.CollExpr, c.ValExpr = m.watch(m.copy(c.CollExpr), m.loopOver), m.element(c.ValExpr)
	c.KeyExpr, c.CondExpr = m.copy(c.KeyExpr), m.copy(c.CondExpr)
}

func (m *meter) call(c *hclsyntax.FunctionCallExpr) {
	name, position, expanded := c.Name, -1, c.ExpandFinal
	c.Args = each(c.Args, func(arg hclsyntax.Expression) hclsyntax.Expression {
		if position++; expanded {
			return m.copy(arg)
		}
		return argument{&hclsyntax.ParenthesesExpr{Expression: m.copy(arg), SrcRange: arg.Range()}, name, position}
	})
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
				return Towards(params[a.position].Type, v), diags
			} else if rest := f.VarParam(); rest != nil {
				return Towards(rest.Type, v), diags
			}
		}
	}
	return v, diags
}

// Towards makes a list of a tuple, or a map of an object, if its elements are of one type
// and it is about to be converted to a collection. cty would compare each pair of their types.
func Towards(want cty.Type, v cty.Value) cty.Value {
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
