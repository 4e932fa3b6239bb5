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

// compiler holds what is learnt while one expression is checked and built.
type compiler struct {
	scope     *Scope
	constants *hcl.EvalContext
	diags     hcl.Diagnostics

	uses       Uses
	reads      [][]string
	sensitive  bool
	quantifies bool
	unknown    bool // some value is missing, so the expression is only being checked

	places  map[*hclsyntax.FunctionCallExpr]uint64
	tables  tables
	bound   []string // names of the slots of Env.bound; a splat's item has none
	items   map[*hclsyntax.AnonSymbolExpr]int
	guarded int // how many enclosing parts could hide an error
}

func compile(e hcl.Expression, s *Scope, build func(*compiler, hcl.Expression) *node) (*Expr, hcl.Diagnostics) {
	c := &compiler{
		scope: s, constants: s.Constants, tables: tables{},
		places: map[*hclsyntax.FunctionCallExpr]uint64{}, items: map[*hclsyntax.AnonSymbolExpr]int{},
	}
	if c.constants == nil {
		c.constants = &hcl.EvalContext{Functions: pureFunctions()}
	}
	var root *node
	if c.check(e); !c.diags.HasErrors() {
		root = build(c, e)
	}
	if !c.diags.HasErrors() && !root.constant && c.uses == 0 && !c.unknown {
		v, err := root.eval(&Env{})
		c.reject(err)
		root = literal(v, e.Range())
	}
	if c.diags.HasErrors() {
		root = failing(e.Range(), "the expression is not valid")
	}
	x := &Expr{root: root, rng: e.Range(), uses: c.uses, reads: c.reads, sensitive: c.sensitive, quantifies: c.quantifies}
	if c.uses&(Environment|Metrics) != 0 {
		x.source, x.scope = e, new(*s)
	}
	return x, c.diags
}

func (c *compiler) report(rng hcl.Range, summary, detail string) {
	c.diags = append(c.diags, &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &rng})
}

// reject reports a failure that is certain before the run, unless something around it could hide it.
func (c *compiler) reject(err error) {
	if failure, ok := errors.AsType[*Error](err); ok && c.guarded == 0 {
		c.report(failure.Range, "Invalid expression", "This cannot be evaluated: "+failure.Message+".")
	}
}

// guard builds a part whose errors count only if its value is needed.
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
		return c.reference(e.Traversal)
	case *hclsyntax.RelativeTraversalExpr:
		return c.traverse(c.build(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		return c.index(c.build(e.Collection), c.build(e.Key), e.Range())
	case *hclsyntax.UnaryOpExpr:
		return c.unary(e)
	case *hclsyntax.BinaryOpExpr:
		return c.binary(e)
	case *hclsyntax.ConditionalExpr:
		return c.conditional(e, c.build)
	case *hclsyntax.TemplateExpr, *hclsyntax.TemplateJoinExpr:
		return c.template(e, false)
	case *hclsyntax.TupleConsExpr:
		return c.tuple(e)
	case *hclsyntax.ObjectConsExpr:
		return c.object(e)
	case *hclsyntax.ObjectConsKeyExpr:
		return c.objectKey(e)
	case *hclsyntax.ForExpr:
		return c.comprehension(e)
	case *hclsyntax.SplatExpr:
		return c.splat(e)
	case *hclsyntax.AnonSymbolExpr:
		return boundVariable(c.items[e], "an element", e.Range())
	case *hclsyntax.FunctionCallExpr:
		return c.call(e)
	}
	if !c.isConstant(e) {
		c.report(e.Range(), "Unsupported expression", "Only HCL's native syntax can use values from a running simulation.")
	}
	return c.unknownValue(e.Range())
}

func (c *compiler) unknownValue(rng hcl.Range) *node {
	c.unknown = true
	return failing(rng, "the value is not known")
}

// isConstant reports whether HCL can evaluate e from the scope's constants alone.
func (c *compiler) isConstant(e hcl.Expression) bool {
	for _, t := range e.Variables() {
		if slices.Contains(c.bound, t.RootName()) || c.rootUse(t.RootName()) != 0 {
			return false
		}
	}
	constant := true
	syntax.Visit(e, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.FunctionCallExpr:
			constant = constant && builtins[n.Name].uses == 0
		case *hclsyntax.AnonSymbolExpr:
			_, inSplat := c.items[n]
			constant = constant && !inSplat
		}
	})
	return constant
}

// fold has HCL evaluate a constant. It returns nil when e must be built from its
// parts instead: some part is unknown, or the sides of a ?: have no common type.
func (c *compiler) fold(e hcl.Expression) *node {
	v, diags := limit.Evaluate(e, c.constants)
	if slices.ContainsFunc(diags, func(d *hcl.Diagnostic) bool { return d.Summary == "Inconsistent conditional result types" }) {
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
		n := failing(e.Range(), err.Error())
		c.reject(n.blame(err))
		return n
	}
	n := literal(converted, e.Range())
	n.folded, n.shape = &v, shapeOf(v.Type())
	if t, ok := e.(*hclsyntax.ScopeTraversalExpr); ok {
		n.name = spell(t.Traversal)
	}
	return n
}

func shapeOf(t cty.Type) shape {
	switch {
	case t == cty.String:
		return stringShape
	case t.IsPrimitiveType():
		return numberOrBoolShape
	case t.IsSetType():
		return setShape
	}
	return anyShape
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
	return failing(e.Range(), message)
}

type (
	evaluator func(*Env) (value.Value, error)
	appender  func([]byte, *Env) ([]byte, error)
)

// shape is what is known of a node's HCL type without evaluating it.
type shape uint8

const (
	anyShape shape = iota
	stringShape
	numberOrBoolShape
	setShape
)

// node is one compiled part of an expression.
type node struct {
	eval  evaluator
	json  appender // set when writing the text directly is cheaper than eval
	rng   hcl.Range
	name  string // such as "state.ride", for messages; may be empty
	shape shape

	constant bool
	value    value.Value
	folded   *cty.Value // the constant with its HCL type, if HCL worked it out
}

func literal(v value.Value, rng hcl.Range) *node {
	text := v.String()
	return &node{
		eval: func(*Env) (value.Value, error) { return v, nil },
		json: func(dst []byte, _ *Env) ([]byte, error) { return append(dst, text...), nil },
		rng:  rng, constant: true, value: v,
	}
}

func failing(rng hcl.Range, message string) *node {
	err := &Error{Range: rng, Message: message}
	return &node{rng: rng, eval: func(*Env) (value.Value, error) { return value.Value{}, err }}
}

// written makes the node for a value that is put together as JSON text.
func written(rng hcl.Range, write appender) *node {
	return &node{rng: rng, json: write, eval: func(env *Env) (value.Value, error) {
		text, err := env.collect(write)
		return value.Parse(text), err
	}}
}

// collect returns what write appends.
func (env *Env) collect(write appender) (string, error) {
	buffer := env.scratch
	env.scratch = nil // write may collect too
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

// blame reports that the value of n will not do.
func (n *node) blame(cause error) error {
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
		return converted, n.blame(err)
	}
	return converted, nil
}
