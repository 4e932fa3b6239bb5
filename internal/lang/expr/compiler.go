package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
)

var pureFunctions = sync.OnceValue(hclspec.Functions)

// compiler holds the state for checking and building one expression.
type compiler struct {
	scope     *Scope
	constants *hcl.EvalContext
	diags     hcl.Diagnostics

	uses          Uses
	reads         [][]string
	sensitive     bool
	hasQuantifier bool // there is an alltrue or an anytrue that must not be given an empty list
	unknown       bool // some value is unknown, so the expression can only be checked

	callSeeds  map[*hclsyntax.FunctionCallExpr]uint64 // the random seed of each run-time call
	indexes    indexCache
	loopVars   []string                          // the loop variables in scope, by slot; "" for a splat's item
	splatSlots map[*hclsyntax.AnonSymbolExpr]int // the slot of each splat's item
	guarded    int                               // the number of enclosing nodes, such as try, that could hide an error
}

func compile(e hcl.Expression, s *Scope, build func(*compiler, hcl.Expression) *node) (*Expr, hcl.Diagnostics) {
	c := &compiler{
		scope: s, constants: s.Constants, indexes: indexCache{},
		callSeeds: map[*hclsyntax.FunctionCallExpr]uint64{}, splatSlots: map[*hclsyntax.AnonSymbolExpr]int{},
	}
	if c.constants == nil {
		c.constants = &hcl.EvalContext{Functions: pureFunctions()}
	}
	var root *node
	c.check(e)
	if !c.diags.HasErrors() {
		root = build(c, e)
	}
	if !c.diags.HasErrors() && !root.constant && c.uses == 0 && !c.unknown {
		v, err := root.eval(&Env{})
		c.reportUnavoidable(err)
		root = literal(v, e.Range())
	}
	if c.diags.HasErrors() {
		root = errorNode(e.Range(), "the expression is not valid")
	}
	x := &Expr{root: root, rng: e.Range(), uses: c.uses, reads: c.reads}
	x.sensitive, x.hasQuantifier = c.sensitive, c.hasQuantifier
	if c.uses != 0 {
		x.source, x.scope = e, new(*s)
	}
	return x, c.diags
}

func (c *compiler) errorf(rng hcl.Range, summary, format string, args ...any) {
	c.diags = append(c.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &rng,
	})
}

// reportUnavoidable reports an error that every evaluation would give, unless an enclosing node could hide it.
func (c *compiler) reportUnavoidable(err error) {
	if failure, ok := errors.AsType[*Error](err); ok && c.guarded == 0 {
		c.errorf(failure.Range, "Invalid expression", "This cannot be evaluated: %s.", failure.Message)
	}
}

// guard builds a subexpression whose errors count only if its value is needed.
func (c *compiler) guard(e hcl.Expression, build func(hcl.Expression) *node) *node {
	c.guarded++
	defer func() { c.guarded-- }()
	return build(e)
}

