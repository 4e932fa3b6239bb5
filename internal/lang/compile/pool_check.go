package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/poolitems"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

func (b *binding) poolCheck(block *hclspec.Block, pool decode.Instance) *program.PoolCheck {
	scope := b.scopeAt(pool.Address() + "." + block.Address())
	scope.Constants = pool.Constants
	if block.Expr("uses") != nil {
		b.RejectArguments(block, "Conflicting arguments", "A provider's check brings its own verdict and fix, so %s cannot stand beside uses. Move it to a check of its own.", "do", "healthy", "fix")
		defer b.UseConstants(pool.Constants)()
		return b.providerCheck(block, scope)
	}
	check := &program.PoolCheck{
		Name:    block.Name(),
		Do:      b.doList(block, "do", "action", "behavior"),
		Healthy: b.Argument(block, "healthy", scope, rule.Bool),
		Fix:     b.doList(block, "fix", "action", "behavior"),
	}
	if block.Incomplete || b.RejectArguments(block, "Missing argument", `%s is for a provider's check, so it needs uses beside it, such as uses = "bank_has_credit".`, "with", "provider") {
		return check
	}
	if check.Do == nil && block.Expr("healthy") == nil {
		b.Errorf(block.Range, "Nothing to check", "A check needs do, with actions that must succeed, or healthy, with a condition, or both.")
	}
	return check
}

// providerCheck binds a check that has uses.
func (b *binding) providerCheck(block *hclspec.Block, scope expr.Scope) *program.PoolCheck {
	check, op := &program.PoolCheck{Name: block.Name()}, b.checkOperation(block)
	if op == nil {
		return check
	}
	scope.Allow |= expr.Environment
	fields := slices.Clone(op.Args)
	for i := range fields {
		fields[i].Block = false // with is an object, so it holds objects for blocks
	}
	provider := b.selectProvider(block)
	args := b.arguments(op.Name, fields, []argumentBlock{{block: b.checkArguments(block, fields, scope), scope: decode.Subscope(scope, "with")}}, true)
	bind := func(prefix string, role schema.Role) *program.Behavior {
		own := *args
		own.ProviderBlock.Role = role
		a := &program.Action{Name: prefix + block.Name(), Index: len(b.in.sim.Actions), Provider: provider, Args: &own, Role: role, Timeout: expr.Literal(value.String(defaultTimeout))}
		b.in.sim.Actions, b.scopes[a] = append(b.in.sim.Actions, a), scope
		if provider != nil {
			b.addValidation(provider, a.Args)
		}
		return oneStep(program.DoEntry{Actions: []*program.Action{a}})
	}
	b.secrets.MarkArguments(args)
	// The dot keeps these names apart from those of action blocks.
	if check.Do = bind("check.", schema.RoleCheck); op.Fixes {
		check.Fix = bind("fix.", schema.RoleFix)
	}
	return check
}

// checkOperation looks up what a check uses. It is nil after an error.
func (c *compiler) checkOperation(block *hclspec.Block) *schema.Operation {
	if block.Uses == "" {
		return nil
	}
	provider, name, _ := strings.Cut(block.Uses, "_")
	s := c.Schemas[provider]
	if s == nil {
		c.selectProvider(block) // reports an alias that no block declares; an unknown provider has been
		return nil
	}
	op, ok := s.Checks[name]
	if !ok {
		var known []string
		for _, name := range decode.SortedKeys(s.Checks) {
			known = append(known, provider+"_"+name)
		}
		c.Errorf(block.Expr("uses").Range(), "Unknown check", "The provider %q has no check named %q.%s", provider, block.Uses, suggest.Hint(block.Uses, known))
		return nil
	}
	op.Name = name
	return &op
}

// checkArguments returns a check's with as a block, with the item's columns for
// the Item fields that it leaves out.
func (b *binding) checkArguments(check *hclspec.Block, fields []schema.Field, scope expr.Scope) *hclspec.Block {
	entries, ok := b.Entries(check, "with", scope)
	block := &hclspec.Block{Type: check.Type, Range: check.Range, Arguments: map[string]*hcl.Attribute{}, Incomplete: check.Incomplete || !ok}
	for _, e := range entries {
		block.Arguments[e.Name] = &hcl.Attribute{Name: e.Name, Expr: e.Value, NameRange: e.Range}
	}
	pool, at := b.pools[0], check.Expr("uses").Range()
	for _, f := range fields {
		switch column := poolitems.ColumnFor(f.Name, pool.Columns); {
		case !f.Item || block.Arguments[f.Name] != nil || check.Incomplete || !ok:
		case pool.Columns != nil && !slices.Contains(pool.Columns, column):
			block.Incomplete = true
			b.Errorf(at, "Unknown column", "%s reads the column %q, which the items of pool.%s lack. Add it, or give the value as with = { %[2]s = self.item.COLUMN }.%[4]s",
				check.Uses, f.Name, pool.Name, suggest.Hint(f.Name, pool.Columns))
		default:
			block.Arguments[f.Name] = &hcl.Attribute{Name: f.Name, Expr: columnAt(column, at), NameRange: at}
		}
	}
	return block
}

// columnAt returns self.item.NAME, as if it were written at a place.
func columnAt(name string, at hcl.Range) hcl.Expression {
	return &hclsyntax.ScopeTraversalExpr{SrcRange: at, Traversal: hcl.Traversal{
		hcl.TraverseRoot{Name: "self", SrcRange: at},
		hcl.TraverseAttr{Name: "item", SrcRange: at},
		hcl.TraverseAttr{Name: name, SrcRange: at},
	}}
}
