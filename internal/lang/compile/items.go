package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// selectPool returns the pool that e selects, or nil for null. known is false after an error, or if e is unknown.
func (c *compiler) selectPool(e hcl.Expression) (p *program.Pool, known bool) {
	if hclspec.NamesBlocks(e, "queue") {
		c.Errorf(e.Range(), "Invalid use of a queue", "A queue can only be named, as in take = { NAME = queue.NAME }.")
		return nil, false
	}
	name, known := c.PoolName(e)
	if name == "" {
		return nil, known
	}
	return c.pools[name], c.pools[name] != nil // a pool's check may name a pool that is not compiled yet
}

// setPool compiles a population's `pool`, and checks the reads of self.item. b is the population's client.
func (c *compiler) setPool(p *program.Population, block *hclspec.Block, b *binding) {
	known := !block.Incomplete
	if e := block.Expr("pool"); e != nil {
		p.Pool, known = c.selectPool(e)
		p.PoolRange = e.Range()
	}
	b.recordPools(p)
	if known {
		reason := block.Address() + " has no pool. Give it one with pool = pool.NAME"
		c.checkItemUse(itemSource{pool: p.Pool, reason: reason}, p.Client, reachableFrom(p))
	}
}

// recordPools adds p's pool to b.pools, and sets p.TakesFrom and p.Queues to the pools and queues of p's actions.
func (b *binding) recordPools(p *program.Population) {
	if p.Pool != nil && !slices.Contains(b.pools, p.Pool) {
		b.pools = append(b.pools, p.Pool)
	}
	r, taken := reachableFrom(p), map[string]bool{}
	for _, a := range r.actions {
		for _, pool := range a.Take {
			taken[pool.Name] = true
		}
	}
	delete(taken, "")
	p.TakesFrom, p.Queues = decode.SortedKeys(taken), r.queues()
}

// compileTake gives the first slots of `let` to the items and values of `take`. It returns false if their names are not
// known.
func (b *binding) compileTake(a *program.Action, block *hclspec.Block, scope expr.Scope) (expr.Scope, bool) {
	e := block.Expr("take")
	if e == nil || b.IsNull(e) {
		return scope, true
	}
	all, ok := b.SplitObject(e)
	var entries, fromQueues []decode.Entry
	for _, entry := range all {
		if _, isQueue := b.QueueName("take", entry); isQueue {
			fromQueues = append(fromQueues, entry)
		} else {
			entries = append(entries, entry)
		}
	}
	switch {
	case !ok:
		b.Errorf(e.Range(), "Invalid value", "take must be an object that is written out, such as { coupon = pool.coupons }.")
	case len(entries) == 0:
	case b.IsShared(b.block):
		b.Errorf(e.Range(), "Not available here", "%s runs %s, and a shared client cannot take from a pool.",
			b.block.Address(), block.Address())
	case b.simCtx.checkedPool != "":
		b.Errorf(e.Range(), "Not available here", "A check of %s runs %s, and checks cannot take from a pool. "+
			"Give the check an action without take.", b.simCtx.checkedPool, block.Address())
	}
	for _, entry := range entries {
		pool, known := b.selectPool(entry.Value)
		if pool == nil {
			if known {
				b.Errorf(entry.Value.Range(), "Invalid use of a pool", "take.%s needs a pool, not null.", entry.Name)
			}
			pool = &program.Pool{} // a placeholder for the slot; this program will not run
		}
		a.Take = append(a.Take, pool)
		scope.Let = append(scope.Let, entry.Name)
	}
	return b.compileTakeValues(a, block, fromQueues, scope), ok
}

// itemSource is the pool that self.item comes from or, if pool is nil, the reason why self.item is null.
type itemSource struct {
	pool   *program.Pool
	reason string
}

// guardedBy returns the source for expressions that run only if guard, which may be nil, is true. If guard
// tests self.item, they may read it even without a pool.
func (s itemSource) guardedBy(guard hcl.Expression) itemSource {
	if s.pool == nil && testsItem(guard) {
		s.pool = &program.Pool{} // allows any column
	}
	return s
}

