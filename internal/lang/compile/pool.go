package compile

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/poolitems"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

const (
	defaultLease       = 5 * time.Minute
	defaultConcurrency = 16
)

// compilePools compiles every instance of every pool, and returns them sorted by name.
func (c *compiler) compilePools() (pools []*program.Pool) {
	instances, _ := c.Expand(c.BlocksOfType("pool"))
	for _, i := range instances {
		p := c.compilePool(i)
		if !i.Placeholder {
			c.pools[p.Name] = p
			pools = append(pools, p)
		}
	}
	slices.SortFunc(pools, func(x, y *program.Pool) int { return cmp.Compare(x.Name, y.Name) })
	return pools
}

func (c *compiler) compilePool(i decode.Instance) *program.Pool {
	defer c.UseConstants(i.Constants)()
	b := i.Block
	p := &program.Pool{
		Name: b.Name(), LocalName: b.LocalName(), Reuse: true, CheckSimulation: &program.Simulation{Grace: defaultGrace},
		DefaultLease:       c.DurationOr(b, "lease", rule.PositiveDuration, defaultLease),
		RestoreConcurrency: int(c.CountOr(b, "restore_concurrency", maxParallel, defaultConcurrency)),
	}
	if v, _ := c.ConstantArgument(b, "reuse", rule.OrNull(rule.Bool)); !v.IsNull() {
		p.Reuse, _ = v.AsBool()
	}
	poolitems.Read(c.Decoder, p, b, c.secrets.Credentials().Columns)
	c.compilePoolChecks(p, i)
	p.Settings = c.describePool(p, b)
	return p
}

// compilePoolChecks compiles a pool's checks into p.CheckSimulation, a simulation without populations.
func (c *compiler) compilePoolChecks(p *program.Pool, i decode.Instance) {
	defer c.UseConstants(c.Global)() // an action cannot read the pool's each
	simCtx := c.enter(p.CheckSimulation)
	simCtx.checkedPool = i.Address()
	b := c.bindPoolClient(simCtx, i.Block)
	b.pools, p.Client = []*program.Pool{p}, b.client
	r := reachableFromClient(p.Client)
	for _, block := range i.Nested("check") {
		check := b.compilePoolCheck(block, i)
		r.visit(check.Do)
		r.visit(check.Fix)
		c.checkItemReads(itemSource{pool: p}, check.Healthy)
		p.Checks = append(p.Checks, check)
	}
	c.checkItemUse(itemSource{pool: p}, p.Client, r)
	c.finish(simCtx)
	p.CheckSimulation.Name = simCtx.checkedPool
	c.describePoolChecks(p, i.Block, r)
}

// bindPoolClient binds the client that a pool's checks run in. Only its state and its defaults are used.
func (c *compiler) bindPoolClient(simCtx *simulationContext, pool *hclspec.Block) *binding {
	var client *hclspec.Block
	known := !pool.Incomplete
	if attr := c.NonNull(pool, "client"); attr != nil {
		client = c.ReferencedBlock(attr.Expr, "client")
		if c.IsShared(client) {
			c.Errorf(attr.Expr.Range(), "Pool on a shared client",
				"%s is shared, and each item is checked by a client of its own. Name another client.", client.Address())
			client = nil
		}
		known = client != nil
	}
	b := c.newBinding(simCtx, client)
	b.anyClient, b.baseScope.AnyState = !known, !known
	b.baseScope.Allow &^= expr.Param
	simCtx.clients[client] = b
	if client != nil && len(pool.Nested("check")) > 0 {
		b.compileNameAndState()
	}
	return b
}

func (b *binding) compilePoolCheck(block *hclspec.Block, pool decode.Instance) *program.PoolCheck {
	scope := b.scopeAt(pool.SeedAddress() + "." + block.Address())
	scope.Constants = pool.Constants
	if block.Expr("uses") != nil {
		b.RejectArguments(block, "Conflicting arguments", "A provider's check brings its own verdict and fix, so %s cannot "+
			"be combined with uses. Move it to a check of its own.", "do", "healthy", "fix")
		defer b.UseConstants(pool.Constants)()
		return b.compileProviderCheck(block, scope)
	}
	check := &program.PoolCheck{
		Name:    block.Name(),
		Do:      b.compileDoList(block, "do", "action", "behavior"),
		Healthy: b.Argument(block, "healthy", scope, rule.Bool),
		Fix:     b.compileDoList(block, "fix", "action", "behavior"),
	}
	if block.Incomplete {
		return check
	}
	lacksUses := b.RejectArguments(block, "Missing argument",
		`%s is for a provider's check, so it needs uses beside it, such as uses = "bank_has_credit".`, "with", "provider")
	if !lacksUses && check.Do == nil && block.Expr("healthy") == nil {
		b.Errorf(block.Range, "Nothing to check",
			"A check needs do, with actions that must succeed, or healthy, with a condition, or both.")
	}
	return check
}

