package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// itemSource says what self.item is: an item of pool, or else null, for the reason given.
type itemSource struct {
	pool   *program.Pool
	reason string
}

// guardedBy returns h for what runs only after a test of whether self.item is null.
func (h itemSource) guardedBy(tests ...hcl.Expression) itemSource {
	if h.pool == nil && slices.ContainsFunc(tests, testsItem) {
		h.pool = &program.Pool{}
	}
	return h
}

// checkItemUse checks each self.item.X in a client and in all that it reaches.
func (c *compiler) checkItemUse(h itemSource, client *program.Client, r reachable) {
	c.checkItemReads(h, client.Initial)
	for _, background := range client.Backgrounds {
		c.checkItemReads(h, []*expr.Expr{background.Every})
	}
	for _, i := range client.Invariants {
		c.checkItemReads(h, []*expr.Expr{i.Expr})
	}
	var steps []*expr.Expr
	for b := range r.behaviors {
		for _, s := range b.Steps {
			steps = append(steps, s.Think, s.Fail)
			if s.Wait != nil {
				steps = append(steps, s.Wait.Until, s.Wait.Timeout)
			}
			for _, branch := range s.Branches {
				steps, h = append(steps, branch.When, branch.Percent), h.guardedBy(c.SyntaxOf[branch.When])
			}
		}
	}
	c.checkItemReads(h, steps)
	for _, a := range r.actions {
		c.checkItemReads(h.guardedBy(c.SyntaxOf[a.When]), a.Expressions())
	}
}

func (c *compiler) checkItemReads(h itemSource, all []*expr.Expr) {
	c.forEachColumnRead(all, "self", "item", func(e hcl.Expression, t hcl.Traversal) {
		if h.pool != nil {
			c.checkColumn(h.pool, t)
		} else if !isGuardedByItemTest(e, t.SourceRange()) {
			c.Errorf(t.SourceRange(), "No item to read", "self.item is null here, since %s, or allow for null with try().", h.reason)
		}
	})
}

// checkTaken checks each let.NAME.X of what an action takes; names are by slot.
func (c *compiler) checkTaken(a *program.Action, names []string) {
	for slot, pool := range a.Take {
		c.forEachColumnRead(a.Expressions(), "let", names[slot], func(_ hcl.Expression, t hcl.Traversal) { c.checkColumn(pool, t) })
	}
}

// forEachColumnRead calls found for each ROOT.NAME.X whose failure try or can would not catch.
func (c *compiler) forEachColumnRead(all []*expr.Expr, root, name string, found func(hcl.Expression, hcl.Traversal)) {
	for _, x := range all {
		e := c.SyntaxOf[x]
		if e == nil {
			continue
		}
		for _, t := range e.Variables() {
			if second, _ := syntax.NameAt(t, 1); len(t) > 2 && t.RootName() == root && second == name && !isInsideTry(e, t.SourceRange()) {
				found(e, t)
			}
		}
	}
}

func (c *compiler) checkColumn(p *program.Pool, t hcl.Traversal) {
	if name, ok := syntax.NameAt(t, 2); ok && p.Columns != nil && !slices.Contains(p.Columns, name) {
		c.Errorf(t[:3].SourceRange(), "Unknown column", "The items of pool.%s have no column named %q.%s", p.Name, name, suggest.Hint(name, p.Columns))
	}
}

func isInsideTry(e hcl.Expression, at hcl.Range) bool {
	return syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		if !ok || !call.Range().Overlaps(at) {
			return false
		}
		return call.Name == "can" || call.Name == "try" && !call.Args[len(call.Args)-1].Range().Overlaps(at)
	})
}

// isGuardedByItemTest reports whether a test of self.item decides if a part of e is needed.
func isGuardedByItemTest(e hcl.Expression, at hcl.Range) bool {
	return syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		var test hcl.Expression
		switch n := n.(type) {
		case *hclsyntax.ConditionalExpr:
			test = n.Condition
		case *hclsyntax.ForExpr:
			test = n.CondExpr
		case *hclsyntax.BinaryOpExpr:
			if n.Op == hclsyntax.OpLogicalAnd || n.Op == hclsyntax.OpLogicalOr {
				test = n.LHS
			}
		}
		return test != nil && n.Range().Overlaps(at) && !test.Range().Overlaps(at) && testsItem(test)
	})
}

// testsItem reports whether a condition, which may be nil, asks if there is an
// item: by looking at the whole of it, or at a column inside try or can.
func testsItem(e hcl.Expression) bool {
	return e != nil && slices.ContainsFunc(e.Variables(), func(t hcl.Traversal) bool {
		name, _ := syntax.NameAt(t, 1)
		return t.RootName() == "self" && name == "item" && (len(t) == 2 || isInsideTry(e, t.SourceRange()))
	})
}
