package compile

import (
	"math"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// misplaced holds, by model, the settings that belong to the other one, each
// with the rest of the sentence that says why.
var misplaced = map[program.Model]map[string]string{
	program.Open: {
		"spawn_rate":          "moves a number of clients, and this population has arrivals. To ramp arrivals, use a curve.",
		"drain_rate":          "moves a number of clients, and this population has arrivals. To ramp arrivals, use a curve.",
		"pace":                "spaces the sessions of one client, and an arrival has only one. The rate of arrivals already says how often sessions start.",
		"sessions_per_client": "replaces a client after some sessions, and an arrival has only one. Use clients, or remove it.",
	},
	program.Closed: {
		"per":      "is the unit of a rate of arrivals, and this population has clients. To start each client's sessions at a rate, use pace.",
		"spacing":  "spreads arrivals over time, and this population has clients. To vary their timing, use a random think time.",
		"max_wait": "is how long an arrival waits for room, and this population has clients, which are never dropped.",
	},
}

// workload reads how much load a population asks for; size is its clients or arrivals.
func (c *compiler) workload(p *program.Population, b *hclspec.Block, size *hcl.Attribute) {
	p.LoadRange = size.Expr.Range()
	c.conflicts(b, misplaced[p.Model])
	if p.Model == program.Open {
		c.arrivalSettings(p, b)
		c.load(p, size, rule.Between(0, program.MaxRate))
		c.checkUnit(b, size, p.Curve, time.Second)
	} else {
		c.load(p, size, rule.WholeBetween(0, program.MaxClientsPerAgent))
		c.clientSettings(p, b)
	}
	p.MaxClients = int(c.count(b, "max_clients", program.MaxClientsPerAgent, int64(p.MaxClients)))
	p.TotalSessions = c.count(b, "total_sessions", program.MaxSessions, 0)
	c.scale(p, b, size)
}

func (c *compiler) arrivalSettings(p *program.Population, b *hclspec.Block) {
	p.MaxClients = program.DefaultMaxClients
	p.Per = c.length(b, "per", rule.PositiveDuration, p.Per)
	p.MaxWait = c.length(b, "max_wait", rule.Duration, program.DefaultMaxWait)
	spacing, _ := c.ConstantArgument(b, "spacing", rule.OrNull(rule.OneOf("even", "poisson")))
	p.Poisson = spacing.Equal(value.String("poisson"))
}

func (c *compiler) clientSettings(p *program.Population, b *hclspec.Block) {
	p.Pace = c.length(b, "pace", rule.PositiveDuration, 0)
	p.SessionsPerClient = c.count(b, "sessions_per_client", program.MaxSessions, 0)
	for name, rate := range map[string]*float64{"spawn_rate": &p.SpawnRate, "drain_rate": &p.DrainRate} {
		attr := c.written(b, name)
		switch {
		case attr == nil:
		case p.Curve != "":
			c.errorf(attr.NameRange, "Conflicting arguments", "%s moves a plain number of clients; curve.%s sets its own speed.", name, p.Curve)
		default:
			if f, ok := c.number(name, attr.Expr, rule.AboveZero(program.MaxRate)); ok {
				*rate = f
			}
		}
	}
}

func (c *compiler) load(p *program.Population, attr *hcl.Attribute, check rule.Func) {
	if !c.mentionsCurve(attr.Expr) {
		if n, ok := c.number(attr.Name, attr.Expr, check); ok {
			p.Load = traffic.Constant(n)
		}
		return
	}
	p.Curve = c.chosenCurve(attr.Expr)
	if curve := c.curves[p.Curve]; curve != nil {
		p.Load = curve
	}
}

// scale applies scale and per to the load, and holds the outcome to the limits.
func (c *compiler) scale(p *program.Population, b *hclspec.Block, size *hcl.Attribute) {
	factor := 1.0
	if attr := c.written(b, "scale"); attr != nil {
		factor, _ = c.number("scale", attr.Expr, rule.Between(0, program.MaxRate))
	}
	if factor /= p.Per.Seconds(); factor != 1 {
		p.Load = p.Load.Scale(factor)
	}
	if p.Model == program.Closed && p.Curve == "" {
		p.Load = traffic.Constant(math.Round(p.Load.At(0)))
	}
	end, _ := p.Load.End()
	switch peak := p.Load.Peak(end); {
	case p.Model == program.Closed && peak > program.MaxClientsPerAgent:
		c.errorf(size.Expr.Range(), "Too many clients", "With its scale, this population rises above the limit of %d clients.", program.MaxClientsPerAgent)
	case p.Model == program.Open && peak > program.MaxRate:
		c.errorf(size.Expr.Range(), "Too many arrivals", "With its scale and per, this population rises above the limit of %d arrivals a second.", program.MaxRate)
	}
}
