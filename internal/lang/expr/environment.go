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
	// Name is the variable's. If Computed is set, the name is not known before the run, and starts with Name.
	Name     string
	Computed bool
	// Sensitive says that the name may be made from a secret, and must not be shown.
	Sensitive bool
	// Missing says that the variable is not set, and that the expression has no fallback for that.
	Missing bool
	// Tested says that the call is inside can().
	Tested bool
	Range  hcl.Range
}

// EnvReads returns the variables that the expression may read, given an environment and a simulation's params.
// A part that needs nothing else is evaluated, so that a branch that is not taken reads nothing.
func (e *Expr) EnvReads(getenv func(string) (string, bool), params []value.Value) []EnvRead {
	if e == nil || e.uses&Environment == 0 {
		return nil
	}
	f := envFinder{scope: *e.scope, getenv: getenv, params: params}
	f.scope.Getenv = nil // every read must go through the finder
	syntax.Visit(e.source, f.visit)
	return f.reads
}

// Resolve evaluates an expression that needs no more than an environment and a simulation's params.
// It returns false for any other, and after an error.
func (e *Expr) Resolve(getenv func(string) (string, bool), params []value.Value) (value.Value, bool) {
	if e == nil || !e.resolvable() {
		return value.Value{}, false
	}
	v, err := e.Eval(&Env{Getenv: getenv, Params: params})
	return v, err == nil
}

func (e *Expr) resolvable() bool { return e.uses&^(Environment|Param) == 0 }

// envFinder visits an expression from the outside in.
type envFinder struct {
	scope  Scope
	getenv func(string) (string, bool)
	params []value.Value
	reads  []EnvRead
	// skipped are the parts that have been evaluated whole, or are never reached.
	skipped []hcl.Range
	// tried and tested are the calls of try and of can that were too dynamic to evaluate.
	tried, tested []hcl.Range
}

func (f *envFinder) visit(n hclsyntax.Node) {
	e, ok := n.(hclsyntax.Expression)
	if !ok || inside(e.Range(), f.skipped) || len(callsOf("env", e)) == 0 {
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
			f.tried = append(f.tried, e.Range())
		case "can":
			f.tested = append(f.tested, e.Range())
		case "env":
			f.reads = append(f.reads, f.computedRead(e))
		}
	}
}

// compile returns a part as an expression of its own, or nil if it cannot be evaluated before the run.
func (f *envFinder) compile(e hcl.Expression) *Expr {
	inSplat := false
	syntax.Visit(e, func(n hclsyntax.Node) {
		_, isItem := n.(*hclsyntax.AnonSymbolExpr)
		inSplat = inSplat || isItem
	})
	if inSplat {
		return nil
	}
	x, diags := Compile(e, &f.scope) // it fails for a part that reads the variable of a loop around it
	if diags.HasErrors() || !x.resolvable() {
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
			return "", true // so that the evaluation goes on to the next that is missing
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
	hasFallback := inside(x.rng, f.tried) || inside(x.rng, f.tested)
	for i := range f.reads[first:] {
		read := &f.reads[first+i]
		if at, unset := missing[read.Name]; unset {
			read.Missing, read.Range = !hasFallback, at
		}
		read.Tested = f.isTested(x.source, read.Name)
		read.Sensitive = f.nameIsSensitive(x.source, read.Name)
	}
}

// isTested reports whether a part reads a variable inside can().
func (f *envFinder) isTested(part hcl.Expression, name string) bool {
	if inside(part.Range(), f.tested) {
		return true
	}
	found := false
	for _, call := range callsOf("can", part) {
		f.compile(call).Resolve(func(asked string) (string, bool) {
			found = found || asked == name
			return f.getenv(asked)
		}, f.params)
	}
	return found
}

// nameIsSensitive reports whether a name that a part reads may be made from a secret, or from another variable.
func (f *envFinder) nameIsSensitive(part hcl.Expression, name string) bool {
	sensitive := false
	for _, call := range callsOf("env", part) {
		argument, _ := Compile(call.Args[0], &f.scope)
		if argument.sensitive || argument.uses&Environment != 0 {
			sensitive = true
		} else if written, _ := argument.Constant(); written.Equal(value.String(name)) {
			return false
		}
	}
	return sensitive
}

// computedRead describes a call whose name is not known before the run.
func (f *envFinder) computedRead(call *hclsyntax.FunctionCallExpr) EnvRead {
	read := EnvRead{Computed: true, Range: call.Range()}
	template, ok := syntax.Unwrap(call.Args[0]).(*hclsyntax.TemplateExpr)
	if !ok || len(template.Parts) == 0 {
		return read
	}
	if start, ok := template.Parts[0].(*hclsyntax.LiteralValueExpr); ok {
		v, _ := FromCty(start.Val)
		read.Name, _ = v.AsString()
	}
	return read
}

func callsOf(function string, e hcl.Expression) (calls []*hclsyntax.FunctionCallExpr) {
	syntax.Visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == function {
			calls = append(calls, call)
		}
	})
	return calls
}

func inside(part hcl.Range, ranges []hcl.Range) bool {
	return slices.ContainsFunc(ranges, func(r hcl.Range) bool {
		return r.Filename == part.Filename && r.Start.Byte <= part.Start.Byte && part.End.Byte <= r.End.Byte
	})
}
