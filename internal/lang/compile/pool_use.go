package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// selectPool returns the pool that e names. It is nil for null, and is nil and
// not known after an error or for an unknown variable.
func (c *compiler) selectPool(e hcl.Expression) (p *program.Pool, known bool) {
	v, failure := c.EvalReference(e, "pool", decode.PoolType)
	switch {
	case !v.IsKnown(), v.IsNull():
		return nil, v.IsKnown()
	case v.Type() == decode.PoolType:
		p = c.pools[decode.ReferencedName(v)]
		return p, p != nil // a check may name one that is not compiled yet
	}
	c.Errorf(e.Range(), "Invalid use of a pool", `Write pool.NAME here, without quotes, or pool.NAME["key"] for one that has for_each.%s`, failure)
	return nil, false
}

// setPool gives a population, whose behaviors are bound, its pools.
func (c *compiler) setPool(p *program.Population, block *hclspec.Block, b *binding) {
	known := !block.Incomplete
	if e := block.Expr("pool"); e != nil {
		p.Pool, known = c.selectPool(e)
		p.PoolRange = e.Range()
	}
	b.recordPools(p)
	if known {
		c.checkItemUse(itemSource{p.Pool, block.Address() + " has no pool. Give it one with pool = pool.NAME"}, p.Client, reachableFrom(p))
	}
}

// recordPools notes the pools that a population of b's clients uses.
func (b *binding) recordPools(p *program.Population) {
	if p.Pool != nil && !slices.Contains(b.pools, p.Pool) {
		b.pools = append(b.pools, p.Pool)
	}
	taken := map[string]bool{}
	for _, a := range reachableFrom(p).actions {
		for _, pool := range a.Take {
			taken[pool.Name] = true
		}
	}
	delete(taken, "")
	p.TakesFrom = decode.SortedKeys(taken)
}

// compileTake gives the first slots of let to what an action takes, and returns
// false if their names are not known.
func (b *binding) compileTake(a *program.Action, block *hclspec.Block, scope expr.Scope) (expr.Scope, bool) {
	e := block.Expr("take")
	if e == nil || b.IsNull(e) {
		return scope, true
	}
	entries, ok := b.SplitObject(e)
	switch {
	case !ok:
		b.Errorf(e.Range(), "Invalid value", "take must be an object that is written out, such as { coupon = pool.coupons }.")
	case len(entries) == 0:
	case b.IsShared(b.block):
		b.Errorf(e.Range(), "Not available here", "%s runs %s, and a shared client cannot take from a pool.", b.block.Address(), block.Address())
	case b.in.checkedPool != "":
		b.Errorf(e.Range(), "Not available here", "A check of %s runs %s, and checks cannot take from a pool. Give the check an action without take.", b.in.checkedPool, block.Address())
	}
	for _, en := range entries {
		pool, known := b.selectPool(en.Value)
		if pool == nil {
			if known {
				b.Errorf(en.Value.Range(), "Invalid use of a pool", "take.%s needs a pool, not null.", en.Name)
			}
			pool = &program.Pool{} // it holds the slot, in a program that will not run
		}
		a.Take, scope.Let = append(a.Take, pool), append(scope.Let, en.Name)
	}
	return scope, ok
}