// checkItemUse checks each read of self.item.COLUMN in a client, and in the behaviors and actions of r.
func (c *compiler) checkItemUse(source itemSource, client *program.Client, r reachable) {
	c.checkItemReads(source, client.Initial...)
	for _, background := range client.Backgrounds {
		c.checkItemReads(source, background.Every)
	}
	for _, i := range client.Invariants {
		c.checkItemReads(source, i.Expr)
	}
	var stepExprs []*expr.Expr
	for b := range r.behaviors {
		for _, s := range b.Steps {
			stepExprs = append(stepExprs, s.Think, s.Fail)
			if s.Wait != nil {
				stepExprs = append(stepExprs, s.Wait.Until, s.Wait.Timeout)
			}
			for _, branch := range s.Branches {
				stepExprs = append(stepExprs, branch.When, branch.Percent)
				source = source.guardedBy(c.SyntaxOf[branch.When])
			}
		}
	}
	c.checkItemReads(source, stepExprs...)
	for _, a := range r.actions {
		c.checkItemReads(source.guardedBy(c.SyntaxOf[a.When]), a.Expressions()...)
	}
}

func (c *compiler) checkItemReads(source itemSource, exprs ...*expr.Expr) {
	c.forEachColumnRead(exprs, "self", "item", func(e hcl.Expression, t hcl.Traversal) {
		if source.pool != nil {
			c.checkColumn(source.pool, t)
		} else if !isGuardedByItemTest(e, t.SourceRange()) {
			c.Errorf(t.SourceRange(), "No item to read", "self.item is null here, since %s, or allow for null with try().",
				source.reason)
		}
	})
}

// checkTaken checks each read of let.NAME.COLUMN for the items of an action's `take`. letNames is indexed by slot.
func (c *compiler) checkTaken(a *program.Action, letNames []string) {
	for slot, pool := range a.Take {
		c.forEachColumnRead(a.Expressions(), "let", letNames[slot], func(_ hcl.Expression, t hcl.Traversal) {
			c.checkColumn(pool, t)
		})
	}
}

// forEachColumnRead calls found for each read of ROOT.NAME.COLUMN that is not protected by try() or can().
func (c *compiler) forEachColumnRead(exprs []*expr.Expr, root, name string, visit func(hcl.Expression, hcl.Traversal)) {
	for _, x := range exprs {
		e := c.SyntaxOf[x]
		if e == nil {
			continue
		}
		for _, t := range e.Variables() {
			member, _ := syntax.NameAt(t, 1)
			if len(t) > 2 && t.RootName() == root && member == name && !isInsideTry(e, t.SourceRange()) {
				visit(e, t)
			}
		}
	}
}

func (c *compiler) checkColumn(p *program.Pool, t hcl.Traversal) {
	if name, ok := syntax.NameAt(t, 2); ok && p.Columns != nil && !slices.Contains(p.Columns, name) {
		c.Errorf(t[:3].SourceRange(), "Unknown column", "The items of pool.%s have no column named %q.%s", p.Name, name,
			suggest.Hint(name, p.Columns))
	}
}

// isInsideTry reports whether a try() or a can() in e would catch an error in the range at.
func isInsideTry(e hcl.Expression, at hcl.Range) bool {
	return slices.ContainsFunc(syntax.Calls(e, "try", "can"), func(call *hclsyntax.FunctionCallExpr) bool {
		return call.Range().Overlaps(at) && (call.Name == "can" || !call.Args[len(call.Args)-1].Range().Overlaps(at))
	})
}

// isGuardedByItemTest reports whether the range at of e is evaluated only after a test of self.item.
func isGuardedByItemTest(e hcl.Expression, at hcl.Range) bool {
	return syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		var guard hcl.Expression
		switch n := n.(type) {
		case *hclsyntax.ConditionalExpr:
			guard = n.Condition
		case *hclsyntax.ForExpr:
			guard = n.CondExpr
		case *hclsyntax.BinaryOpExpr:
			if n.Op == hclsyntax.OpLogicalAnd || n.Op == hclsyntax.OpLogicalOr {
				guard = n.LHS
			}
		}
		return guard != nil && n.Range().Overlaps(at) && !guard.Range().Overlaps(at) && testsItem(guard)
	})
}

// testsItem reports whether a condition, which may be nil, tests for an item: it reads self.item as a whole, or a
// column inside try() or can().
func testsItem(e hcl.Expression) bool {
	return e != nil && slices.ContainsFunc(e.Variables(), func(t hcl.Traversal) bool {
		name, _ := syntax.NameAt(t, 1)
		return t.RootName() == "self" && name == "item" && (len(t) == 2 || isInsideTry(e, t.SourceRange()))
	})
}
