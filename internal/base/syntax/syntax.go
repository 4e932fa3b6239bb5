// Package syntax inspects parsed HCL expressions, for the packages that load, compile and draw a configuration.
package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
)

// FileFunctions names the functions whose first argument is a file name. hclspec implements them.
var FileFunctions = []string{"csv", "file", "filebase64", "templatefile"}

// RuntimeFunctions names, sorted, the functions that exist only while a simulation runs. It lets package hclspec reject
// them in locals without importing package expr, which implements them. A test in expr checks that the lists agree.
var RuntimeFunctions = []string{
	"env", "exponential", "fake", "lognormal", "normal", "now", "now_ms", "pick", "random_int", "uniform", "uuid",
}

// Walk calls visit for every node of a body or an expression.
func Walk(root hclsyntax.Node, visit func(hclsyntax.Node)) {
	_ = hclsyntax.VisitAll(root, func(n hclsyntax.Node) hcl.Diagnostics { // only returns what the callback does
		visit(n)
		return nil
	})
}

// Visit is Walk for an expression, which may be nil.
func Visit(e hcl.Expression, visit func(hclsyntax.Node)) {
	if root, ok := e.(hclsyntax.Node); ok {
		Walk(root, visit)
	}
}

// AnyNode reports whether some node of an expression, which may be nil, matches.
func AnyNode(e hcl.Expression, match func(hclsyntax.Node) bool) (found bool) {
	Visit(e, func(n hclsyntax.Node) { found = found || match(n) })
	return found
}

// Calls returns the calls in an expression, which may be nil, of the named functions, or of any if none is named.
func Calls(e hcl.Expression, names ...string) (calls []*hclsyntax.FunctionCallExpr) {
	Visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && (names == nil || slices.Contains(names, call.Name)) {
			calls = append(calls, call)
		}
	})
	return calls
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

// StepName returns the x of a traversal step .x or ["x"].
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

// NameAt is StepName for step i of t, which may be out of range.
func NameAt(t hcl.Traversal, i int) (string, bool) {
	if i >= len(t) {
		return "", false
	}
	return StepName(t[i])
}

// Location formats the start of a range for a message: "main.sim.hcl line 3".
func Location(r hcl.Range) string { return fmt.Sprintf("%s line %d", r.Filename, r.Start.Line) }

// HideSensitive removes the details from diags if e reads a sensitive value, since HCL quotes the values it rejects.
func HideSensitive(diags hcl.Diagnostics, e hcl.Expression, ctx *hcl.EvalContext) {
	isSensitive := func(t hcl.Traversal) bool {
		v, _ := t[:min(len(t), 2)].TraverseAbs(ctx)
		return v.ContainsMarked()
	}
	if len(diags) == 0 || !slices.ContainsFunc(e.Variables(), isSensitive) {
		return
	}
	for _, d := range diags {
		if !limit.IsExceeded(d) {
			d.Detail = "The details are hidden, because the expression uses a sensitive value."
			d.Expression, d.EvalContext = nil, nil
		}
	}
}

// scopeSeparator is in no name that a user can write.
const scopeSeparator = "\x00"

// ScopedName returns the root name that a written one, such as "var", has in one scope, such as a module's instance.
func ScopedName(written, scope string) string { return written + scopeSeparator + scope }

// WrittenName returns a root name as the user wrote it. It undoes ScopedName.
func WrittenName(root string) string {
	written, _, _ := strings.Cut(root, scopeSeparator)
	return written
}

// Lookup returns the value of a root name in a context, which may be nil, or in one of its parents.
func Lookup(ctx *hcl.EvalContext, root string) (cty.Value, bool) {
	for ; ctx != nil; ctx = ctx.Parent() {
		if v, ok := ctx.Variables[root]; ok {
			return v, true
		}
	}
	return cty.NilVal, false
}

// TerraformHints says what to write in place of the root names that only Terraform has. Each starts with a space.
var TerraformHints = map[string]string{
	"terraform": " The workspace's name is simload.workspace.",
	"path":      " The name of a file is always relative to the file that mentions it, so leave path.module out.",
}
