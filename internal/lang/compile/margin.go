package compile

import (
	"math"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
)

// Margin tells how far a condition is from changing. A nil one has no answer.
type Margin struct {
	// A comparison has a figure and a limit, which is a floor or a ceiling.
	figure, limit *expr.Expr
	floor         bool
	// Conditions joined by && or || have parts.
	parts  [2]*Margin
	either bool
}

// margin takes apart a condition that has compiled.
func (c *compiler) margin(e hcl.Expression, scope expr.Scope) *Margin {
	op, ok := syntax.Unwrap(e).(*hclsyntax.BinaryOpExpr)
	if !ok {
		return nil
	}
	m := &Margin{either: op.Op == hclsyntax.OpLogicalOr}
	switch op.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		m.parts = [2]*Margin{c.margin(op.LHS, scope), c.margin(op.RHS, scope)}
		return m
	case hclsyntax.OpGreaterThan, hclsyntax.OpGreaterThanOrEqual:
		m.floor = true
	case hclsyntax.OpLessThan, hclsyntax.OpLessThanOrEqual:
	default:
		return nil
	}
	m.figure, m.limit = c.expression("condition", op.LHS, scope, nil), c.expression("condition", op.RHS, scope, nil)
	// With the figure beside it, a margin would give away a secret limit.
	if m.figure == nil || m.limit == nil || m.figure.Sensitive() || m.limit.Sensitive() {
		return nil
	}
	if _, constant := m.figure.Constant(); constant {
		m.figure, m.limit, m.floor = m.limit, m.figure, !m.floor
	}
	return m
}

// Of returns a model.Reading's Margin, given whether the condition held. Of
// comparisons joined by && it is the least, and by || the greatest.
func (m *Margin) Of(env *expr.Env, held bool) *float64 {
	room, ok := m.room(env)
	// A part that has no margin may have decided.
	if !ok || held && room < 0 || !held && room > 0 {
		return nil
	}
	return &room
}

func (m *Margin) room(env *expr.Env) (float64, bool) {
	if m == nil {
		return 0, false
	}
	if m.figure == nil {
		a, hasA := m.parts[0].room(env)
		b, hasB := m.parts[1].room(env)
		if !hasB || hasA && (a > b) == m.either {
			return a, hasA
		}
		return b, true
	}
	figure, figureErr := m.figure.Float(env)
	limit, limitErr := m.limit.Float(env)
	room := (limit - figure) / math.Abs(limit)
	if m.floor {
		room = (figure - limit) / math.Abs(limit)
	}
	return room, figureErr == nil && limitErr == nil && !math.IsInf(room, 0) && !math.IsNaN(room)
}
