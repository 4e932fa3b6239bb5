package expr

import (
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// orderings gives each comparison's answer for less, equal and greater.
var orderings = map[*hclsyntax.Operation][3]bool{
	hclsyntax.OpLessThan:           {true, false, false},
	hclsyntax.OpLessThanOrEqual:    {true, true, false},
	hclsyntax.OpGreaterThan:        {false, false, true},
	hclsyntax.OpGreaterThanOrEqual: {false, true, true},
}

func (c *compiler) unary(e *hclsyntax.UnaryOpExpr) *node {
	operand := c.build(e.Val)
	n := &node{rng: e.Range(), shape: numberOrBoolShape}
	if e.Op == hclsyntax.OpNegate {
		n.eval = numeric(n, literal(value.Int(0), n.rng), operand, operations[hclsyntax.OpSubtract].apply)
		return n
	}
	n.eval = func(env *Env) (value.Value, error) {
		b, err := evalAs(operand, env, value.Value.AsBool)
		return value.Bool(!b), err
	}
	return n
}

func (c *compiler) binary(e *hclsyntax.BinaryOpExpr) *node {
	n := &node{rng: e.Range(), shape: numberOrBoolShape}
	if e.Op == hclsyntax.OpLogicalAnd || e.Op == hclsyntax.OpLogicalOr {
		n.eval = logic(c.guard(e.LHS, c.build), c.guard(e.RHS, c.build), e.Op == hclsyntax.OpLogicalOr)
		return n
	}
	left, right := c.build(e.LHS), c.build(e.RHS)
	if op, ok := operations[e.Op]; ok {
		n.eval = numeric(n, left, right, op.apply)
	} else if answers, ok := orderings[e.Op]; ok {
		n.eval = numeric(n, left, right, func(a, b value.Value) (value.Value, error) {
			return value.Bool(answers[value.Compare(a, b)+1]), nil
		})
	} else {
		n.eval = equality(n, left, right, e.Op == hclsyntax.OpEqual)
	}
	return n
}

func equality(n, left, right *node, want bool) evaluator {
	if right.constant && right.value.IsNull() {
		return func(env *Env) (value.Value, error) {
			v, err := left.eval(env)
			return value.Bool(v.IsNull() == want), err
		}
	}
	return func(env *Env) (value.Value, error) {
		a, err := left.eval(env)
		if err != nil {
			return a, err
		}
		b, err := right.eval(env)
		if isCollection(b) && tooDeep(a) && tooDeep(b) {
			return b, n.blame(limit.ErrNesting)
		}
		return value.Bool(a.Equal(b) == want), err
	}
}

// tooDeep reports whether going through all of v could hold up the engine, as each level reads its text again.
func tooDeep(v value.Value) bool { return isCollection(v) && limit.CheckJSONDepth(v.String()) != nil }

func numeric(n, left, right *node, apply func(a, b value.Value) (value.Value, error)) evaluator {
	return func(env *Env) (value.Value, error) {
		a, err := evalAs(left, env, value.Value.AsNumber)
		if err != nil {
			return a, err
		}
		b, err := evalAs(right, env, value.Value.AsNumber)
		if err != nil {
			return b, err
		}
		v, err := apply(a, b)
		if err != nil {
			return v, n.blame(err)
		}
		return v, nil
	}
}

// logic is || when decisive is true, and && otherwise. Either side can decide, and so hide the other's error.
func logic(left, right *node, decisive bool) evaluator {
	truth := value.Value.AsBool
	if !decisive {
		truth = nullAsFalse
	}
	return func(env *Env) (value.Value, error) {
		a, leftErr := evalAs(left, env, truth)
		if leftErr == nil && a == decisive {
			return value.Bool(decisive), nil
		}
		b, rightErr := evalAs(right, env, truth)
		if leftErr == nil || rightErr == nil && b == decisive {
			return value.Bool(b), rightErr
		}
		return value.Value{}, leftErr
	}
}

// nullAsFalse is how HCL reads an operand of &&.
func nullAsFalse(v value.Value) (bool, error) {
	if v.IsNull() {
		return false, nil
	}
	return v.AsBool()
}
