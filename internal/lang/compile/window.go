package compile

import (
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// window reads the part that a threshold judges of a run that is over by end.
func (c *compiler) window(b *hclspec.Block, end time.Duration) state.Window {
	w := state.Window{After: c.length(b, "after", rule.WholeSeconds(rule.Duration), 0), Until: c.length(b, "until", rule.WholeSeconds(rule.PositiveDuration), 0)}
	switch {
	case w.Until > 0 && w.Until <= w.After:
		c.errorf(b.Expr("until").Range(), "Empty window", "until must be later than after. Both count from the start of the run.")
	case w.After >= end:
		c.errorf(b.Expr("after").Range(), "Empty window", "The simulation ends at %s, so this threshold would have nothing to judge.", value.FormatDuration(end))
	}
	return w
}

// resolveKeys returns a condition with its constant keys written in, so that
// metrics.action[each.key].count is checked and reported as any other figure is.
// It copies what it changes, since instances share their source.
func (c *compiler) resolveKeys(e hclsyntax.Expression) hclsyntax.Expression {
	switch e := e.(type) {
	case *hclsyntax.ParenthesesExpr:
		return &hclsyntax.ParenthesesExpr{Expression: c.resolveKeys(e.Expression), SrcRange: e.SrcRange}
	case *hclsyntax.UnaryOpExpr:
		out := *e
		out.Val = c.resolveKeys(e.Val)
		return &out
	case *hclsyntax.BinaryOpExpr:
		out := *e
		out.LHS, out.RHS = c.resolveKeys(e.LHS), c.resolveKeys(e.RHS)
		return &out
	case *hclsyntax.ConditionalExpr:
		out := *e
		out.Condition, out.TrueResult, out.FalseResult = c.resolveKeys(e.Condition), c.resolveKeys(e.TrueResult), c.resolveKeys(e.FalseResult)
		return &out
	case *hclsyntax.FunctionCallExpr:
		// A kind that did not occur counts as 0, so lookup needs no default for one.
		if path := c.lookupPath(e); path != nil && metrics.IsKindPath(namesIn(path.Traversal)) {
			return path
		}
		out := *e
		out.Args = slices.Clone(e.Args)
		for i, arg := range e.Args {
			out.Args[i] = c.resolveKeys(arg)
		}
		return &out
	case *hclsyntax.RelativeTraversalExpr:
		return c.extend(e, e.Source, e.Traversal...)
	case *hclsyntax.IndexExpr:
		if key, ok := c.fold(e.Key); ok && key.Type() == cty.String && !key.IsMarked() && !key.IsNull() {
			return c.extend(e, e.Collection, hcl.TraverseIndex{Key: key, SrcRange: e.BracketRange})
		}
	}
	return e
}

// lookupPath returns the path that a call of lookup reads, if it is under metrics and has a constant key.
func (c *compiler) lookupPath(call *hclsyntax.FunctionCallExpr) *hclsyntax.ScopeTraversalExpr {
	if call.Name != "lookup" || len(call.Args) < 2 {
		return nil
	}
	index := &hclsyntax.IndexExpr{
		Collection: call.Args[0], Key: call.Args[1], SrcRange: call.Range(), BracketRange: call.Args[1].Range(),
	}
	path, _ := c.resolveKeys(index).(*hclsyntax.ScopeTraversalExpr)
	return path
}

// namesIn returns the names of a path after its root.
func namesIn(t hcl.Traversal) (names []string) {
	for _, step := range t[1:] {
		name, _ := syntax.StepName(step)
		names = append(names, name)
	}
	return names
}

// extend returns e as one path, if its source is a path under metrics.
func (c *compiler) extend(e, source hclsyntax.Expression, steps ...hcl.Traverser) hclsyntax.Expression {
	if path, ok := c.resolveKeys(source).(*hclsyntax.ScopeTraversalExpr); ok && path.Traversal.RootName() == "metrics" {
		return &hclsyntax.ScopeTraversalExpr{Traversal: slices.Concat(path.Traversal, steps), SrcRange: e.Range()}
	}
	return e
}
