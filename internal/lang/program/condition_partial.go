package program

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// PartialCondition evaluates a guardrail's condition in three-valued logic, for when some of its figures are not known
// yet. Those figures are given as unknown cty values.
type PartialCondition struct {
	condition hclsyntax.Expression
	constants *hcl.EvalContext
	// ChecksForNull is set if the condition may handle missing figures itself: it contains a null, a `for` with an `if`,
	// or a function that takes a default.
	ChecksForNull bool
}

var errPartial = errors.New("a part of the condition has no value for these figures")

// NewPartialCondition wraps a condition that has compiled.
func NewPartialCondition(condition hclsyntax.Expression, constants *hcl.EvalContext) *PartialCondition {
	p := &PartialCondition{condition: condition, constants: constants}
	syntax.Visit(condition, func(node hclsyntax.Node) {
		p.ChecksForNull = p.ChecksForNull || checksForNull(node)
	})
	return p
}

func checksForNull(node hclsyntax.Node) bool {
	switch node := node.(type) {
	case *hclsyntax.LiteralValueExpr:
		return node.Val.IsNull()
	case *hclsyntax.ForExpr:
		return node.CondExpr != nil
	case *hclsyntax.FunctionCallExpr:
		return slices.Contains([]string{"can", "coalesce", "lookup", "try"}, node.Name)
	}
	return false
}

// Decide returns whether the condition holds, or nil if that depends on an unknown figure.
// It returns an error only if the condition is undecided and a part of it failed.
func (p *PartialCondition) Decide(metrics cty.Value) (*bool, error) {
	ctx := p.constants.NewChild()
	ctx.Variables = map[string]cty.Value{"metrics": metrics}
	ctx.Functions = partialFunctions
	evaluation := &partialEvaluation{ctx: ctx}
	result, err := convert.Convert(evaluation.evaluate(p.condition), cty.Bool)
	switch {
	case err == nil && result.IsKnown() && !result.IsNull():
		return new(result.True()), nil
	case err != nil || evaluation.failed:
		return nil, errPartial
	}
	return nil, nil
}

type partialEvaluation struct {
	ctx *hcl.EvalContext
	// failed is set once a part could not be evaluated. That part counts as unknown.
	failed bool
}

// evaluate handles the operators itself, since HCL returns unknown for any ?: or sum that has an unknown operand.
func (p *partialEvaluation) evaluate(e hclsyntax.Expression) cty.Value {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return p.evaluate(e.Expression)
	case *hclsyntax.UnaryOpExpr:
		return p.evaluateWithHCL(&hclsyntax.UnaryOpExpr{Op: e.Op, Val: asLiteral(p.evaluate(e.Val))})
	case *hclsyntax.BinaryOpExpr:
		left, right := p.evaluate(e.LHS), p.evaluate(e.RHS)
		if addsFigures(e) && (!left.IsKnown() || !right.IsKnown()) {
			return atLeast(lowerBound(left).Add(lowerBound(right)))
		}
		if e.Op == hclsyntax.OpLessThan && isKnownAtLeast(left, right) {
			return cty.False
		}
		return p.evaluateWithHCL(&hclsyntax.BinaryOpExpr{Op: e.Op, LHS: asLiteral(left), RHS: asLiteral(right)})
	case *hclsyntax.ConditionalExpr:
		return p.evaluateConditional(e)
	}
	return p.evaluateWithHCL(e)
}

func (p *partialEvaluation) evaluateConditional(e *hclsyntax.ConditionalExpr) cty.Value {
	switch condition := p.evaluate(e.Condition); {
	case condition.RawEquals(cty.True):
		return p.evaluate(e.TrueResult)
	case condition.RawEquals(cty.False):
		return p.evaluate(e.FalseResult)
	}
	ifTrue, ifFalse := p.evaluate(e.TrueResult), p.evaluate(e.FalseResult)
	if ifTrue.RawEquals(ifFalse) {
		return ifTrue
	}
	return cty.DynamicVal
}

