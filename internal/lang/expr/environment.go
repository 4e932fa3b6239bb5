package expr

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

// EnvRead is one environment variable that an expression may read.
type EnvRead struct {
	// Name is the variable's name, or only its constant prefix if Computed is set.
	Name     string
	Computed bool
	// Sensitive is set if the name may be computed from a secret, and so must not be shown.
	Sensitive bool
	// Missing is set if the variable is unset and the expression has no fallback.
	Missing bool
	// InsideCan is set if the call is inside can().
	InsideCan bool
	Range     hcl.Range
}

// EnvReads returns the variables that the expression may read, given an environment and a simulation's params.
// Subexpressions that need nothing else are evaluated, so that a branch that is not taken does not count.
func (e *Expr) EnvReads(getenv func(string) (string, bool), params []value.Value) []EnvRead {
	if e == nil || e.uses&Environment == 0 {
		return nil
	}
	f := envFinder{scope: *e.scope, getenv: getenv, params: params}
	f.scope.Getenv = nil // every read must go through the finder
	syntax.Visit(e.source, f.visit)
	return f.reads
}

// Resolve evaluates an expression that needs only env() and params. It returns false for any other, or on an error.
func (e *Expr) Resolve(getenv func(string) (string, bool), params []value.Value) (value.Value, bool) {
	if e == nil || !e.isResolvable() {
		return value.Value{}, false
	}
	v, err := e.Eval(&Env{Getenv: getenv, Params: params})
	return v, err == nil
}

func (e *Expr) isResolvable() bool { return e.uses&^(Environment|Param) == 0 }

// envFinder collects the EnvReads of an expression, visiting its nodes from the outside in.
type envFinder struct {
	scope  Scope
	getenv func(string) (string, bool)
	params []value.Value
	reads  []EnvRead
	// skipped are the subexpressions that have already been evaluated, or are never reached.
	skipped []hcl.Range
	// tryCalls and canCalls are the calls of try() and can() that cannot be evaluated before the run.
	tryCalls, canCalls []hcl.Range
}

func (f *envFinder) visit(n hclsyntax.Node) {
	e, ok := n.(hclsyntax.Expression)
	if !ok || isInside(e.Range(), f.skipped) || len(syntax.Calls(e, "env")) == 0 {
		return
	}
	if x := f.compile(e); x != nil {
		f.evaluate(x)
		f.skipped = append(f.skipped, e.Range())
		return
	}
	switch e := e.(type) {
	case *hclsyntax.ConditionalExpr:
		condition, _ := f.compile(e.Condition).Resolve(f.getenv, f.params)
		switch condition {
		case value.Bool(true):
			f.skipped = append(f.skipped, e.FalseResult.Range())
		case value.Bool(false):
			f.skipped = append(f.skipped, e.TrueResult.Range())
		}
	case *hclsyntax.FunctionCallExpr:
		switch e.Name {
		case "try":
			f.tryCalls = append(f.tryCalls, e.Range())
		case "can":
			f.canCalls = append(f.canCalls, e.Range())
		case "env":
			f.reads = append(f.reads, f.computedRead(e))
		}
	}
}

// compile compiles a subexpression alone. It returns nil if the subexpression cannot be evaluated before the run.
func (f *envFinder) compile(e hcl.Expression) *Expr {
	isSplatItem := func(n hclsyntax.Node) bool {
		_, ok := n.(*hclsyntax.AnonSymbolExpr)
		return ok
	}
	if syntax.AnyNode(e, isSplatItem) {
		return nil
	}
	x, diags := Compile(e, &f.scope) // it fails for a part that reads the variable of a loop around it
	if diags.HasErrors() || !x.isResolvable() {
		return nil
	}
	return x
}

// evaluate records the variables that evaluating x reads.
func (f *envFinder) evaluate(x *Expr) {
	first := len(f.reads)
	missing := map[string]hcl.Range{}
	getenv := func(name string) (string, bool) {
		if !slices.ContainsFunc(f.reads[first:], func(r EnvRead) bool { return r.Name == name }) {
			f.reads = append(f.reads, EnvRead{Name: name, Range: x.rng})
		}
		if _, known := missing[name]; known {
			return "", true // lets evaluation continue to the next missing variable
		}
		return f.getenv(name)
	}
	for {
		_, err := x.Eval(&Env{Getenv: getenv, Params: f.params})
		failure, ok := errors.AsType[*Error](err)
		if !ok || failure.unsetVariable == nil {
			break
		}
		missing[*failure.unsetVariable] = failure.Range
	}
	hasFallback := isInside(x.rng, f.tryCalls) || isInside(x.rng, f.canCalls)
	for i := range f.reads[first:] {
		read := &f.reads[first+i]
		if at, unset := missing[read.Name]; unset {
			read.Missing, read.Range = !hasFallback, at
		}
		read.InsideCan = f.isInsideCan(x.source, read.Name)
		read.Sensitive = f.isNameSensitive(x.source, read.Name)
	}
}

// isInsideCan reports whether a subexpression reads the variable inside can().
func (f *envFinder) isInsideCan(part hcl.Expression, name string) bool {
	if isInside(part.Range(), f.canCalls) {
		return true
	}
	found := false
	for _, fn := range syntax.Calls(part, "can") {
		f.compile(fn).Resolve(func(asked string) (string, bool) {
			found = found || asked == name
			return f.getenv(asked)
		}, f.params)
	}
	return found
}

// isNameSensitive reports whether a variable's name may be computed from a secret, or from another variable.
func (f *envFinder) isNameSensitive(part hcl.Expression, name string) bool {
	sensitive := false
	for _, fn := range syntax.Calls(part, "env") {
		argument, _ := Compile(fn.Args[0], &f.scope)
		if argument.sensitive || argument.uses&Environment != 0 {
			sensitive = true
		} else if constantName, _ := argument.Constant(); constantName.Equal(value.String(name)) {
			return false
		}
	}
	return sensitive
}

// computedRead describes a call whose name is not known before the run.
func (f *envFinder) computedRead(fn *hclsyntax.FunctionCallExpr) EnvRead {
	read := EnvRead{Computed: true, Range: fn.Range()}
	template, ok := syntax.Unwrap(fn.Args[0]).(*hclsyntax.TemplateExpr)
	if !ok || len(template.Parts) == 0 {
		return read
	}
	if start, ok := template.Parts[0].(*hclsyntax.LiteralValueExpr); ok {
		v, _ := FromCty(start.Val)
		read.Name, _ = v.AsString()
	}
	return read
}

func isInside(part hcl.Range, ranges []hcl.Range) bool {
	return slices.ContainsFunc(ranges, func(r hcl.Range) bool {
		return r.Filename == part.Filename && r.Start.Byte <= part.Start.Byte && part.End.Byte <= r.End.Byte
	})
}
