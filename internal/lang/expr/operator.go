package expr

import (
	"errors"
	"math"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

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

func (c *compiler) buildUnary(e *hclsyntax.UnaryOpExpr) *node {
	operand := c.build(e.Val)
	n := &node{rng: e.Range(), typ: numberOrBoolType}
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

func (c *compiler) buildBinary(e *hclsyntax.BinaryOpExpr) *node {
	n := &node{rng: e.Range(), typ: numberOrBoolType}
	if e.Op == hclsyntax.OpLogicalAnd || e.Op == hclsyntax.OpLogicalOr {
		n.eval = logical(c.guard(e.LHS, c.build), c.guard(e.RHS, c.build), e.Op == hclsyntax.OpLogicalOr)
		return n
	}
	left, right := c.build(e.LHS), c.build(e.RHS)
	if op, ok := operations[e.Op]; ok {
		n.eval = numeric(n, left, right, op.apply)
	} else if results, ok := orderings[e.Op]; ok {
		n.eval = numeric(n, left, right, func(a, b value.Value) (value.Value, error) {
			return value.Bool(results[value.Compare(a, b)+1]), nil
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
		if isCollection(b) && isTooDeep(a) && isTooDeep(b) {
			return b, n.wrapError(limit.ErrNesting)
		}
		return value.Bool(a.Equal(b) == want), err
	}
}

// isTooDeep reports whether walking all of v could stall the engine, since each level of nesting rescans its text.
func isTooDeep(v value.Value) bool { return isCollection(v) && limit.CheckJSONDepth(v.String()) != nil }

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
			return v, n.wrapError(err)
		}
		return v, nil
	}
}

// logical evaluates || if isOr is set, and otherwise &&. If either side decides, the other side's error is hidden.
func logical(left, right *node, isOr bool) evaluator {
	toBool := value.Value.AsBool
	if !isOr {
		toBool = nullAsFalse
	}
	return func(env *Env) (value.Value, error) {
		a, leftErr := evalAs(left, env, toBool)
		if leftErr == nil && a == isOr {
			return value.Bool(isOr), nil
		}
		b, rightErr := evalAs(right, env, toBool)
		if leftErr == nil || rightErr == nil && b == isOr {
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

// maxExactFloat is the magnitude below which a float64 holds every whole number.
const maxExactFloat = 1 << 53

var errDivision = errors.New("division by zero")

// operation is one arithmetic operator, implemented three ways. The cheapest that is exact is used.
type operation struct {
	// integer returns false if the result is not an int64.
	integer func(a, b int64) (int64, bool)
	// scaled gives the result for a/scale and b/scale, as a fraction.
	scaled  func(a, b, scale float64) (numerator, denominator float64)
	big     func(a, b cty.Value) cty.Value
	divides bool
}

var operations = map[*hclsyntax.Operation]operation{
	hclsyntax.OpAdd: {
		integer: func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) },
		scaled:  func(a, b, scale float64) (float64, float64) { return a + b, scale },
		big:     cty.Value.Add,
	},
	hclsyntax.OpSubtract: {
		integer: func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		scaled:  func(a, b, scale float64) (float64, float64) { return a - b, scale },
		big:     cty.Value.Subtract,
	},
	hclsyntax.OpMultiply: {
		integer: func(a, b int64) (int64, bool) { return a * b, math.Abs(float64(a)*float64(b)) < 1<<62 },
		scaled:  func(a, b, scale float64) (float64, float64) { return a * b, scale * scale },
		big:     cty.Value.Multiply,
	},
	hclsyntax.OpDivide: {
		integer: func(a, b int64) (int64, bool) { return a / b, a%b == 0 && a != math.MinInt64 },
		scaled:  func(a, b, _ float64) (float64, float64) { return a, b },
		big:     cty.Value.Divide,
		divides: true,
	},
	hclsyntax.OpModulo: {
		integer: func(a, b int64) (int64, bool) { return a % b, true },
		scaled:  func(a, b, scale float64) (float64, float64) { return math.Mod(a, b), scale },
		big:     cty.Value.Modulo,
		divides: true,
	},
}

func (op operation) apply(a, b value.Value) (value.Value, error) {
	x, errX := a.AsFloat()
	y, errY := b.AsFloat()
	switch {
	case errX != nil || errY != nil:
		return value.Value{}, errRange
	case op.divides && y == 0:
		return value.Value{}, errDivision
	case a.Kind() == value.KindInt && b.Kind() == value.KindInt:
		i, _ := a.AsInt()
		j, _ := b.AsInt()
		if n, ok := op.integer(i, j); ok {
			return value.Int(n), nil
		}
	}
	isLong := a.Kind() == value.KindJSON || b.Kind() == value.KindJSON // too many digits for an int64 or a float64
	if !isLong && math.Abs(x) < maxExactFloat && math.Abs(y) < maxExactFloat {
		numerator, denominator := op.scaled(commonScale(x, y))
		if f := numerator / denominator; math.Abs(f) < maxExactFloat {
			return value.Float(f), nil
		}
	}
	return FromCty(op.big(toCty(a), toCty(b)))
}

// commonScale turns short decimals into whole numbers over one power of ten, so
// that 0.1 + 0.2 is 0.3 and 19.99 * 100 is 1999. Other numbers stay as they are.
func commonScale(x, y float64) (a, b, scale float64) {
	for scale = 1; scale <= 1e9; scale *= 10 {
		a, b = math.Round(x*scale), math.Round(y*scale)
		if a/scale == x && b/scale == y && max(math.Abs(a), math.Abs(b)) < maxExactFloat/2 {
			return a, b, scale
		}
	}
	return x, y, 1
}

func (c *compiler) buildConditional(e *hclsyntax.ConditionalExpr, build func(hcl.Expression) *node) *node {
	condition := c.build(e.Condition)
	side := func(e hcl.Expression, when bool) *node {
		if condition.constant && condition.value == value.Bool(when) {
			return build(e)
		}
		return c.guard(e, build)
	}
	yes, no := side(e.TrueResult, true), side(e.FalseResult, false)
	c.indexConstants(yes, no)
	n := &node{rng: e.Range()}
	if yes.typ == stringType || no.typ == stringType {
		n.typ = stringType
	} else if yes.typ == no.typ {
		n.typ = yes.typ
	}
	yes, no = unifyBranch(yes, no), unifyBranch(no, yes)
	choose := func(env *Env) (*node, error) {
		b, err := evalAs(condition, env, value.Value.AsBool)
		if b {
			return yes, err
		}
		return no, err
	}
	n.eval = func(env *Env) (value.Value, error) {
		chosen, err := choose(env)
		if err != nil {
			return value.Value{}, err
		}
		return chosen.eval(env)
	}
	n.json = func(dst []byte, env *Env) ([]byte, error) {
		chosen, err := choose(env)
		if err != nil {
			return dst, err
		}
		return chosen.appendJSON(dst, env)
	}
	return n
}

// unifyBranch converts one result of a ?: to the type that it shares with the other, as HCL does: true ? 1 : "a" is
// "1". It does not if they share no type, or if the other is a collection that fails (HCL would use its other
// elements).
func unifyBranch(side, other *node) *node {
	sideIsNull := side.constant && side.value.IsNull()
	otherIsNull := other.constant && other.typ != stringType && other.value.IsNull()
	if other.typ == numberOrBoolType || sideIsNull || otherIsNull || side.typ == stringType && side.json != nil {
		return side
	}
	n := &node{rng: side.rng, eval: func(env *Env) (value.Value, error) {
		v, err := side.eval(env)
		if err != nil || v.IsNull() || v.Kind() == value.KindString {
			return v, err
		}
		if other.typ == stringType {
			return unify(v, value.String("")), nil
		}
		if w, err := other.eval(env); err == nil {
			v = unify(v, w)
		}
		return v, nil
	}}
	if side.constant && other.constant {
		v, _ := n.eval(nil) // constants neither fail nor look at their Env
		return literal(v, side.rng)
	}
	return n
}
