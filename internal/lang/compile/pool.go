package compile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

const (
	defaultLease       = 5 * time.Minute
	defaultConcurrency = 16
)

// compilePools compiles every instance of every pool, and returns them sorted by name.
func (c *compiler) compilePools() (pools []*program.Pool) {
	instances, _ := c.expand(c.all("pool"))
	for _, i := range instances {
		if p := c.pool(i); !i.standIn {
			c.pools[p.Name], pools = p, append(pools, p)
		}
	}
	slices.SortFunc(pools, func(x, y *program.Pool) int { return cmp.Compare(x.Name, y.Name) })
	return pools
}

func (c *compiler) pool(i instance) *program.Pool {
	defer c.using(i.constants)()
	b := i.Block
	p := &program.Pool{
		Name: b.Name(), Reuse: true, Restoration: &program.Simulation{Grace: defaultGrace},
		Lease:       c.length(b, "lease", rule.PositiveDuration, defaultLease),
		Concurrency: int(c.count(b, "restore_concurrency", maxParallel, defaultConcurrency)),
	}
	if v, _ := c.ConstantArgument(b, "reuse", rule.OrNull(rule.Bool)); !v.IsNull() {
		p.Reuse, _ = v.AsBool()
	}
	c.poolItems(p, b)
	c.restoration(p, i)
	p.Settings = c.poolSettings(p, b)
	return p
}

// restoration binds a pool's checks, in a simulation of their own.
func (c *compiler) restoration(p *program.Pool, i instance) {
	defer c.using(c.global)() // the pool's each is not its actions'
	in := c.enter(p.Restoration)
	in.restores = i.Address()
	b := c.bindChecker(in, i.Block)
	b.pools, p.Client = []*program.Pool{p}, b.client
	r := reachOfClient(p.Client)
	for _, block := range i.Nested("check") {
		check := b.check(block, i)
		r.visit(check.Do)
		r.visit(check.Fix)
		c.checkItemReads(holder{pool: p}, []*expr.Expr{check.Healthy})
		p.Checks = append(p.Checks, check)
	}
	c.checkItemUse(holder{pool: p}, p.Client, r)
	c.finish(in)
	p.Restoration.Name, p.Restoration.Definitions = in.restores, c.checkDefinitions(p, r)
}

// bindChecker binds the state and the defaults of a pool's client, and nothing that it runs.
func (c *compiler) bindChecker(in *setting, pool *hclspec.Block) *binding {
	var client *hclspec.Block
	known := !pool.Incomplete
	if attr := c.written(pool, "client"); attr != nil {
		if _, name, ok := c.reference(attr.Expr, "client"); ok {
			client = c.find("client", name, attr.Expr.Range())
		}
		if c.isShared(client) {
			c.errorf(attr.Expr.Range(), "Pool on a shared client", "%s is shared, and each item is checked by a client of its own. Name another client.", client.Address())
			client = nil
		}
		known = client != nil
	}
	b := c.newBinding(in, client)
	b.anyone, b.base.AnyState = !known, !known
	b.base.Allow &^= expr.Param
	in.clients[client] = b
	if client != nil && len(pool.Nested("check")) > 0 {
		b.compileIdentity()
	}
	return b
}

// checkDefinitions describes the blocks that a pool's checks use, sorted by address.
func (c *compiler) checkDefinitions(p *program.Pool, r reach) []program.Definition {
	used := usedBlocks{}
	c.useClient(used, p.Client, r)
	if whole := used[clientAddress(p.Client)]; whole != nil {
		lent := *whole
		lent.Blocks, lent.Arguments = whole.Nested("defaults"), nil
		if state := whole.Arguments["state"]; state != nil {
			lent.Arguments = map[string]*hcl.Attribute{"state": state}
		}
		used[whole.Address()] = &lent
	}
	for _, client := range p.Restoration.Shared {
		c.useClient(used, client, reachOfClient(client))
	}
	return sortDefinitions(c.describeAll(used))
}

func (c *compiler) poolSettings(p *program.Pool, b *hclspec.Block) (settings []program.Setting) {
	add := func(written bool, name, text string) {
		if written {
			settings = append(settings, plainSetting(name, text))
		}
	}
	var names []string
	for _, check := range p.Checks {
		names = append(names, check.Name)
	}
	if e := b.Expr("key"); e != nil {
		settings = append(settings, c.describeValue("key", e, false))
	}
	add(len(p.Sensitive) > 0, "sensitive", strings.Join(p.Sensitive, ", "))
	add(p.Lease != defaultLease, "lease", value.FormatDuration(p.Lease))
	add(!p.Reuse, "reuse", "false")
	add(p.Concurrency != defaultConcurrency, "restore_concurrency", strconv.Itoa(p.Concurrency))
	add(p.Client.Name != "", "client", clientAddress(p.Client))
	add(len(names) > 0, "checks", strings.Join(names, ", "))
	return append(settings, c.describeNested("", b, nil)...)
}

func clientAddress(c *program.Client) string { return "client." + c.Name }