func (c *compiler) build(e hcl.Expression) *node {
	if c.isConstant(e) {
		if n := c.fold(e); n != nil {
			return n
		}
	}
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return c.build(e.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return c.build(e.Wrapped)
	case *hclsyntax.ScopeTraversalExpr:
		return c.buildReference(e.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		return c.traverse(c.build(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		return c.buildIndex(c.build(e.Collection), c.build(e.Key), e.Range())
	case *hclsyntax.UnaryOpExpr:
		return c.buildUnary(e)
	case *hclsyntax.BinaryOpExpr:
		return c.buildBinary(e)
	case *hclsyntax.ConditionalExpr:
		return c.buildConditional(e, c.build)
	case *hclsyntax.TemplateExpr, *hclsyntax.TemplateJoinExpr:
		return c.buildTemplate(e, false)
	case *hclsyntax.TupleConsExpr:
		return c.buildTuple(e)
	case *hclsyntax.ObjectConsExpr:
		return c.buildObject(e)
	case *hclsyntax.ObjectConsKeyExpr:
		return c.buildObjectKey(e)
	case *hclsyntax.ForExpr:
		return c.buildFor(e)
	case *hclsyntax.SplatExpr:
		return c.buildSplat(e)
	case *hclsyntax.AnonSymbolExpr:
		return boundVariable(c.splatSlots[e], "an element", e.Range())
	case *hclsyntax.FunctionCallExpr:
		return c.buildCall(e)
	}
	if !c.isConstant(e) {
		c.errorf(e.Range(), "Unsupported expression", "Only HCL's native syntax can use values from a running simulation.")
	}
	return c.unknownValue(e.Range())
}

func (c *compiler) unknownValue(rng hcl.Range) *node {
	c.unknown = true
	return errorNode(rng, "the value is not known")
}

// isConstant reports whether HCL can evaluate e from the scope's constants alone.
func (c *compiler) isConstant(e hcl.Expression) bool {
	for _, t := range e.Variables() {
		if slices.Contains(c.loopVars, t.RootName()) || c.rootUse(t.RootName()) != 0 {
			return false
		}
	}
	return !syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		switch n := n.(type) {
		case *hclsyntax.FunctionCallExpr:
			return builtins[n.Name].uses != 0
		case *hclsyntax.AnonSymbolExpr:
			_, inSplat := c.splatSlots[n]
			return inSplat
		}
		return false
	})
}

// fold evaluates a constant with HCL. It returns nil if a part is unknown, or the results of a ?: differ in type.
func (c *compiler) fold(e hcl.Expression) *node {
	v, diags := limit.Evaluate(e, c.constants)
	isMismatch := func(d *hcl.Diagnostic) bool { return d.Summary == "Inconsistent conditional result types" }
	if slices.ContainsFunc(diags, isMismatch) {
		return nil
	}
	if diags.HasErrors() {
		return c.foldFailure(e, diags)
	}
	c.sensitive = c.sensitive || v.HasMarkDeep(hclspec.Sensitive)
	converted, err := FromCty(v)
	if errors.Is(err, errUnknown) {
		return nil
	}
	if err != nil {
		n := errorNode(e.Range(), err.Error())
		c.reportUnavoidable(n.wrapError(err))
		return n
	}
	n := literal(converted, e.Range())
	n.folded, n.typ = &v, staticTypeOf(v.Type())
	if t, ok := e.(*hclsyntax.ScopeTraversalExpr); ok {
		n.name = formatTraversal(t.Traversal)
	}
	return n
}

func staticTypeOf(t cty.Type) staticType {
	switch {
	case t == cty.String:
		return stringType
	case t.IsPrimitiveType():
		return numberOrBoolType
	case t.IsSetType():
		return setType
	}
	return anyType
}

func (c *compiler) foldFailure(e hcl.Expression, diags hcl.Diagnostics) *node {
	syntax.HideSensitive(diags, e, c.constants)
	for _, d := range diags {
		if strings.Contains(d.Detail, "panic in function implementation") {
			d.Detail = "The operation has no result for these values."
		}
	}
	if c.guarded == 0 {
		c.diags = append(c.diags, diags...)
	}
	message, _, _ := strings.Cut(diags[0].Summary+": "+diags[0].Detail, "\n")
	return errorNode(e.Range(), message)
}

type (
	evaluator func(*Env) (value.Value, error)
	appender  func([]byte, *Env) ([]byte, error)
)

// staticType is what is known of a node's HCL type without evaluating it.
type staticType uint8

const (
	anyType staticType = iota
	stringType
	numberOrBoolType
	setType
)

// node is one compiled part of an expression.
type node struct {
	eval evaluator
	json appender // set when writing JSON directly is cheaper than eval
	rng  hcl.Range
	name string // such as "state.ride", for messages; may be empty
	typ  staticType

	constant bool
	value    value.Value
	folded   *cty.Value // the constant with its HCL type, if HCL evaluated it
}

func literal(v value.Value, rng hcl.Range) *node {
	text := v.String()
	return &node{
		eval: func(*Env) (value.Value, error) { return v, nil },
		json: func(dst []byte, _ *Env) ([]byte, error) { return append(dst, text...), nil },
		rng:  rng, constant: true, value: v,
	}
}

func errorNode(rng hcl.Range, message string) *node {
	err := &Error{Range: rng, Message: message}
	return &node{rng: rng, eval: func(*Env) (value.Value, error) { return value.Value{}, err }}
}

// jsonNode returns the node for an array or an object, which write builds as JSON text.
func jsonNode(rng hcl.Range, write appender) *node {
	return &node{rng: rng, json: write, eval: func(env *Env) (value.Value, error) {
		text, err := env.collect(write)
		return value.Parse(text), err
	}}
}

// collect runs write on a reused buffer, and returns the text.
func (env *Env) collect(write appender) (string, error) {
	buffer := env.scratch
	env.scratch = nil // write may call collect itself
	text, err := write(buffer[:0], env)
	if err != nil {
		env.scratch = buffer
		return "", err
	}
	env.scratch = text
	return string(text), nil
}

func (n *node) appendJSON(dst []byte, env *Env) ([]byte, error) {
	if len(dst) > limit.DataBytes {
		return dst, n.errorf("%v", limit.ErrText)
	}
	if n.json != nil {
		return n.json(dst, env)
	}
	v, err := n.eval(env)
	return v.AppendJSON(dst), err
}

func (n *node) subject() string {
	if n.name == "" {
		return "the value"
	}
	return n.name
}

func (n *node) errorf(format string, args ...any) error {
	return &Error{Range: n.rng, Message: fmt.Sprintf(format, args...)}
}

// wrapError returns cause as an *Error with n's name and location.
func (n *node) wrapError(cause error) error {
	failure := &Error{Range: n.rng, Message: cause.Error()}
	if n.name != "" {
		failure.Message = n.name + ": " + failure.Message
	}
	if unset, ok := errors.AsType[unsetError](cause); ok {
		failure.unsetVariable = &unset.name
	}
	return failure
}

func evalAs[T any](n *node, env *Env, convert func(value.Value) (T, error)) (T, error) {
	v, err := n.eval(env)
	if err != nil {
		var zero T
		return zero, err
	}
	converted, err := convert(v)
	if err != nil {
		return converted, n.wrapError(err)
	}
	return converted, nil
}
