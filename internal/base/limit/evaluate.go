package limit

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const tooLargeSummary = "Expression too large"

// IsExceeded reports whether a diagnostic from Evaluate says that a limit was exceeded.
func IsExceeded(d *hcl.Diagnostic) bool { return d.Summary == tooLargeSummary }

// Evaluate is e.Value(ctx), within the limits. HCL's evaluator has no hooks, so it runs on an instrumented copy of the
// expression, whose nodes report their values to a meter.
func Evaluate(e hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return new(meter).evaluate(e, ctx)
}

func (m *meter) evaluate(e hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	root, native := e.(hclsyntax.Expression)
	if !native {
		return e.Value(ctx)
	}
	// A call's result counts towards the limits, except for a data file, which is bounded by its size.
	if funcCall, ok := root.(*hclsyntax.FunctionCallExpr); ok && funcCall.Name != "csv" && funcCall.Name != "filebase64" {
		root = m.instrumentStored(root, 0)
	} else {
		root = m.instrument(root)
	}
	v, diags := root.Value(ctx)
	if m.exceeded != nil { // even if a try() has hidden the failure
		diag := errorAt(e.Range(), tooLargeSummary, "This cannot be evaluated: %v.", m.exceeded)
		return cty.DynamicVal, hcl.Diagnostics{diag}
	}
	return v, diags
}

// meter counts the work and the memory of one evaluation.
type meter struct {
	iterations, values, bytes int
	// depth is the number of lists and objects around the node that is being instrumented.
	depth int
	// enclosingLoop is the innermost loop around the node that is being instrumented, or nil.
	enclosingLoop *loop
	exceeded      error
}

// observedExpr is a node that passes its value to onValue. Once a limit is exceeded it returns unknown without
// evaluating anything, so that the enclosing expression ends quickly.
type observedExpr struct {
	*hclsyntax.ParenthesesExpr
	meter   *meter
	onValue func(cty.Value)
}

func (w observedExpr) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if w.meter.exceeded == nil {
		v, diags := w.Expression.Value(ctx)
		w.onValue(v)
		if w.meter.exceeded == nil {
			return v, diags
		}
	}
	return cty.DynamicVal, nil
}

func (m *meter) observe(e hclsyntax.Expression, onValue func(cty.Value)) hclsyntax.Expression {
	return observedExpr{wrap(e), m, onValue}
}

func (m *meter) require(within bool, err error) {
	if !within && m.exceeded == nil {
		m.exceeded = err
	}
}

// instrumentStored instruments a node whose value becomes part of the result, levels deeper than m.depth. A value that
// is used twice shares its memory but counts twice, since every reader will walk it twice.
func (m *meter) instrumentStored(e hclsyntax.Expression, levels int) hclsyntax.Expression {
	m.depth += levels
	defer func() { m.depth -= levels }()
	depth := m.depth
	switch e.(type) {
	case *hclsyntax.TupleConsExpr, *hclsyntax.ObjectConsExpr, *hclsyntax.ForExpr,
		*hclsyntax.TemplateExpr, *hclsyntax.TemplateJoinExpr:
		return m.observe(m.instrument(e), func(cty.Value) { m.count(cty.True, depth) }) // its parts count themselves
	}
	return m.observe(m.instrument(e), func(v cty.Value) { m.count(v, depth) })
}

// count adds v and its elements to the totals. depth is the number of collections around v.
func (m *meter) count(v cty.Value, depth int) {
	v, _ = v.Unmark()
	m.values++
	switch {
	case !v.IsKnown() || v.IsNull():
	case v.Type() == cty.String:
		m.bytes += len(v.AsString())
	case v.CanIterateElements():
		m.require(depth < Nesting, ErrNesting)
		for it := v.ElementIterator(); m.exceeded == nil && it.Next(); {
			_, element := it.Element()
			m.count(element, depth+1)
		}
	}
	m.require(m.values <= maxValues, errValues)
	m.require(m.bytes <= DataBytes, ErrText)
}

func (m *meter) checkNumber(v cty.Value) {
	v, _ = v.Unmark()
	if v.IsKnown() && !v.IsNull() && v.Type() == cty.Number {
		exponent := v.AsBigFloat().MantExp(nil)
		m.require(max(exponent, -exponent) <= NumberBits, errNumber)
	}
}

