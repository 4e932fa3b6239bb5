package compile

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// margin takes apart a condition that has compiled.
func (c *compiler) margin(e hcl.Expression, scope expr.Scope) *program.Margin {
	op, ok := syntax.Unwrap(e).(*hclsyntax.BinaryOpExpr)
	if !ok {
		return nil
	}
	m := &program.Margin{IsOr: op.Op == hclsyntax.OpLogicalOr}
	switch op.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		m.Parts = [2]*program.Margin{c.margin(op.LHS, scope), c.margin(op.RHS, scope)}
		return m
	case hclsyntax.OpGreaterThan, hclsyntax.OpGreaterThanOrEqual:
		m.IsLowerLimit = true
	case hclsyntax.OpLessThan, hclsyntax.OpLessThanOrEqual:
	default:
		return nil
	}
	m.Figure, m.Limit = c.expression("condition", op.LHS, scope, nil), c.expression("condition", op.RHS, scope, nil)
	// With the figure beside it, a margin would give away a secret limit.
	if m.Figure == nil || m.Limit == nil || m.Figure.Sensitive() || m.Limit.Sensitive() {
		return nil
	}
	if _, constant := m.Figure.Constant(); constant {
		m.Figure, m.Limit, m.IsLowerLimit = m.Limit, m.Figure, !m.IsLowerLimit
	}
	return m
}
