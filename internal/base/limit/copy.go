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