// instrument returns a copy of e in which each node that can grow is observed. Other code reads e, so e is not changed.
func (m *meter) instrument(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		m.checkNumber(e.Val)
	case *hclsyntax.ParenthesesExpr:
		return clone(e, func(c *hclsyntax.ParenthesesExpr) { c.Expression = m.instrument(c.Expression) })
	case *hclsyntax.RelativeTraversalExpr:
		return clone(e, func(c *hclsyntax.RelativeTraversalExpr) { c.Source = m.instrument(c.Source) })
	case *hclsyntax.IndexExpr:
		return clone(e, func(c *hclsyntax.IndexExpr) { m.instrumentAll(&c.Collection, &c.Key) })
	case *hclsyntax.SplatExpr:
		return clone(e, func(c *hclsyntax.SplatExpr) { m.instrumentAll(&c.Source, &c.Each) })
	case *hclsyntax.UnaryOpExpr:
		return m.observe(clone(e, func(c *hclsyntax.UnaryOpExpr) { c.Val = m.instrument(c.Val) }), m.checkNumber)
	case *hclsyntax.BinaryOpExpr:
		return m.observe(clone(e, func(c *hclsyntax.BinaryOpExpr) { m.instrumentAll(&c.LHS, &c.RHS) }), m.checkNumber)
	case *hclsyntax.ConditionalExpr:
		return clone(e, func(c *hclsyntax.ConditionalExpr) {
			c.Condition = m.instrument(c.Condition)
			c.TrueResult = preconvertBranch(e.FalseResult, m.instrument(e.TrueResult))
			c.FalseResult = preconvertBranch(e.TrueResult, m.instrument(e.FalseResult))
		})
	case *hclsyntax.TemplateWrapExpr:
		return clone(e, func(c *hclsyntax.TemplateWrapExpr) { c.Wrapped = m.instrument(c.Wrapped) })
	case *hclsyntax.TemplateJoinExpr:
		return clone(e, func(c *hclsyntax.TemplateJoinExpr) { c.Tuple = m.instrument(c.Tuple) })
	case *hclsyntax.TemplateExpr:
		return clone(e, func(c *hclsyntax.TemplateExpr) { c.Parts = mapSlice(c.Parts, m.instrumentTemplatePart) })
	case *hclsyntax.TupleConsExpr:
		return clone(e, func(c *hclsyntax.TupleConsExpr) { c.Exprs = mapSlice(c.Exprs, m.instrumentElement) })
	case *hclsyntax.ObjectConsExpr:
		return clone(e, func(c *hclsyntax.ObjectConsExpr) { c.Items = mapSlice(c.Items, m.instrumentItem) })
	case *hclsyntax.ObjectConsKeyExpr:
		return clone(e, func(c *hclsyntax.ObjectConsKeyExpr) { c.Wrapped = m.instrument(c.Wrapped) })
	case *hclsyntax.ForExpr:
		return clone(e, m.instrumentLoop)
	case *hclsyntax.FunctionCallExpr:
		return m.observe(clone(e, m.instrumentCall), m.checkNumber)
	}
	return e
}

func (m *meter) instrumentAll(fields ...*hclsyntax.Expression) {
	for _, field := range fields {
		*field = m.instrument(*field)
	}
}

// wrap returns a node to embed in our own node types, since hclsyntax.Expression has unexported methods.
func wrap(e hclsyntax.Expression) *hclsyntax.ParenthesesExpr {
	return &hclsyntax.ParenthesesExpr{Expression: e, SrcRange: e.Range()}
}

// clone returns a shallow copy of a node, with a change applied to the copy.
func clone[Node any](original *Node, change func(*Node)) *Node {
	c := *original
	change(&c)
	return &c
}

func mapSlice[T any](list []T, change func(T) T) []T {
	changed := make([]T, len(list))
	for i, element := range list {
		changed[i] = change(element)
	}
	return changed
}

func (m *meter) instrumentElement(e hclsyntax.Expression) hclsyntax.Expression {
	return m.instrumentStored(e, 1)
}

func (m *meter) instrumentItem(item hclsyntax.ObjectConsItem) hclsyntax.ObjectConsItem {
	return hclsyntax.ObjectConsItem{KeyExpr: m.instrument(item.KeyExpr), ValueExpr: m.instrumentElement(item.ValueExpr)}
}

