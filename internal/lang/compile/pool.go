package compile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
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
		if p := c.pool(i); !i.Placeholder {
			c.pools[p.Name], pools = p, append(pools, p)
		}
	}
	slices.SortFunc(pools, func(x, y *program.Pool) int { return cmp.Compare(x.Name, y.Name) })
	return pools
}

func (c *compiler) pool(i decode.Instance) *program.Pool {
	defer c.UseConstants(i.Constants)()
	b := i.Block
	p := &program.Pool{
		Name: b.Name(), Reuse: true, Restoration: &program.Simulation{Grace: defaultGrace},
		Lease:       c.DurationOr(b, "lease", rule.PositiveDuration, defaultLease),
		Concurrency: int(c.CountOr(b, "restore_concurrency", maxParallel, defaultConcurrency)),
	}
	if v, _ := c.ConstantArgument(b, "reuse", rule.OrNull(rule.Bool)); !v.IsNull() {
		p.Reuse, _ = v.AsBool()
	}
	poolitems.Read(c.Decoder, p, b, c.secrets.Credentials().Columns)
	c.compileRestoration(p, i)
	p.Settings = c.poolSettings(p, b)
	return p
}

// compileRestoration binds a pool's checks, in a simulation of their own.
func (c *compiler) compileRestoration(p *program.Pool, i decode.Instance) {
	defer c.UseConstants(c.Global)() // the pool's each is not its actions'
	in := c.enter(p.Restoration)
	in.checkedPool = i.Address()
	b := c.bindPoolClient(in, i.Block)
	b.pools, p.Client = []*program.Pool{p}, b.client
	r := reachableFromClient(p.Client)
	for _, block := range i.Nested("check") {
		check := b.poolCheck(block, i)
		r.visit(check.Do)
		r.visit(check.Fix)
		c.checkItemReads(itemSource{pool: p}, []*expr.Expr{check.Healthy})
		p.Checks = append(p.Checks, check)
	}
	c.checkItemUse(itemSource{pool: p}, p.Client, r)
	c.finish(in)
	p.Restoration.Name, p.Restoration.Definitions = in.checkedPool, c.checkDefinitions(p, r)
}

// bindPoolClient binds the state and the defaults of a pool's client, and nothing that it runs.
func (c *compiler) bindPoolClient(in *target, pool *hclspec.Block) *binding {
	var client *hclspec.Block
	known := !pool.Incomplete
	if attr := c.NonNull(pool, "client"); attr != nil {
		if _, name, ok := c.Reference(attr.Expr, "client"); ok {
			client = c.FindBlock("client", name, attr.Expr.Range())
		}
		if c.IsShared(client) {
			c.Errorf(attr.Expr.Range(), "Pool on a shared client", "%s is shared, and each item is checked by a client of its own. Name another client.", client.Address())
			client = nil
		}
		known = client != nil
	}
	b := c.newBinding(in, client)
	b.anyClient, b.base.AnyState = !known, !known
	b.base.Allow &^= expr.Param
	in.clients[client] = b
	if client != nil && len(pool.Nested("check")) > 0 {
		b.compileNameAndState()
	}
	return b
}

// checkDefinitions describes the blocks that a pool's checks use, sorted by address.
func (c *compiler) checkDefinitions(p *program.Pool, r reachable) []program.Definition {
	used := usedBlocks{}
	c.useClient(used, p.Client, r)
	if complete := used[clientAddress(p.Client)]; complete != nil {
		lent := *complete
		lent.Blocks, lent.Arguments = complete.Nested("defaults"), nil
		if state := complete.Arguments["state"]; state != nil {
			lent.Arguments = map[string]*hcl.Attribute{"state": state}
		}
		used[complete.Address()] = &lent
	}
	for _, client := range p.Restoration.Shared {
		c.useClient(used, client, reachableFromClient(client))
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
