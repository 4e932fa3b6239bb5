package compile

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/traffic"
	"github.com/simload/simload/internal/value"
)

const (
	defaultSpawnRate = 100
	// maxClients is what one agent can hold.
	maxClients = 2_000_000
	// maxRate and maxWeight keep counts and sums far from overflowing.
	maxRate   = 10_000_000
	maxWeight = 1e15
)

func (c *compiler) population(in *setting, b *hclspec.Block) *Population {
	p := &Population{Name: b.Name(), Load: traffic.Constant(0), SpawnRate: defaultSpawnRate}
	clients, arrivals := c.written(b, "clients"), c.written(b, "arrivals")
	switch {
	case clients != nil && arrivals != nil:
		c.eitherModel(clients, arrivals)
	case clients != nil:
		c.load(p, clients, isClientCount)
		c.rates(p, b)
	case arrivals != nil:
		p.Model = Open
		c.load(p, arrivals, between(0, maxRate))
		c.rates(p, b)
	case !b.Incomplete:
		c.errorf(b.Range, "Missing argument", "A population needs clients, for that many at a time, or arrivals, for that many new ones a second.")
	}
	c.mix(in, p, argument(b, "behaviors"))
	for _, area := range nested(b, "area") {
		c.area(p, area)
	}
	return p
}

// written returns an argument unless it is missing or null.
func (c *compiler) written(b *hclspec.Block, name string) *hcl.Attribute {
	if attr := b.Arguments[name]; attr != nil && !c.isNull(attr.Expr) {
		return attr
	}
	return nil
}

// eitherModel reports a population with both models, unless an unknown variable
// may yet make one of them null.
func (c *compiler) eitherModel(clients, arrivals *hcl.Attribute) {
	for _, attr := range []*hcl.Attribute{clients, arrivals} {
		if slices.ContainsFunc(attr.Expr.Variables(), isCurveReference) {
			continue
		}
		if _, known := c.constant(attr.Name, attr.Expr, nil); !known {
			return
		}
	}
	c.errorf(arrivals.NameRange, "Conflicting arguments", "A population has clients or arrivals, not both. For both, write two populations.")
}

func isClientCount(v value.Value) error {
	if f, err := v.AsFloat(); err == nil && f != math.Trunc(f) {
		return fmt.Errorf("it must be a whole number, not %s", v)
	}
	return between(0, maxClients)(v)
}

func (c *compiler) load(p *Population, attr *hcl.Attribute, check rule) {
	if !slices.ContainsFunc(attr.Expr.Variables(), isCurveReference) {
		if n, ok := c.number(attr.Name, attr.Expr, check); ok {
			p.Load = traffic.Constant(n)
		}
		return
	}
	p.Curve = c.chosenCurve(attr.Expr)
	curve := c.curves[p.Curve]
	if curve == nil {
		return
	}
	p.Load = curve
	if end, _ := curve.End(); p.Model == Closed && curve.Peak(end) > maxClients {
		c.errorf(attr.Expr.Range(), "Too many clients", "curve.%s rises above the limit of %d clients.", p.Curve, maxClients)
	}
}

func (c *compiler) rates(p *Population, b *hclspec.Block) {
	for name, rate := range map[string]*float64{"spawn_rate": &p.SpawnRate, "drain_rate": &p.DrainRate} {
		attr := c.written(b, name)
		switch {
		case attr == nil:
		case p.Model == Open:
			c.errorf(attr.NameRange, "Conflicting arguments", "%s moves a number of clients, and this population has arrivals. To ramp arrivals, use a curve.", name)
		case p.Curve != "":
			c.errorf(attr.NameRange, "Conflicting arguments", "%s moves a plain number of clients; curve.%s sets its own speed.", name, p.Curve)
		default:
			if f, ok := c.number(name, attr.Expr, aboveZero(maxRate)); ok {
				*rate = f
			}
		}
	}
}

// mix binds a population's behaviors to the one client that they name.
func (c *compiler) mix(in *setting, p *Population, e hcl.Expression) {
	entries, whole := c.entries("behaviors", e, c.scope("", 0))
	slices.SortFunc(entries, func(x, y entry) int { return cmp.Compare(x.name, y.name) })
	b := c.bindMix(in, entries)
	p.Client = b.client
	total := 0.0
	for _, en := range entries {
		weight, known := c.number("the weight of "+en.name, en.value, between(0, maxWeight))
		total, whole = total+weight, whole && known
		if block := c.blocks["behavior"][en.name]; block != nil && (weight > 0 || !known) {
			p.Mix = append(p.Mix, Weighted{Behavior: b.member(block), Weight: weight})
		}
	}
	if e != nil && whole && total == 0 {
		c.errorf(e.Range(), "Weights sum to 0", "At least one behavior needs a weight above 0, such as { visit = 1 }. For no load, set clients or arrivals to 0.")
	}
}

// member binds a behavior of a mix. Only after an error is b not its own client's.
func (b *binding) member(block *hclspec.Block) *Behavior {
	if client, _ := b.clientOf(block); client != nil {
		return b.bind(b.in, client).behavior(block)
	}
	return b.behavior(block)
}

func (c *compiler) bindMix(in *setting, entries []entry) *binding {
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
				en.name, address(own), first, address(client))
		}
	}
	if !certain {
		return c.bindAnyone(in)
	}
	return c.bind(in, client)
}