// instrumentTemplatePart instruments a part of a template, which counts as bytes but not as a value.
func (m *meter) instrumentTemplatePart(e hclsyntax.Expression) hclsyntax.Expression {
	return m.observe(m.instrument(e), func(v cty.Value) {
		if v.Type() == cty.String {
			m.values--
			m.count(v, 0)
		}
	})
}

// loop is a for expression, as seen by the loops nested in it.
type loop struct {
	outer *loop
	names []string
	// iterations is how often the body will run in total, or 0 if that is not known in advance.
	iterations int
}

func (l *loop) binds(t hcl.Traversal) bool {
	return l != nil && (slices.Contains(l.names, t.RootName()) || l.outer.binds(t))
}

// instrumentLoop counts a loop's iterations when the loop starts. If its collection does not depend on the outer loops,
// the overall total is known in their first iteration, so an excessive total fails at once.
func (m *meter) instrumentLoop(c *hclsyntax.ForExpr) {
	l := &loop{outer: m.enclosingLoop, names: []string{c.KeyVar, c.ValVar}}
	invariant := l.outer == nil || !slices.ContainsFunc(c.CollExpr.Variables(), l.outer.binds)
	c.CollExpr = m.observe(m.instrument(c.CollExpr), func(v cty.Value) {
		v, _ = v.Unmark()
		if !v.IsKnown() || v.IsNull() || !v.CanIterateElements() {
			return
		}
		expected := v.LengthInt()
		m.iterations += expected
		if !invariant {
			expected = 0
		} else if l.outer != nil {
			expected *= l.outer.iterations
		}
		m.require(max(m.iterations, expected) <= Iterations, ErrIterations)
		if c.CondExpr == nil {
			l.iterations = expected
		}
	})
	m.enclosingLoop = l
	c.KeyExpr, c.ValExpr, c.CondExpr = m.instrument(c.KeyExpr), m.instrumentElement(c.ValExpr), m.instrument(c.CondExpr)
	m.enclosingLoop = l.outer
}

func (m *meter) instrumentCall(c *hclsyntax.FunctionCallExpr) {
	c.Args = mapSlice(c.Args, m.instrument)
	if !c.ExpandFinal {
		for i, arg := range c.Args {
			c.Args[i] = callArgument{wrap(arg), c.Name, i}
		}
	}
}

// conditionalBranch is a branch of a ?: whose other branch is [] or {}. HCL will convert it to a list or a map.
type conditionalBranch struct {
	*hclsyntax.ParenthesesExpr
	want cty.Type
}

func (s conditionalBranch) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := s.Expression.Value(ctx)
	return Preconvert(s.want, v), diags
}

func preconvertBranch(other, e hclsyntax.Expression) hclsyntax.Expression {
	if tuple, ok := other.(*hclsyntax.TupleConsExpr); ok && len(tuple.Exprs) == 0 {
		return conditionalBranch{wrap(e), cty.List(cty.DynamicPseudoType)}
	}
	if object, ok := other.(*hclsyntax.ObjectConsExpr); ok && len(object.Items) == 0 {
		return conditionalBranch{wrap(e), cty.Map(cty.DynamicPseudoType)}
	}
	return e
}

// callArgument is a function's argument, preconverted for the type of its parameter.
type callArgument struct {
	*hclsyntax.ParenthesesExpr
	function string
	position int
}

func (a callArgument) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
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

// Preconvert speeds up a later conversion of v to the collection type want, in which cty would compare the types of
// every pair of elements. If all elements have one type, it turns a tuple into a list, or an object into a map.
func Preconvert(want cty.Type, v cty.Value) cty.Value {
	plain, marks := v.Unmark()
	isList := (want.IsListType() || want.IsSetType()) && v.Type().IsTupleType()
	isMap := want.IsMapType() && v.Type().IsObjectType()
	if !isList && !isMap || !v.IsKnown() || v.IsNull() || plain.LengthInt() < minPreconvertElements {
		return v
	}
	elements := plain.AsValueSlice()
	differs := func(e cty.Value) bool { return !e.Type().Equals(elements[0].Type()) }
	switch {
	case elements[0].Type().HasDynamicTypes() || slices.ContainsFunc(elements, differs):
		return v
	case isMap:
		return cty.MapVal(plain.AsValueMap()).WithMarks(marks)
	}
	return cty.ListVal(elements).WithMarks(marks)
}

// minPreconvertElements leaves short tuples to cty, whose errors then name the element at fault.
const minPreconvertElements = 100
