package compile

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// maxWeight keeps sums far from overflowing.
const maxWeight = 1e15

func newPopulation(name string) *program.Population {
	return &program.Population{Name: name, Load: traffic.Constant(0), SpawnRate: program.DefaultSpawnRate, Per: time.Second, MaxClients: program.MaxClientsPerAgent}
}

func (c *compiler) population(in *setting, b *hclspec.Block) *program.Population {
	p := c.sized(b)
	c.lease(p, b, c.mix(in, p, b.Expr("behaviors")))
	for _, area := range b.Nested("area") {
		c.area(p, area)
	}
	return p
}

// sized returns a population with its workload alone.
func (c *compiler) sized(b *hclspec.Block) *program.Population {
	p := newPopulation(b.Name())
	clients, arrivals := c.written(b, "clients"), c.written(b, "arrivals")
	switch targets := b.Nested("target"); {
	case len(targets) > 0:
		c.target(p, b, targets[0])
	case clients != nil && arrivals != nil:
		c.eitherModel(clients, arrivals)
	case clients != nil:
		c.workload(p, b, clients)
	case arrivals != nil:
		p.Model = program.Open
		c.workload(p, b, arrivals)
	case !b.Incomplete:
		c.errorf(b.Range, "Missing argument", "A population needs clients, for that many at a time, arrivals, for that many new ones a second, or a target block.")
	}
	return p
}

// eitherModel reports a population with both models, unless an unknown variable
// may yet make one of them null.
func (c *compiler) eitherModel(clients, arrivals *hcl.Attribute) {
	for _, attr := range []*hcl.Attribute{clients, arrivals} {
		if c.mentionsCurve(attr.Expr) {
			continue
		}
		if _, known := c.constant(attr.Name, attr.Expr, nil); !known {
			return
		}
	}
	c.errorf(arrivals.NameRange, "Conflicting arguments", "A population has clients or arrivals, not both. For both, write two populations.")
}

// mix binds a population's behaviors to the one client that they name.
func (c *compiler) mix(in *setting, p *program.Population, e hcl.Expression) *binding {
	entries, whole := c.entries("behaviors", e, c.scope("", 0))
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.name, y.name) })
	b := c.bindMix(in, entries)
	p.Client = b.client
	total := 0.0
	for _, en := range entries {
		weight, known := c.number("the weight of "+en.name, en.value, rule.Between(0, maxWeight))
		total, whole = total+weight, whole && known
		if block := c.blocks["behavior"][en.name]; block != nil && (weight > 0 || !known) {
			p.Mix = append(p.Mix, program.WeightedBehavior{Behavior: b.member(block), Weight: weight})
		}
	}
	if e != nil && whole && total == 0 {
		c.errorf(e.Range(), "Weights sum to 0", "At least one behavior needs a weight above 0, such as { visit = 1 }. For no load, set clients or arrivals to 0.")
	}
	return b
}

// member binds a behavior of a mix. Only after an error is b not its own client's.
func (b *binding) member(block *hclspec.Block) *program.Behavior {
	defer b.using(b.global)() // a population's each is not its behaviors'
	if client, _ := b.clientOf(block); client != nil {
		return b.bind(b.in, client).behavior(block)
	}
	return b.behavior(block)
}

func (c *compiler) bindMix(in *setting, entries []entry) *binding {
	defer c.using(c.global)()
	var client *hclspec.Block
	var first string
	certain := true
	for _, en := range entries {
		block := c.find("behavior", en.name, en.at)
		if block == nil {
			certain = false
			continue
		}
		own, known := c.clientOf(block)
		switch certain = certain && known; {
		case own == nil, own == client:
		case client == nil:
			client, first = own, en.name
		default:
			certain = false
			c.errorf(en.at, "Two kinds of client", "behavior.%s is for %s, but behavior.%s is for %s. Give each kind of client its own population.",
				en.name, own.Address(), first, client.Address())
		}
	}
	if !certain {
		return c.bindAnyone(in)
	}
	return c.bind(in, client)
}
