package compile

import (
	"cmp"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// maxWeight keeps sums far from overflowing.
const maxWeight = 1e15

// compileMix compiles a population's weighted behaviors, and returns the binding of their client.
func (c *compiler) compileMix(simCtx *simulationContext, p *program.Population, population *hclspec.Block) *binding {
	entries, complete := c.mixEntries(population)
	c.hasUnknownLoad = c.hasUnknownLoad || !complete
	b := c.bindMix(simCtx, population, entries)
	p.Client = b.client
	total := 0.0
	for _, entry := range entries {
		weight, known := c.Number("the weight of "+entry.Name, entry.Value, rule.Between(0, maxWeight))
		total += weight
		complete = complete && known
		if entry.behavior != nil && (weight > 0 || !known) {
			p.Mix = append(p.Mix, program.WeightedBehavior{Behavior: b.mixBehavior(entry.behavior), Weight: weight})
		}
	}
	if e := population.Expr("behaviors"); e != nil && complete && total == 0 {
		c.Errorf(e.Range(), "Weights sum to 0",
			"At least one behavior needs a weight above 0, such as { visit = 1 }. For no load, set clients or arrivals to 0.")
	}
	return b
}

// mixEntry is one entry of a population's behaviors. behavior is nil after an error.
type mixEntry struct {
	decode.Entry
	behavior *hclspec.Block
}

// mixEntries returns the entries of a population's behaviors, and whether they are all known. Their order decides which
// behavior a random number picks, so they are sorted by the names that moving them into a module does not change.
func (c *compiler) mixEntries(population *hclspec.Block) (mix []mixEntry, complete bool) {
	entries, complete := c.Entries(population, "behaviors", c.ConstantScope())
	for _, entry := range entries {
		behavior := c.FindBlock("behavior", c.BlockName("behavior", entry), entry.Range)
		if behavior != nil {
			entry.Name = behavior.SeedName()
		}
		mix = append(mix, mixEntry{entry, behavior})
	}
	slices.SortStableFunc(mix, func(x, y mixEntry) int { return cmp.Compare(x.Name, y.Name) })
	return mix, complete
}

// mixBehavior compiles one of a population's behaviors for b's client. After an error it may be unable to run for that,
// and is compiled for the client that it names.
func (b *binding) mixBehavior(block *hclspec.Block) *program.Behavior {
	defer b.UseConstants(b.Global)() // a behavior cannot read the population's each
	if named, _ := b.clientOf(block); !runsFor(block, named, b.block) {
		return b.bind(b.simCtx, named).compileBehavior(block)
	}
	return b.compileBehavior(block)
}

// bindMix returns the binding of a population's client: the one that its `client` names, or else the one that its
// behaviors name. Those of the population's own module decide first, since the others run for any client.
func (c *compiler) bindMix(simCtx *simulationContext, population *hclspec.Block, mix []mixEntry) *binding {
	client, known := c.populationClient(population)
	defer c.UseConstants(c.Global)()
	module := c.Config.ModuleAt(population.Range)
	var own, others []mixEntry
	for _, entry := range mix {
		switch {
		case entry.behavior == nil:
			known = false
		case entry.behavior.Module == module:
			own = append(own, entry)
		default:
			others = append(others, entry)
		}
	}
	namedBy, isOwnChoice := population, client != nil
	for _, entry := range append(own, others...) {
		named, namedKnown := c.clientOf(entry.behavior)
		known = known && namedKnown
		switch {
		case named == nil, named == client, isOwnChoice && runsFor(entry.behavior, named, client):
		case client == nil:
			client, namedBy, isOwnChoice = named, entry.behavior, entry.behavior.Module == module
		default:
			known = false
			remedy := "Give each kind of client its own population."
			if runsFor(entry.behavior, named, client) {
				remedy += " Or give this one a client that has the state of both, with client = client.NAME."
			}
			c.Errorf(entry.Range, "Two kinds of client", "%s is for %s, but %s is for %s. %s", entry.behavior.Address(),
				named.Address(), namedBy.Address(), client.Address(), remedy)
		}
	}
	if !known {
		return c.bindAnyClient(simCtx)
	}
	return c.bind(simCtx, client)
}

// populationClient returns the client that a population names, or nil. It returns false if an error hides the answer.
func (c *compiler) populationClient(population *hclspec.Block) (*hclspec.Block, bool) {
	attr := population.Arguments["client"]
	if attr == nil {
		return nil, true
	}
	if v, _ := c.Fold(attr.Expr); v != cty.NilVal && v.Type() == cty.Number || c.MentionsCurve(attr.Expr) {
		c.Errorf(attr.NameRange, "Invalid value", `client names a client block, as in client.NAME. Did you mean "clients"?`)
		return nil, false
	}
	return c.clientOf(population)
}
