package compile

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// maxWeight keeps sums far from overflowing.
const maxWeight = 1e15

func (c *compiler) population(in *target, b *hclspec.Block) *program.Population {
	p := c.workloads.Population(b)
	c.setPool(p, b, c.mix(in, p, b.Expr("behaviors")))
	for _, area := range b.Nested("area") {
		c.workloads.SetArea(p, area)
	}
	return p
}

// mix binds a population's behaviors to the one client that they name.
func (c *compiler) mix(in *target, p *program.Population, e hcl.Expression) *binding {
	entries, complete := c.ObjectEntries("behaviors", e, c.Scope("", 0))
	slices.SortFunc(entries, func(x, y decode.Entry) int { return cmp.Compare(x.Name, y.Name) })
	b := c.bindMix(in, entries)
	p.Client = b.client
	total := 0.0
	for _, en := range entries {
		weight, known := c.Number("the weight of "+en.Name, en.Value, rule.Between(0, maxWeight))
		total, complete = total+weight, complete && known
		if block := c.Blocks["behavior"][en.Name]; block != nil && (weight > 0 || !known) {
			p.Mix = append(p.Mix, program.WeightedBehavior{Behavior: b.mixBehavior(block), Weight: weight})
		}
	}
	if e != nil && complete && total == 0 {
		c.Errorf(e.Range(), "Weights sum to 0", "At least one behavior needs a weight above 0, such as { visit = 1 }. For no load, set clients or arrivals to 0.")
	}
	return b
}

// mixBehavior binds a behavior of a mix. Only after an error is b not its own client's.
func (b *binding) mixBehavior(block *hclspec.Block) *program.Behavior {
	defer b.UseConstants(b.Global)() // a population's each is not its behaviors'
	if client, _ := b.clientOf(block); client != nil {
		return b.bind(b.in, client).behavior(block)
	}
	return b.behavior(block)
}

func (c *compiler) bindMix(in *target, entries []decode.Entry) *binding {
	defer c.UseConstants(c.Global)()
	var client *hclspec.Block
	var first string
	certain := true
	for _, en := range entries {
		block := c.FindBlock("behavior", en.Name, en.Range)
		if block == nil {
			certain = false
			continue
		}
		own, known := c.clientOf(block)
		switch certain = certain && known; {
		case own == nil, own == client:
		case client == nil:
			client, first = own, en.Name
		default:
			certain = false
			c.Errorf(en.Range, "Two kinds of client", "behavior.%s is for %s, but behavior.%s is for %s. Give each kind of client its own population.",
				en.Name, own.Address(), first, client.Address())
		}
	}
	if !certain {
		return c.bindAnyClient(in)
	}
	return c.bind(in, client)
}

// checkTargetOutcomes reports the targets whose outcome nothing counts. known says
// that the simulation's populations are all known, and free of errors.
func (c *compiler) checkTargetOutcomes(sim *program.Simulation, known bool) {
	defer c.UseConstants(c.Global)()
	known = known && !slices.ContainsFunc(sim.Populations, func(p *program.Population) bool { return len(p.Mix) == 0 })
	for _, p := range sim.Populations {
		t := p.Target
		if t == nil || t.Outcome == "" || c.Config.Incomplete {
			continue
		}
		switch written, ok := c.conditions.FigureNames("outcomes"); {
		case !ok:
		case !slices.Contains(written, t.Outcome):
			c.Errorf(t.OutcomeRange, "Unknown outcome", "No action has an outcome named %q.%s", t.Outcome, suggest.Hint(t.Outcome, written))
		case known && !slices.Contains(sim.Declared.Outcomes, t.Outcome):
			c.Errorf(t.OutcomeRange, "Outcome is never counted", "This simulation runs no action with the outcome %q, so no number of clients would reach the target.", t.Outcome)
		}
	}
}
