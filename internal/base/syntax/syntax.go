// Package syntax answers the questions about a parsed HCL expression that
// loading, compiling and drawing a configuration have in common.
package syntax

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
)

// FileFunctions take a file's name as their first argument.
var FileFunctions = []string{"csv", "file", "filebase64", "templatefile"}

// RuntimeFunctions exist only while a simulation runs. They are sorted.
var RuntimeFunctions = []string{"env", "exponential", "fake", "lognormal", "normal", "now", "now_ms", "pick", "random_int", "uniform", "uuid"}

// Walk calls see for every node of a body or an expression.
func Walk(root hclsyntax.Node, see func(hclsyntax.Node)) {
	_ = hclsyntax.VisitAll(root, func(n hclsyntax.Node) hcl.Diagnostics { // only returns what the callback does
		see(n)
		return nil
	})
}

// Visit is Walk for an expression, which may be nil.
func Visit(e hcl.Expression, see func(hclsyntax.Node)) {
	if root, ok := e.(hclsyntax.Node); ok {
		Walk(root, see)
	}
}

// AnyNode reports whether some node of an expression, which may be nil, matches.
func AnyNode(e hcl.Expression, match func(hclsyntax.Node) bool) (found bool) {
	Visit(e, func(n hclsyntax.Node) { found = found || match(n) })
	return found
}

// Unwrap returns e without the parentheses around it.
func Unwrap(e hcl.Expression) hcl.Expression {
	for {
		p, ok := e.(*hclsyntax.ParenthesesExpr)
		if !ok {
			return e
		}
		e = p.Expression
	}
}

// StepName returns the x of .x or ["x"].
func StepName(step hcl.Traverser) (string, bool) {
	switch step := step.(type) {
	case hcl.TraverseAttr:
		return step.Name, true
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return step.Key.AsString(), true
		}
	}
	return "", false
}

// NameAt returns the name that step i of t asks for.
func NameAt(t hcl.Traversal, i int) (string, bool) {
	if i >= len(t) {
		return "", false
	}
	return StepName(t[i])
}

// Location writes where something is, for a message: "main.sim.hcl line 3".
func Location(r hcl.Range) string { return fmt.Sprintf("%s line %d", r.Filename, r.Start.Line) }

// HideSensitive takes the details out of the errors that evaluating e gave, if e reads
// a sensitive value: HCL and its functions quote what they refuse.
func HideSensitive(diags hcl.Diagnostics, e hcl.Expression, ctx *hcl.EvalContext) {
	if len(diags) == 0 || !slices.ContainsFunc(e.Variables(), func(t hcl.Traversal) bool {
		v, _ := t[:min(len(t), 2)].TraverseAbs(ctx)
		return v.ContainsMarked()
	}) {
		return
	}
	for _, d := range diags {
		if !limit.IsExceeded(d) {
			d.Detail, d.Expression, d.EvalContext = "The details are hidden, because the expression uses a sensitive value.", nil, nil
		}
	}
}