func (p *partialEvaluation) evaluateWithHCL(e hclsyntax.Expression) cty.Value {
	v, diags := limit.Evaluate(e, p.ctx)
	v, _ = v.UnmarkDeep()
	if diags.HasErrors() || v.RawEquals(cty.PositiveInfinity) || v.RawEquals(cty.NegativeInfinity) {
		p.failed = true
		return cty.DynamicVal
	}
	return v
}

func asLiteral(v cty.Value) hclsyntax.Expression { return &hclsyntax.LiteralValueExpr{Val: v} }

// addsFigures reports whether e is a sum of figures that cannot be negative. Only outcomes and measures can be.
func addsFigures(e *hclsyntax.BinaryOpExpr) bool {
	neverNegative := func(operand hcl.Expression) bool {
		switch operand := syntax.Unwrap(operand).(type) {
		case *hclsyntax.BinaryOpExpr:
			return addsFigures(operand)
		case *hclsyntax.ScopeTraversalExpr:
			section, _ := syntax.NameAt(operand.Traversal, 1)
			return operand.Traversal.RootName() == "metrics" && section != "outcome" && section != "measure"
		}
		return false
	}
	return e.Op == hclsyntax.OpAdd && neverNegative(e.LHS) && neverNegative(e.RHS)
}

// lowerBound returns the smallest possible value of a figure, or of a sum of figures.
func lowerBound(v cty.Value) cty.Value {
	if v.Type() != cty.Number || v.IsNull() {
		return cty.Zero
	}
	bound, _ := v.Range().NumberLowerBound()
	if !bound.IsKnown() || bound.LessThan(cty.Zero).True() {
		return cty.Zero
	}
	return bound
}

// isKnownAtLeast reports whether an unknown number is certainly >= ceiling. HCL detects only the strict case, >.
func isKnownAtLeast(number, ceiling cty.Value) bool {
	if number.IsKnown() || number.Type() != cty.Number || ceiling.Type() != cty.Number || ceiling.IsNull() {
		return false
	}
	bound, _ := number.Range().NumberLowerBound()
	return bound.GreaterThanOrEqualTo(ceiling).RawEquals(cty.True)
}

func atLeast(bound cty.Value) cty.Value {
	return cty.UnknownVal(cty.Number).Refine().NotNull().NumberRangeLowerBound(bound, true).NewValue()
}

func atMost(bound cty.Value) cty.Value {
	return cty.UnknownVal(cty.Number).Refine().NotNull().NumberRangeUpperBound(bound, true).NewValue()
}

// partialFunctions replace the functions whose known arguments can decide a condition without the unknown ones.
var partialFunctions = map[string]function.Function{
	"alltrue": partialQuantifier(false),
	"anytrue": partialQuantifier(true),
	"max":     partialExtreme(cty.Value.GreaterThan, atLeast),
	"min":     partialExtreme(cty.Value.LessThan, atMost),
}

// partialQuantifier makes anytrue (decisive is true) or alltrue. A null element counts as false.
func partialQuantifier(decisive bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.List(cty.Bool)}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			result := cty.BoolVal(!decisive)
			for _, element := range args[0].AsValueSlice() {
				if !element.IsKnown() {
					result = cty.UnknownVal(cty.Bool)
				} else if element.RawEquals(cty.True) == decisive {
					return cty.BoolVal(decisive), nil
				}
			}
			return result, nil
		},
	})
}

// partialExtreme makes max or min. With unknown arguments, the known ones still bound the result.
func partialExtreme(isBeyond func(a, b cty.Value) cty.Value, bounded func(cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Name: "numbers", Type: cty.Number, AllowUnknown: true},
		Type:     function.StaticReturnType(cty.Number),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			known := slices.DeleteFunc(slices.Clone(args), func(v cty.Value) bool { return !v.IsKnown() })
			if len(known) == 0 {
				return cty.UnknownVal(cty.Number), nil
			}
			extreme := known[0]
			for _, v := range known {
				if isBeyond(v, extreme).True() {
					extreme = v
				}
			}
			if len(known) < len(args) {
				return bounded(extreme), nil
			}
			return extreme, nil
		},
	})
}
