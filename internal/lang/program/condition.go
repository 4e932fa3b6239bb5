package program

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// Threshold judges a run by its metrics, which Condition reads from Env.Result.
type Threshold struct {
	Name string
	// Condition is nil if it reads a secret and the configuration could not be unsealed.
	Condition *expr.Expr
	// Source is the condition as written.
	Source string
	// Window is the part of the run that the threshold applies to. The zero Window is all of it.
	Window state.Window
	// TotalSessions holds each population's total_sessions, in the built-in DeliveredThreshold only.
	TotalSessions map[string]int64
	// Unverified holds the paths in Condition that end in a kind of error or a failure reason that may be misspelled.
	Unverified [][]string

	// BuiltIn marks a threshold that every simulation has, unless it declares one of the same name.
	BuiltIn bool
	Syntax  ConditionSyntax
}

// The names of the built-in thresholds.
const (
	ErrorsThreshold    = "errors"
	SessionsThreshold  = "sessions"
	DeliveredThreshold = "delivered"
)

// SessionsWithOwnErrors is the condition of the built-in SessionsThreshold if the simulation declares its own
// ErrorsThreshold. Failed actions then have the user's limit, so the sessions that they end are not counted again.
const SessionsWithOwnErrors = "metrics.sessions.behavior_failure_rate <= 0.01"

// ExcusesFailedActions reports whether t is the built-in threshold with the condition SessionsWithOwnErrors.
func (t *Threshold) ExcusesFailedActions() bool {
	return t.BuiltIn && t.Source == SessionsWithOwnErrors
}

// StoredThreshold is a threshold that can be evaluated without its configuration. It holds no secret.
type StoredThreshold struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	// Condition has the values of variables, locals and files written in. It is empty if one of them is sensitive.
	Condition string `json:"condition,omitempty"`
	// File and Line say where the condition is written.
	File          string           `json:"file"`
	Line          int              `json:"line"`
	Window        state.Window     `json:"window,omitzero"`
	TotalSessions map[string]int64 `json:"total_sessions,omitempty"`
	Unverified    [][]string       `json:"unverified,omitempty"`
	BuiltIn       bool             `json:"built_in,omitempty"`
	// Module is that of ConditionSyntax.
	Module string `json:"module,omitempty"`
}

// ConditionSyntax is a condition's syntax tree and source file, with the constants that it can read.
type ConditionSyntax struct {
	Expr      hcl.Expression
	File      []byte
	Constants *hcl.EvalContext
	// Module starts the full names of the blocks that the text names, such as "shop.". It is "" outside a module.
	Module string
}

// Stored returns the threshold in the form that can be stored.
func (t *Threshold) Stored() StoredThreshold {
	at := t.Condition.Range()
	stored := StoredThreshold{
		Name: t.Name, Source: t.Source, File: at.Filename, Line: at.Start.Line, Module: t.Syntax.Module,
		Window: t.Window, TotalSessions: t.TotalSessions, Unverified: t.Unverified, BuiltIn: t.BuiltIn,
	}
	switch {
	case t.BuiltIn:
		stored.Condition = t.Source
	case !t.Condition.Sensitive():
		stored.Condition = t.Syntax.withValues()
	}
	return stored
}

// withValues returns the condition's text with the value of each constant in its place, or "" if one is sensitive.
func (w ConditionSyntax) withValues() string {
	var references []hclsyntax.Expression
	syntax.Visit(w.Expr, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			references = append(references, n)
		case *hclsyntax.FunctionCallExpr:
			if slices.Contains(syntax.FileFunctions, n.Name) {
				references = append(references, n)
			}
		}
	})
	slices.SortStableFunc(references, func(a, b hclsyntax.Expression) int {
		return cmp.Compare(a.Range().Start.Byte, b.Range().Start.Byte)
	})
	var text strings.Builder
	copiedTo := w.Expr.Range().Start.Byte
	for _, reference := range references {
		at := reference.Range()
		v, diags := limit.Evaluate(reference, w.Constants)
		if diags.HasErrors() || at.Start.Byte < copiedTo {
			continue // a figure, a loop variable, or part of a call that is already replaced
		}
		if v.ContainsMarked() {
			return ""
		}
		text.Write(w.File[copiedTo:at.Start.Byte])
		text.WriteString("(" + string(hclwrite.TokensForValue(hclspec.ReferencesAsText(v)).Bytes()) + ")")
		copiedTo = at.End.Byte
	}
	text.Write(w.File[copiedTo:w.Expr.Range().End.Byte])
	return text.String()
}

// Guardrail is a condition that must stay true during a run.
type Guardrail struct {
	Name string
	// Condition reads the metrics of the last Window from Env.Result. It is nil with a Probe.
	Condition *expr.Expr
	// Margin says how close Condition is to a breach.
	Margin *Margin
	// Partial is Condition for when some of its figures are not known.
	Partial *PartialCondition
	// Source is the condition as written.
	Source     string
	Window     time.Duration
	MinSamples int64
	OnBreach   state.BreachAction
	// Probe is the client that sends the probe, or nil for a guardrail over metrics. Its one Background has one action,
	// whose Condition is the guardrail's. That action is in Simulation.Actions, but reports no metrics of the load.
	Probe *Client
}

// Margin measures how close a condition is to changing its result. It is nil for a condition that cannot be measured.
type Margin struct {
	// Figure and Limit are the two sides of a comparison.
	Figure, Limit *expr.Expr
	IsLowerLimit  bool
	// Parts are the operands of && or ||.
	Parts [2]*Margin
	IsOr  bool
}

// Evaluate returns the distance from the figure to its limit, as a fraction of the limit, or nil. It is negative for a
// breach. For && it is the smaller of the operands' margins, and for || the larger. holds is the condition's result.
func (m *Margin) Evaluate(env *expr.Env, holds bool) *float64 {
	margin, ok := m.headroom(env)
	// If the sign disagrees with the result, an operand without a margin decided it.
	if !ok || holds && margin < 0 || !holds && margin > 0 {
		return nil
	}
	return &margin
}

func (m *Margin) headroom(env *expr.Env) (float64, bool) {
	if m == nil {
		return 0, false
	}
	if m.Figure == nil {
		a, hasA := m.Parts[0].headroom(env)
		b, hasB := m.Parts[1].headroom(env)
		if !hasB || hasA && (a > b) == m.IsOr {
			return a, hasA
		}
		return b, true
	}
	figure, figureErr := m.Figure.Float(env)
	bound, limitErr := m.Limit.Float(env)
	margin := (bound - figure) / math.Abs(bound)
	if m.IsLowerLimit {
		margin = (figure - bound) / math.Abs(bound)
	}
	return margin, figureErr == nil && limitErr == nil && !math.IsInf(margin, 0) && !math.IsNaN(margin)
}

// PartialCondition evaluates a guardrail's condition to true, false or undecided, while some figures are unknown.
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

// addsFigures reports whether e is a sum of figures that are never negative: any but outcomes and measures.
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

// partialQuantifier makes anytrue if isAny is set, and otherwise alltrue. A null element counts as false.
func partialQuantifier(isAny bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "list", Type: cty.List(cty.Bool)}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			result := cty.BoolVal(!isAny)
			for _, element := range args[0].AsValueSlice() {
				if !element.IsKnown() {
					result = cty.UnknownVal(cty.Bool)
				} else if element.RawEquals(cty.True) == isAny {
					return cty.BoolVal(isAny), nil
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
