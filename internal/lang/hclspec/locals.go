package hclspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// runtimeNames have a value only while a simulation runs.
var runtimeNames = []string{"state", "param", "self", "let", "each", "result", "metrics"}

func (l *loader) declareLocals(blocks []*Block) (locals []*hcl.Attribute) {
	l.localSources = map[string]*hcl.Attribute{}
	for _, b := range blocks {
		for _, nested := range b.Blocks {
			l.errorf(&nested.Range, "Unknown block",
				"A locals block holds only values. Write %s = { ... }, with the equals sign.", nested.Type)
			l.locals[nested.Type] = cty.DynamicVal
		}
		for _, attr := range inSourceOrder(b.Arguments) {
			if first := l.localSources[attr.Name]; first != nil {
				l.errorf(&attr.NameRange, "Duplicate local",
					"The local %q is already declared at %s. Rename or remove one of them.", attr.Name, syntax.Location(first.Range))
				continue
			}
			l.localSources[attr.Name] = attr
			locals = append(locals, attr)
		}
	}
	return locals
}

// WithLocals returns the expressions, followed by the definitions of the locals that they read, directly or not.
func (c *Config) WithLocals(expressions ...hcl.Expression) []hcl.Expression {
	result, unread := slices.Clone(expressions), maps.Clone(c.localSources)
	for i := 0; i < len(result); i++ {
		for _, t := range result[i].Variables() {
			if name, _ := syntax.NameAt(t, 1); t.RootName() == "local" && unread[name] != nil {
				result = append(result, unread[name].Expr)
				delete(unread, name)
			}
		}
	}
	return result
}

// resolver evaluates locals, each after those that it reads.
type resolver struct {
	*loader
	ctx     *hcl.EvalContext
	pending map[string]*hcl.Attribute
	// path holds the locals being evaluated, outermost first.
	path []string
	// onPath is path as a set, so that a long chain of locals takes linear time.
	onPath map[string]bool
	// stopped is set once a local exceeds a limit. The rest are skipped, since each could cost as much again.
	stopped bool
}

func (l *loader) evaluateLocals(locals []*hcl.Attribute) {
	r := &resolver{loader: l, ctx: l.EvalContext(), pending: maps.Clone(l.localSources), onPath: map[string]bool{}}
	for _, attr := range locals {
		l.locals[attr.Name] = cty.DynamicVal
	}
	for _, attr := range locals {
		r.resolve(attr.Name)
	}
}

func (r *resolver) resolve(name string) {
	attr := r.pending[name]
	if attr == nil {
		return
	}
	delete(r.pending, name)
	r.path = append(r.path, name)
	r.onPath[name] = true
	// Only the locals that this one reads are put in scope, so that the total cost stays linear.
	reads := map[string]cty.Value{}
	for _, t := range attr.Expr.Variables() {
		other, _ := syntax.NameAt(t, 1)
		if _, seen := reads[other]; seen || t.RootName() != "local" {
			continue
		}
		if r.onPath[other] {
			r.errorf(t.SourceRange().Ptr(), "Cycle in locals", "A local cannot depend on itself: local.%s -> local.%s.",
				strings.Join(r.path[slices.Index(r.path, other):], " -> local."), other)
		}
		r.resolve(other)
		if val, declared := r.locals[other]; declared {
			reads[other] = val
		}
	}
	r.path = r.path[:len(r.path)-1]
	r.onPath[name] = false
	r.ctx.Variables["local"] = cty.ObjectVal(reads)
	if !r.stopped {
		before := len(r.diags)
		r.locals[name] = r.evalConstant(attr.Expr, r.ctx)
		r.stopped = slices.ContainsFunc(r.diags[before:], limit.IsExceeded)
	}
}

// evalConstant evaluates e, or reports an error and returns unknown. With a nil context, e may refer to nothing.
func (l *loader) evalConstant(e hcl.Expression, ctx *hcl.EvalContext) cty.Value {
	before := len(l.diags)
	if ctx != nil {
		l.checkReferences(e)
		l.checkCalls(e, ctx)
	}
	if len(l.diags) > before {
		return cty.DynamicVal
	}
	val, diags := limit.Evaluate(e, ctx)
	syntax.HideSensitive(diags, e, ctx)
	for _, d := range diags {
		d.Expression, d.EvalContext = nil, nil // they would be printed, and could show a secret
	}
	l.diags = append(l.diags, diags...)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return val
}

// evalAs is evalConstant for an argument that must have a primitive type.
func (l *loader) evalAs(attr *hcl.Attribute, want cty.Type, ctx *hcl.EvalContext) cty.Value {
	val, err := convert.Convert(l.evalConstant(attr.Expr, ctx), want)
	if err != nil || val.IsNull() {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", "%s must be a %s.", attr.Name, want.FriendlyName())
		return cty.UnknownVal(want)
	}
	return val
}

// checkReferences checks every name in e, including those in branches that evaluation would skip.
func (l *loader) checkReferences(e hcl.Expression) {
	for _, t := range e.Variables() {
		root, at := t.RootName(), t.SourceRange()
		name, _ := syntax.NameAt(t, 1)
		values := l.namespace(root)
		_, declared := values[name]
		switch {
		case declared:
		case slices.Contains(runtimeNames, root):
			l.errorf(&at, "Value exists only while running", "Variables and locals are worked out once, before the run, "+
				"so they cannot read %q. Use it in an action or a step.", root)
		case root == "simload":
			l.checkSimloadReference(name, at)
		case values == nil:
			l.errorf(&at, "Unknown name", "Only var, local and simload can be read here, not %q.%s", root,
				suggest.Hint(root, []string{"var", "local", "simload"}))
		case name == "":
			l.errorf(&at, "Incomplete reference", "Name one value, as in %s.NAME.", root)
		default:
			noun := map[string]string{"var": "variable", "local": "local"}[root]
			l.errorf(&at, "Unknown "+noun, "There is no %s named %q.%s", noun, name, suggest.HintFromKeys(name, values))
		}
	}
}

func (l *loader) checkCalls(e hcl.Expression, ctx *hcl.EvalContext) {
	for _, funcCall := range syntax.Calls(e) {
		if slices.Contains(syntax.RuntimeFunctions, funcCall.Name) {
			l.errorf(&funcCall.NameRange, "Function exists only while running",
				"Variables and locals are worked out once, before the run, so they cannot call %s(). "+
					"Call it where the value is used, such as in an action's let.", funcCall.Name)
		} else if _, known := ctx.Functions[funcCall.Name]; !known {
			l.errorf(&funcCall.NameRange, "Unknown function", "There is no function named %q.%s",
				funcCall.Name, suggest.Hint(funcCall.Name, slices.Collect(maps.Keys(ctx.Functions))))
		}
	}
}