// compileProviderCheck compiles a check whose `uses` names a check that a provider implements.
func (b *binding) compileProviderCheck(block *hclspec.Block, scope expr.Scope) *program.PoolCheck {
	check, op := &program.PoolCheck{Name: block.Name()}, b.findCheckOperation(block)
	if op == nil {
		return check
	}
	scope.Allow |= expr.Environment
	fields := slices.Clone(op.Args)
	for i := range fields {
		fields[i].Block = false // `with` is an object, so a nested block is written as an object in it
	}
	provider := b.selectProvider(block)
	with := argumentBlock{block: b.withAsBlock(block, fields, scope), scope: decode.Subscope(scope, "with")}
	args := b.compileArguments(op.Name, fields, []argumentBlock{with}, true)
	newAction := func(prefix string, role schema.Role) *program.Behavior {
		roleArgs := *args
		roleArgs.Block.Role = role
		a := &program.Action{Name: prefix + block.Name(), Index: len(b.simCtx.sim.Actions), Provider: provider}
		a.Args, a.Role, a.Timeout = &roleArgs, role, defaultTimeout
		b.simCtx.sim.Actions = append(b.simCtx.sim.Actions, a)
		b.scopes[a] = scope
		if provider != nil {
			b.addValidation(provider, a.Args)
		}
		return oneAction(a)
	}
	b.secrets.MarkArguments(args)
	// The dot keeps these names apart from those of action blocks.
	check.Do = newAction("check.", schema.RoleCheck)
	if op.Fixes {
		check.Fix = newAction("fix.", schema.RoleFix)
	}
	return check
}

// withAsBlock converts a check's `with` to a block of arguments. A field that the provider marks as coming from the
// item (Field.Item), and that `with` leaves out, is read from the item's column of the same name.
func (b *binding) withAsBlock(check *hclspec.Block, fields []schema.Field, scope expr.Scope) *hclspec.Block {
	entries, ok := b.Entries(check, "with", scope)
	block := &hclspec.Block{Type: check.Type, Range: check.Range, Arguments: map[string]*hcl.Attribute{}}
	block.Incomplete = check.Incomplete || !ok
	for _, e := range entries {
		block.Arguments[e.Name] = &hcl.Attribute{Name: e.Name, Expr: e.Value, NameRange: e.Range}
	}
	pool, at := b.pools[0], check.Expr("uses").Range()
	for _, f := range fields {
		switch column := poolitems.ColumnFor(f.Name, pool.Columns); {
		case !f.Item || block.Arguments[f.Name] != nil || check.Incomplete || !ok:
		case pool.Columns != nil && !slices.Contains(pool.Columns, column):
			block.Incomplete = true
			b.Errorf(at, "Unknown column", "%s reads the column %q, which the items of pool.%s lack. "+
				"Add it, or give the value as with = { %[2]s = self.item.COLUMN }.%[4]s",
				check.Uses, f.Name, pool.Name, suggest.Hint(f.Name, pool.Columns))
		default:
			block.Arguments[f.Name] = &hcl.Attribute{Name: f.Name, Expr: columnAt(column, at), NameRange: at}
		}
	}
	return block
}

// columnAt returns the expression self.item.NAME, with the range at.
func columnAt(name string, at hcl.Range) hcl.Expression {
	return &hclsyntax.ScopeTraversalExpr{SrcRange: at, Traversal: hcl.Traversal{
		hcl.TraverseRoot{Name: "self", SrcRange: at},
		hcl.TraverseAttr{Name: "item", SrcRange: at},
		hcl.TraverseAttr{Name: name, SrcRange: at},
	}}
}

// checkPoolSizes sets each pool's Peak, the most items held at once, and reports a pool that has fewer items.
func (c *compiler) checkPoolSizes(prog *program.Program) {
	firstUse := map[*program.Pool]hcl.Range{}
	for _, sim := range prog.Simulations {
		for _, p := range sim.Populations {
			if p.Model == program.Closed {
				firstUse[p.Pool] = cmp.Or(firstUse[p.Pool], p.PoolRange)
			}
		}
	}
	for _, pool := range prog.Pools {
		at, used := firstUse[pool]
		if !used {
			continue
		}
		pool.Peak = pool.PeakItems(prog.Simulations...)
		if pool.Keys != nil && pool.Peak > len(pool.Keys) {
			c.Errorf(at, "Pool too small",
				"pool.%s needs %s items, one for each client at the peak of the populations that use it, and has %s. "+
					"Add items, or lower clients or max_clients.",
				pool.Name, termfmt.Count(int64(pool.Peak)), termfmt.Count(int64(len(pool.Keys))))
		}
	}
}
